"""OpenCL 1.2, through PyOpenCL."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from poolsmith import target
from poolsmith.emit.c import dialects
from poolsmith.emit.c.kernels import KERNEL_NAME, DeviceSource
from poolsmith.errors import PoolDeviceError, PoolValueError, bad_value
from poolsmith.geometry.window import ceil_div
from poolsmith.runtime.launch import Layout
from poolsmith.runtime.queue import DeviceArray, HostArray, Queue

#: A quotient may be a few units off. Its exact remainder puts that right, unless it is not finite.
_CORRECTED = "".join(
    f"inline float{n} divide{n}(float{n} a, float{n} b) {{\n"
    f"    float{n} q = a / b, better = fma(fma(-q, b, a), 1.0f / b, q);\n"
    f"    return select(q, better, isnormal(better) & isnormal(q));\n}}\n"
    for n in ("", 2, 4, 8, 16)
)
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


@lru_cache(maxsize=16)
def abilities(device: Any) -> tuple[target.Target, dialects.Dialect, tuple[str, ...]]:
    """With the options for its compiler."""
    group = min(target.OPENCL_GPU.work_group, 1 << device.max_work_group_size.bit_length() - 1)
    machine = (
        target.OPENCL_CPU
        if device.type & cl.device_type.CPU
        else replace(target.OPENCL_GPU, work_group=group)
    )
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        return machine, dialects.OPENCL, ("-cl-fp32-correctly-rounded-divide-sqrt",)
    return machine, correcting_dialect(), ()


def correcting_dialect() -> dialects.Dialect:
    prelude = dialects.OPENCL.forms["prelude"] + _CORRECTED
    return dialects.OPENCL.with_forms(prelude=prelude, divide="divide{lanes}({{}}, {{}})")


class OpenCLQueue(Queue):
    def __init__(self, like: Any = None) -> None:
        """That of a PyOpenCL array, or else the default one."""
        self._queue = default_queue() if like is None else like.queue
        if self._queue is None:
            raise PoolValueError("the PyOpenCL array has no queue; give it one with with_queue()")
        self._allocator, self._device = getattr(like, "allocator", None), self._queue.device
        self.context, self.identity = (self._queue.context, self._device), self._queue
        self.target, self.dialect, self._options = abilities(self._device)

    def view(self, array: Any, name: str) -> DeviceArray:
        if array.context != self._queue.context:
            raise PoolValueError(f"{name} is in another OpenCL context than the first array")
        return DeviceArray(
            Layout(array.dtype, array.shape, array.strides), array.base_data, array.offset, array
        )

    def address(self, array: DeviceArray) -> tuple[Hashable, int]:
        memory = array.memory
        if not isinstance(memory, cl.MemoryObjectHolder):
            return None, getattr(memory, "svm_ptr", 0) + array.offset
        # Two parts of one buffer may overlap.
        return (memory.associated_memobject or memory).int_ptr, memory.offset + array.offset

    def empty(self, layout: Layout) -> DeviceArray:
        if layout.bounds()[1] > self._device.max_mem_alloc_size:
            raise bad_value("shape", layout.shape, f"{self._device.name} cannot allocate so much")
        array = pyopencl.array.Array(
            self._queue,
            layout.shape,
            layout.dtype,
            allocator=self._allocator,
            strides=layout.strides,
        )
        return DeviceArray(layout, array.base_data, 0, array)

    def write(self, array: DeviceArray, data: HostArray) -> None:
        # PyOpenCL's event keeps the copy alive.
        array.owner.add_event(
            cl.enqueue_copy(self._queue, array.memory, data.copy(), is_blocking=False)
        )

    def read(self, array: DeviceArray, data: HostArray) -> None:
        cl.enqueue_copy(self._queue, data, array.memory, wait_for=array.owner.events)

    def compile(self, source: DeviceSource) -> Any:
        if source.uses_float64 and "cl_khr_fp64" not in self._device.extensions:
            raise PoolDeviceError(
                f"{self._device.name} lacks cl_khr_fp64, which this needs: for float64 data, "
                "a norm, a power, a change of quantization scale, or floats summed into integers"
            )
        options = ["-cl-std=CL1.2", "-w", *self._options]
        try:
            program = cl.Program(self._queue.context, source.text).build(options, [self._device])
        except cl.Error as error:
            log = " ".join(str(error).split("Build on", 1)[-1].split())[:2000]
            raise PoolDeviceError(f"the OpenCL driver cannot compile a kernel for {log}") from error
        return cl.Kernel(program, KERNEL_NAME)

    def launch(
        self, kernel: Any, arguments: Sequence[DeviceArray | HostArray], items: int, group: int
    ) -> None:
        arrays = [each for each in arguments if isinstance(each, DeviceArray)]
        flat: list[Any] = []
        for each in arguments:
            flat += (
                (each.memory, np.int64(each.offset // each.layout.dtype.itemsize))
                if isinstance(each, DeviceArray)
                else (each.tobytes(),)
            )
        earlier = [event for array in arrays for event in array.owner.events]
        with _LAUNCH_LOCK:
            for number, argument in enumerate(flat):
                kernel.set_arg(number, argument)
            event = cl.enqueue_nd_range_kernel(
                self._queue, kernel, (ceil_div(items, group) * group,), (group,), None, earlier
            )
        for array in arrays:
            array.owner.add_event(event)
