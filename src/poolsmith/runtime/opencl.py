"""OpenCL 1.2, through PyOpenCL."""

import itertools
import threading
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from poolsmith import target
from poolsmith.emit.c import dialects
from poolsmith.emit.c.kernels import KERNEL_NAME, DeviceSource
from poolsmith.errors import PoolDeviceError, PoolValueError, bad_value
from poolsmith.runtime.launch import Layout
from poolsmith.runtime.queue import Argument, DeviceArray, HostArray, Queue, Shape, bits_of

_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
#: A kernel holds its arguments until it is enqueued.
_LAUNCH_LOCK = threading.Lock()


@cache
def default_queue() -> Any:
    """On the device that PYOPENCL_CTX names, or else on the first."""
    try:
        return cl.CommandQueue(cl.create_some_context(interactive=False))
    except (cl.Error, RuntimeError, IndexError) as error:
        raise PoolDeviceError(
            f"no OpenCL device was found ({error}); install a driver, or pyopencl[pocl] for the "
            "CPU, and check PYOPENCL_CTX"
        ) from error


def device_names() -> list[str]:
    """Each after the value of PYOPENCL_CTX that picks it."""
    return [
        f"{i}:{j} {device.name} ({platform.name})"
        for i, platform in enumerate(cl.get_platforms())
        for j, device in enumerate(platform.get_devices())
    ]


def _most_in_group(device: Any) -> int:
    return 1 << int(device.max_work_group_size).bit_length() - 1


@lru_cache(maxsize=16)
def abilities(device: Any) -> tuple[target.Target, dialects.Dialect, tuple[str, ...]]:
    """With the options for its compiler."""
    group = min(target.OPENCL_GPU.work_group, _most_in_group(device))
    machine, dialect = replace(target.OPENCL_GPU, work_group=group), dialects.OPENCL
    if device.type & cl.device_type.CPU:
        machine, dialect = target.OPENCL_CPU, dialects.OPENCL_FOR_CPUS
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        return machine, dialect, ("-cl-fp32-correctly-rounded-divide-sqrt",)
    return machine, dialects.correcting_division(dialect), ()


@lru_cache(maxsize=256)
def _model(context: Any, device: Any, layout: Layout) -> Any:
    """An array to make others like, which is ten times as quick as making them from a shape."""
    if layout.bounds()[1] > device.max_mem_alloc_size:
        raise bad_value("shape", layout.shape, f"{device.name} cannot allocate so much")
    stand_in = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1)
    return pyopencl.array.Array(
        context, layout.shape, layout.dtype, data=stand_in, strides=layout.strides
    )


class OpenCLQueue(Queue):
    def __init__(self, like: Any = None) -> None:
        """That of a PyOpenCL array, or else the default one."""
        self._queue = queue = default_queue() if like is None else like.queue
        if queue is None:
            raise PoolValueError("the PyOpenCL array has no queue; give it one with with_queue()")
        self._allocator, self._device = getattr(like, "allocator", None), queue.device
        self._context = queue.context if like is None else like.context
        self.context, self.identity = (self._context, self._device), queue
        self._reorders = queue.properties & _OUT_OF_ORDER
        self.target, self.dialect, self._options = abilities(self._device)

    def view(self, array: Any, name: str) -> DeviceArray:
        if array.context != self._context:
            raise PoolValueError(f"{name} is in another OpenCL context than the first array")
        layout = Layout(array.dtype, array.shape, array.strides)
        return DeviceArray(layout, array.base_data, array.offset, array)

    def address(self, array: DeviceArray) -> tuple[Hashable, int]:
        memory = array.memory
        if not isinstance(memory, cl.MemoryObjectHolder):
            return None, getattr(memory, "svm_ptr", 0) + array.offset
        # Two parts of one buffer may overlap.
        return (memory.associated_memobject or memory).int_ptr, memory.offset + array.offset

    def empty(self, layout: Layout) -> DeviceArray:
        model = _model(self._context, self._device, layout)
        try:
            array = pyopencl.array.empty_like(model, self._queue, self._allocator)
        except cl.Error as error:
            raise self._failure(error) from error
        if hasattr(array.base_data, "bind_to_queue"):
            # Shared virtual memory would otherwise be freed while kernels still wait to use it.
            array.base_data.bind_to_queue(self._queue)
        return DeviceArray(layout, array.base_data, 0, array)

    def upload(self, layout: Layout, data: HostArray) -> DeviceArray:
        _model(self._context, self._device, layout)
        try:
            memory = cl.Buffer(self._context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
        except cl.Error as error:
            raise self._failure(error) from error
        return DeviceArray(layout, memory, 0, SimpleNamespace(events=[]))

    def read(self, array: DeviceArray, data: HostArray) -> None:
        try:
            cl.enqueue_copy(self._queue, data, array.memory, wait_for=array.owner.events)
        except cl.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> PoolDeviceError:
        return PoolDeviceError(f"OpenCL failed on {self._device.name}: {error}")

    def compile(self, source: DeviceSource, like: Sequence[Argument]) -> Any:
        if source.uses_float64 and "cl_khr_fp64" not in self._device.extensions:
            raise PoolDeviceError(
                f"{self._device.name} lacks cl_khr_fp64, which this needs: for float64 data, "
                "a norm, a power, or floats summed into integers"
            )
        options = ["-cl-std=CL1.2", "-w", *self._options]
        try:
            program = cl.Program(self._context, source.text).build(options, [self._device])
        except cl.Error as error:
            log = " ".join(str(error).split("Build on", 1)[-1].split())[:2000]
            raise PoolDeviceError(f"the OpenCL driver cannot compile a kernel for {log}") from error
        kernel, dtypes = cl.Kernel(program, KERNEL_NAME), list[Any]()
        for each in like:
            dtypes += (None, np.int64) if isinstance(each, DeviceArray) else [f"u{each.itemsize}"]
        # Without these, PyOpenCL takes microseconds over each number.
        kernel.set_scalar_arg_dtypes(dtypes + [np.int64] * (kernel.num_args - len(dtypes)))
        return kernel, source.writes, _most_in_group(self._device)

    def launch(self, kernel: Any, arguments: Sequence[Argument], shape: Shape) -> None:
        (enqueue, writes, most_in_group), flat, earlier = kernel, [], []
        for each in arguments:
            if isinstance(each, DeviceArray):
                flat += [each.memory, each.offset // each.layout.dtype.itemsize]
                earlier += each.owner.events
            else:
                flat.append(bits_of(each))
        # Only a CPU's groups can be too large, and their work-items share nothing.
        sizes = (shape.groups * shape.group,), (min(shape.group, most_in_group),)
        try:
            with _LAUNCH_LOCK:
                # Temporaries and pools of memory rely on the order.
                earlier += [cl.enqueue_barrier(self._queue)] if self._reorders else []
                event = enqueue(self._queue, *sizes, *flat, *shape.sizes, wait_for=earlier)
                event = cl.enqueue_barrier(self._queue) if self._reorders else event
        except cl.Error as error:
            raise self._failure(error) from error
        for array in itertools.compress(arguments, writes):
            # Unlike `add_event`, this never waits; the new event comes after all the old ones.
            array.owner.events[:] = [event]  # type: ignore[union-attr]
