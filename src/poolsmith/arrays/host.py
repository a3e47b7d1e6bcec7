"""Whatever holds numbers in this process's memory, as a plain NumPy array over the same bytes."""

import math
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from poolsmith.arrays.kinds import backend_of, unwrapped
from poolsmith.errors import PoolError, PoolTypeError, PoolValueError, bad_type, bad_value

Array: TypeAlias = NDArray[Any]


def host_array(x: Any, name: str = "x") -> Array:
    return x if type(x) is np.ndarray else _converted(unwrapped(x), name)


def input_array(x: Any, name: str = "x") -> Array:
    array = host_array(x, name)
    if array.itemsize and math.gcd(*array.strides) % array.itemsize:
        # Such as a field of packed records. Kernels step in whole elements.
        return array.copy(order="K")
    return array


def _converted(x: Any, name: str) -> Array:
    if hasattr(x, "__dask_graph__") and x.__dask_graph__() is not None:
        raise PoolTypeError(
            f"{name} is a Dask collection, and only the pooling functions take a Dask array; "
            "compute() it if it fits in memory"
        )
    if (backend := backend_of(x)) != "cpu":
        raise PoolTypeError(f"{name} is in {backend} memory, and this runs only on the CPU")
    refuse_masks(name, x)
    try:
        converted = _as_numpy(x)
    except PoolError:
        raise
    except (TypeError, ValueError, RuntimeError, BufferError, OverflowError) as error:
        raise bad_type(name, type(x), f"cannot be read as an array: {error}") from error
    refuse_masks(name, converted)
    return np.asarray(converted)


def output_array(
    out: object, shape: tuple[int, ...], dtype: np.dtype[Any], chooser: str = "dtype="
) -> Array:
    if not isinstance(out, np.ndarray):
        raise bad_type("out", type(out), "must be a NumPy array")
    check_output(out, shape, dtype, chooser)
    if not out.flags.writeable:
        raise PoolValueError("out is read-only: it must be writable")
    if type(out) is not np.ndarray:
        refuse_masks("out", out)
    return np.asarray(out)


def check_output(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], chooser: str) -> None:
    """Of an array, or of its layout."""
    if out.shape != shape:
        raise bad_value("out.shape", out.shape, f"must be the result's shape, {shape}")
    if out.dtype != dtype and out.dtype.name != dtype.name:
        rule = f"must be the result's dtype, {dtype.name}; {chooser} chooses another"
        raise bad_type("out.dtype", out.dtype, rule)
    if (
        0 in out.strides
        and all(shape)
        and any(n > 1 and step == 0 for n, step in zip(shape, out.strides, strict=True))
    ):
        raise bad_value("out.strides", out.strides, "each result needs an element of its own")


def _as_numpy(x: Any) -> Array:
    if isinstance(x, np.ndarray):
        return x
    torch = sys.modules.get("torch")
    if torch and isinstance(x, torch.Tensor) and x.dtype == torch.bfloat16:
        return _bfloat16_tensor(x, torch)
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):
        return np.from_dlpack(x)
    array: Array = np.asanyarray(x)
    return array


def _bfloat16_tensor(tensor: Any, torch: Any) -> Array:
    """NumPy has no bfloat16 of its own, so neither protocol carries one."""
    if tensor.requires_grad:
        raise PoolTypeError("x requires a gradient, which a NumPy result would lose; use detach()")
    array: Array = np.asarray(tensor.view(torch.int16)).view(torch_dtype(tensor.dtype, "x"))
    return array


@cache
def torch_dtype(dtype: Any, name: str) -> np.dtype[Any]:
    spelled = str(dtype).removeprefix("torch.")
    try:
        return np.dtype(import_module("ml_dtypes").bfloat16 if spelled == "bfloat16" else spelled)
    except ImportError:
        raise PoolTypeError(f"{name} is bfloat16, which needs the ml_dtypes package") from None
    except TypeError:
        raise bad_type(f"{name}.dtype", dtype, "cannot be pooled") from None


def refuse_masks(name: str, value: object) -> None:
    if _is_masked(value):
        raise PoolValueError(
            f"{name} has masked elements, and pooling would drop the mask; "
            "fill them first, as filled(value) does, to say what they stand for"
        )


def _is_masked(value: Any) -> bool:
    if _has_mask(type(value)):
        mask = np.asarray(value.mask)
        return bool(mask.dtype.names or mask.any())
    if not _may_hold_masks(type(value)):
        return False
    return any(map(_may_hold_masks, set(map(type, value)))) and any(map(_is_masked, value))


def _has_mask(kind: type) -> bool:
    """As NumPy's and Astropy's masked arrays do. What pandas calls `mask` is a method."""
    return hasattr(kind, "mask") and not callable(kind.mask)


def _may_hold_masks(kind: type) -> bool:
    flat = str | bytes | memoryview | range
    return _has_mask(kind) or (issubclass(kind, Sequence) and not issubclass(kind, flat))
