"""The CUDA arrays of torch, CuPy and other libraries, each used on its own current stream."""

import sys
from typing import Any

import numpy as np

from poolsmith.arrays.host import torch_dtype
from poolsmith.errors import PoolDeviceError, PoolTypeError, PoolValueError
from poolsmith.runtime.cuda import CudaQueue
from poolsmith.runtime.dispatcher import capsule_words
from poolsmith.runtime.launch import Layout
from poolsmith.runtime.queue import DeviceArray

#: In a `DLManagedTensorVersioned`: the word of flags, and those for read-only and for a copy.
_FLAGS_WORD, _NOT_WRITABLE = 3, 0b11


def _is_tensor(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def _split(pointer: int) -> tuple[int, int]:
    """So that the offset shows how it is aligned."""
    return pointer & -16, pointer & 15


def _check_writable(array: Any) -> None:
    """DLPack before 1.0 cannot say, and immutable arrays such as JAX's are given out that way."""
    try:
        capsule = array.__dlpack__(max_version=(1, 0))
        is_writable = not capsule_words(capsule, b"dltensor_versioned")[_FLAGS_WORD] & _NOT_WRITABLE
    except (TypeError, ValueError, BufferError):
        interface = getattr(array, "__cuda_array_interface__", None)
        is_writable = interface is not None and not interface["data"][1]
    if not is_writable:
        raise PoolValueError(
            f"out is read-only: its library does not offer this {type(array).__name__} for writing"
        )


def queue_of(array: Any) -> CudaQueue:
    return _TorchQueue(array) if _is_tensor(array) else _CupyQueue(array)


class _TorchQueue(CudaQueue):
    def __init__(self, like: Any) -> None:
        self._torch, self._device = sys.modules["torch"], like.device
        super().__init__(
            like.device.index, self._torch.cuda.current_stream(like.device).cuda_stream
        )

    def view(self, array: Any, name: str) -> DeviceArray:
        if not _is_tensor(array) and min(getattr(array, "strides", ()), default=0) < 0:
            raise PoolValueError(f"{name} has a negative stride, which torch cannot take; copy it")
        if not _is_tensor(tensor := array):
            self.borrowed.append(tensor := self._torch.from_dlpack(array))
        if tensor.device != self._device:
            raise PoolValueError(
                f"{name} is on {tensor.device}, and the first array on {self._device}"
            )
        if tensor.requires_grad:
            raise PoolTypeError(
                f"{name} requires a gradient, which the result would lose; use detach()"
            )
        dtype = torch_dtype(tensor.dtype, name)
        try:
            pointer, strides = tensor.data_ptr(), [n * dtype.itemsize for n in tensor.stride()]
            if tensor.is_neg() or (tensor.numel() and not pointer):
                raise RuntimeError("its values are not what its memory holds")
        except RuntimeError as error:
            raise PoolTypeError(f"{name} is not a plain, strided tensor: {error}") from None
        return DeviceArray(
            Layout(dtype, tuple(tensor.shape), tuple(strides)), *_split(pointer), tensor
        )

    def prepare_to_write(self, array: Any) -> None:
        if _is_tensor(array):
            self._torch.autograd.graph.increment_version(array)
        else:
            _check_writable(array)

    def empty(self, layout: Layout) -> DeviceArray:
        strides, dtype = (
            [s // layout.dtype.itemsize for s in layout.strides],
            getattr(self._torch, layout.dtype.name),
        )
        tensor = self._torch.empty_strided(layout.shape, strides, dtype=dtype, device=self._device)
        return DeviceArray(layout, tensor.data_ptr(), 0, tensor)


class _CupyQueue(CudaQueue):
    """Any other library's array is seen through CuPy, by DLPack, which orders their streams."""

    def __init__(self, like: Any) -> None:
        try:
            import cupy
        except ImportError:
            kind = type(like).__name__
            raise PoolDeviceError(
                f"a CUDA {kind} needs CuPy, for the memory of the result"
            ) from None
        self._cupy, self._like, self._device = (
            cupy,
            like,
            cupy.cuda.Device(like.__dlpack_device__()[1]),
        )
        with self._device:
            super().__init__(self._device.id, cupy.cuda.get_current_stream().ptr)

    def view(self, array: Any, name: str) -> DeviceArray:
        if array.__dlpack_device__()[1] != self._device.id:
            raise PoolValueError(f"{name} is on another CUDA device than the first array")
        if not isinstance(own := array, self._cupy.ndarray):
            with self._device:
                self.borrowed.append(own := self._cupy.from_dlpack(array))
        return DeviceArray(Layout(own.dtype, own.shape, own.strides), *_split(own.data.ptr), own)

    def prepare_to_write(self, array: Any) -> None:
        if not isinstance(array, self._cupy.ndarray):
            _check_writable(array)

    def empty(self, layout: Layout) -> DeviceArray:
        order = np.argsort([-stride for stride in layout.strides], kind="stable")
        with self._device:
            dense = self._cupy.empty([layout.shape[axis] for axis in order], layout.dtype)
        array = dense.transpose(np.argsort(order).tolist())
        return DeviceArray(layout, array.data.ptr, 0, array)

    def result(self, array: DeviceArray, may_narrow: bool = False) -> Any:
        if isinstance(self._like, self._cupy.ndarray) or not hasattr(
            self._like, "__array_namespace__"
        ):
            return array.owner
        with self._device:
            result = self._like.__array_namespace__().from_dlpack(array.owner)
            held = self._cupy.from_dlpack(result).dtype
        if held != array.layout.dtype and not may_narrow:
            raise PoolTypeError(
                f"the result is {array.layout.dtype}, which its library would cut to {held}; "
                "turn its 64-bit types on (in JAX, jax_enable_x64), or choose a narrower dtype="
            )
        return result
