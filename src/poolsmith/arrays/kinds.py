"""Where an array is, found without importing its library."""

import sys
from typing import Any

import numpy as np

#: DLPack's numbers for CUDA's own memory and for its managed memory.
_CUDA_MEMORY = 2, 13


def is_dask(array: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(array, sys.modules["dask.array"].Array)


def unwrapped(x: Any) -> Any:
    """What an xarray object holds, which may be lazy or masked; anything else as it is."""
    return x.data if hasattr(type(x), "dims") and hasattr(type(x), "data") else x


def backend_of(array: Any) -> str:
    if type(array) is np.ndarray or array is None:
        return "cpu"
    if "pyopencl.array" in sys.modules and isinstance(array, sys.modules["pyopencl.array"].Array):
        return "opencl"
    if "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor):
        return "cuda" if array.is_cuda else "cpu"  # Its DLPack method takes microseconds.
    try:
        return "cuda" if array.__dlpack_device__()[0] in _CUDA_MEMORY else "cpu"
    except (AttributeError, TypeError, ValueError, RuntimeError, BufferError):
        return "cpu"
