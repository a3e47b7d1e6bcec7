"""CUDA, through NVIDIA's bindings to the driver. Work goes on a stream of the primary context."""

import operator
import threading
import weakref
from array import array as packed
from collections.abc import Sequence
from functools import cache, partial
from itertools import starmap
from typing import Any

from cuda.bindings import driver

from poolsmith import target
from poolsmith.emit.c import dialects
from poolsmith.emit.c.kernels import KERNEL_NAME, DeviceSource
from poolsmith.errors import PoolDeviceError
from poolsmith.interrupts import uninterrupted
from poolsmith.runtime import nvrtc
from poolsmith.runtime.launch import Layout
from poolsmith.runtime.queue import Argument, DeviceArray, HostArray, Queue, Shape, bits_of

#: What captured graphs read, whenever they run.
_recorded: list[object] = []
#: Borrowed arrays that a queued kernel is still to use, with its context and an event after it.
_in_use: list[tuple[Any, Any, list[object]]] = []
_IN_USE_LOCK = threading.Lock()
_allocations: dict[int, weakref.ref["_Allocation"]] = {}

_NOT_READY = driver.CUresult.CUDA_ERROR_NOT_READY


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


def device_names() -> list[str]:
    devices = (_call("cuDeviceGet", n) for n in range(_call("cuDeviceGetCount")))
    return [_call("cuDeviceGetName", 256, each).split(b"\0")[0].decode() for each in devices]


def _call_in(context: Any, name: str, *arguments: Any) -> Any:
    try:
        driver.cuCtxPushCurrent(context)  # If this fails, so does the call.
        return _call(name, *arguments)
    finally:
        driver.cuCtxPopCurrent()


@cache
def _loaded(ordinal: int, text: str) -> Any:
    """A module stays loaded, as a launch from it may be under way, or in a graph, at any time."""
    context, architecture = _opened(ordinal)
    module = _call_in(context, "cuModuleLoadData", nvrtc.compile_cuda(text, architecture))
    return _call_in(context, "cuModuleGetFunction", module, KERNEL_NAME.encode())


class _Allocation:
    @uninterrupted
    def __init__(self, context: Any, size: int, stream: int) -> None:
        self.pointer = int(_call_in(context, "cuMemAllocAsync", max(size, 1), stream))
        steps = [
            (_allocations.pop, self.pointer),
            (driver.cuCtxPushCurrent, context),
            (driver.cuMemFreeAsync, self.pointer, stream),
            (driver.cuCtxPopCurrent,),
        ]
        # A finaliser that was written in Python would swallow a Ctrl-C. This one is all built-ins.
        take_steps = partial(next, map(list, [starmap(operator.call, steps)]))
        _allocations[self.pointer] = weakref.ref(self, take_steps)


class CudaQueue(Queue):
    """With memory of its own, for NumPy's arrays. Each library's queue allocates as that does."""

    target, dialect = target.CUDA, dialects.CUDA

    def __init__(self, ordinal: int = 0, stream: int = 0) -> None:
        self.context, self.identity, self._stream = ordinal, (ordinal, stream), stream
        self._ordinal, self._primary = ordinal, _opened(ordinal)[0]
        #: Arrays whose allocator knows nothing of this stream, so would reuse them too soon.
        self.borrowed: list[object] = []

    def _call(self, name: str, *arguments: Any) -> Any:
        return _call_in(self._primary, name, *arguments)

    def is_recording(self) -> bool:
        return bool(self._call("cuStreamIsCapturing", self._stream))

    def empty(self, layout: Layout) -> DeviceArray:
        allocation = _Allocation(self._primary, layout.bounds()[1], self._stream)
        return DeviceArray(layout, allocation.pointer, 0, allocation)

    def upload(self, layout: Layout, data: HostArray) -> DeviceArray:
        array = self.empty(layout)
        if self.is_recording():
            _recorded.append(data := data.copy())
        # Otherwise, from pageable memory, the driver has taken a copy by the time that it returns.
        self._call("cuMemcpyHtoDAsync", array.memory, data.ctypes.data, data.nbytes, self._stream)
        return array

    def read(self, array: DeviceArray, data: HostArray) -> None:
        self._call("cuMemcpyDtoHAsync", data.ctypes.data, array.memory, data.nbytes, self._stream)
        self._call("cuStreamSynchronize", self._stream)

    def compile(self, source: DeviceSource, like: Sequence[Argument]) -> Any:
        return _loaded(self._ordinal, source.text)

    def launch(self, kernel: Any, arguments: Sequence[Argument], shape: Shape) -> None:
        words = [
            a.memory + a.offset if isinstance(a, DeviceArray) else bits_of(a) for a in arguments
        ]
        values = packed("Q", [*words, *shape.sizes])
        start, count = values.buffer_info()
        addresses = packed("Q", range(start, start + 8 * count, 8))
        grid = shape.groups, 1, 1, shape.group, 1, 1
        self._call("cuLaunchKernel", kernel, *grid, 0, self._stream, addresses.buffer_info()[0], 0)
        if self.borrowed or _in_use:
            self._keep_borrowed()

    def _keep_borrowed(self) -> None:
        """Hold them until the kernel has run, and let go of those whose kernels have."""
        if self.is_recording():
            _recorded.extend(self.borrowed)
            return
        with _IN_USE_LOCK:
            while _in_use and driver.cuEventQuery(_in_use[0][1])[0] != _NOT_READY:
                context, passed, _ = _in_use.pop(0)
                _call_in(context, "cuEventDestroy", passed)
            if self.borrowed:
                event = self._call("cuEventCreate", driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
                self._call("cuEventRecord", event, self._stream)
                _in_use.append((self._primary, event, self.borrowed))
