"""CUDA, through NVIDIA's bindings to the driver. Work goes on a stream of the primary context."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver

from poolsmith import target
from poolsmith.emit.c import dialects
from poolsmith.emit.c.kernels import KERNEL_NAME, DeviceSource
from poolsmith.errors import PoolDeviceError
from poolsmith.geometry.window import ceil_div
from poolsmith.runtime import nvrtc
from poolsmith.runtime.launch import Layout
from poolsmith.runtime.queue import DeviceArray, HostArray, Queue


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise PoolDeviceError(f"CUDA's {name} failed with {status.name}")
    return results[0] if results else None


@cache
def _opened(ordinal: int) -> tuple[Any, str]:
    """A device's primary context, which CuPy and torch use too; and its architecture."""
    try:
        _call("cuInit", 0)
        device = _call("cuDeviceGet", ordinal)
    except (RuntimeError, OSError) as error:
        raise PoolDeviceError(f"no CUDA device or no NVIDIA driver was found: {error}") from error
    names = (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
    major, minor = (
        _call("cuDeviceGetAttribute", getattr(driver.CUdevice_attribute, name), device)
        for name in names
    )
    return _call("cuDevicePrimaryCtxRetain", device), f"sm_{major}{minor}"


@contextmanager
def _current(ordinal: int) -> Iterator[None]:
    _call("cuCtxPushCurrent", _opened(ordinal)[0])
    try:
        yield
    finally:
        _call("cuCtxPopCurrent")


def _free(ordinal: int, pointer: int, stream: int) -> None:
    with _current(ordinal):
        _call("cuMemFreeAsync", pointer, stream)


class _Allocation:
    def __init__(self, ordinal: int, size: int, stream: int) -> None:
        with _current(ordinal):
            self.pointer = int(_call("cuMemAllocAsync", max(size, 1), stream))
        weakref.finalize(self, _free, ordinal, self.pointer, stream).atexit = False


class CudaQueue(Queue):
    """With memory of its own, for NumPy's arrays. Each library's queue allocates as that does."""

    target, dialect = target.CUDA, dialects.CUDA

    def __init__(self, ordinal: int = 0, stream: int = 0) -> None:
        self.context, self._ordinal, self._stream = ("cuda", ordinal), ordinal, stream
        self.identity = ordinal, stream
        self._architecture = _opened(ordinal)[1]

    def view(self, array: Any, name: str) -> DeviceArray:
        raise PoolDeviceError(f"{name} is on a device, but the first array is not")

    def empty(self, layout: Layout) -> DeviceArray:
        allocation = _Allocation(self._ordinal, layout.bounds()[1], self._stream)
        return DeviceArray(layout, allocation.pointer, 0, allocation)

    def write(self, array: DeviceArray, data: HostArray) -> None:
        # From pageable memory, the driver has taken a copy by the time that this returns.
        with _current(self._ordinal):
            _call("cuMemcpyHtoDAsync", array.memory, data.ctypes.data, data.nbytes, self._stream)

    def read(self, array: DeviceArray, data: HostArray) -> None:
        with _current(self._ordinal):
            _call("cuMemcpyDtoHAsync", data.ctypes.data, array.memory, data.nbytes, self._stream)
            _call("cuStreamSynchronize", self._stream)

    def compile(self, source: DeviceSource) -> Any:
        """A module stays loaded, as a launch from it may be under way at any time."""
        code = nvrtc.compile_cuda(source.text, self._architecture)
        with _current(self._ordinal):
            return _call(
                "cuModuleGetFunction", _call("cuModuleLoadData", code), KERNEL_NAME.encode()
            )

    def launch(
        self, kernel: Any, arguments: Sequence[DeviceArray | HostArray], items: int, group: int
    ) -> None:
        words: list[int] = []
        for each in arguments:
            words += (
                (each.memory + each.offset, 0)
                if isinstance(each, DeviceArray)
                else [int.from_bytes(each.tobytes(), "little")]
            )
        # The driver takes the address of each argument, and these follow the arguments themselves.
        packed = np.array(words * 2, np.uint64)
        start = packed.ctypes.data
        packed[len(words) :] = range(start, start + 8 * len(words), 8)
        with _current(self._ordinal):
            shape = ceil_div(items, group), 1, 1, group, 1, 1
            _call("cuLaunchKernel", kernel, *shape, 0, self._stream, start + 8 * len(words), 0)
