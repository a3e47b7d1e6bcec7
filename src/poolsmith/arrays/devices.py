"""Finds the queue for a call, and brings its arrays there and its results back."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from poolsmith.arrays.host import Array, check_output, input_array, output_array
from poolsmith.arrays.kinds import backend_of
from poolsmith.errors import PoolDeviceError, PoolValueError, bad_type, bad_value
from poolsmith.lock import engine
from poolsmith.plan.layouts import dense_layout
from poolsmith.problem import arguments
from poolsmith.problem.canonical import memory_order
from poolsmith.runtime.launch import Layout
from poolsmith.runtime.queue import DeviceArray, Queue

_ON_THE_HOST = frozenset((np.ndarray, type(None)))
#: A host array this small, such as a gradient's divisors, is copied to a device only once.
_MOST_KEPT_BYTES = 16 << 10


class Session:
    """One call's use of a device. Results stay there if any input came from there."""

    def __init__(self, backend: str, like: Any) -> None:
        self._backend, self.is_resident = backend, like is not None
        try:
            if backend == "opencl":
                self.queue: Queue = engine("runtime.opencl").OpenCLQueue(like)
            else:
                self.queue = (
                    engine("runtime.cuda").CudaQueue()
                    if like is None
                    else engine("arrays.cuda").queue_of(like)
                )
        except ModuleNotFoundError as error:
            raise PoolDeviceError(
                f"the {backend} back end needs poolsmith[{backend}]: {error}"
            ) from error

    def taken(self, x: Any, name: str) -> DeviceArray:
        """A host array is copied."""
        if isinstance(x, DeviceArray):
            return x
        if backend_of(x) == "cpu":
            return self._uploaded(input_array(x, name), name)
        array = self.queue.view(x, name)
        _check_readable(array.layout, array.offset, name)
        return array

    def destination(
        self, out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], chooser: str = "dtype="
    ) -> DeviceArray | None:
        """Where a kernel may write the result, if `out` is such a place."""
        if out is None:
            return None
        if not self.is_resident:
            output_array(out, shape, dtype, chooser)
            return None
        if backend_of(out) != self._backend:
            raise bad_type("out", type(out), "must be on the device, as the input is")
        array = self.taken(out, "out")
        check_output(array.layout, shape, dtype, chooser)
        self.queue.prepare_to_write(out)
        return array

    def given_back(self, array: DeviceArray, out: Any = None, may_narrow: bool = False) -> Any:
        """If the call is resident and has an `out`, that must be the array."""
        if self.is_resident:
            return self.queue.result(array, may_narrow) if out is None else out
        dtype, shape, strides = array.layout
        flat = np.empty(array.layout.bounds()[1], np.uint8)
        if flat.size:
            self.queue.read(array, flat)
        result = np.ndarray(shape, dtype, flat, 0, strides)
        if out is not None:
            np.copyto(out, result)
        return result if out is None else out

    def _uploaded(self, x: Array, name: str) -> DeviceArray:
        order, dtype = (
            memory_order(x.shape, x.strides),
            np.dtype(arguments.dtype(f"{name}.dtype", x.dtype).type),
        )
        layout = dense_layout(dtype, x.shape, order)
        data = np.ascontiguousarray(x.transpose(order), dtype).reshape(-1).view(np.uint8)
        if not x.size:
            return self.queue.empty(layout)
        if not self.is_resident or x.nbytes > _MOST_KEPT_BYTES or self.queue.is_recording():
            return self.queue.upload(layout, data)
        kept = _room_for_copy(self.queue.identity, layout, data.tobytes())
        kept[:] = kept or [self.queue.upload(layout, data)]
        return kept[0]


@lru_cache(maxsize=256)
def _check_readable(layout: Layout, offset: int, name: str) -> None:
    dtype = arguments.dtype(f"{name}.dtype", layout.dtype)
    if not dtype.isnative or math.gcd(offset, *layout.strides) % dtype.itemsize:
        raise PoolValueError(f"{name} is unaligned or byte-swapped, which a device cannot read")


@lru_cache(maxsize=64)
def _room_for_copy(queue: Hashable, layout: Layout, content: bytes) -> list[DeviceArray]:
    return []


def session_for(backend: Any, arrays: Sequence[Any]) -> Session | None:
    """None stands for the CPU."""
    if backend is None and _ON_THE_HOST.issuperset(map(type, arrays)):
        return None
    if backend is not None:
        backend = arguments.choice("backend", backend, arguments.BACKENDS)
    like = None
    for array in arrays:
        if (kind := backend_of(array)) != "cpu" and kind != backend:
            if like is not None:
                raise PoolValueError("some arrays are OpenCL's and some CUDA's; move them together")
            if backend is not None:
                rule = f"the array is in {kind} memory, and is never moved unasked"
                raise bad_value("backend", backend, rule)
        if kind != "cpu" and like is None:
            backend, like = kind, array
    return None if backend in (None, "cpu") else Session(backend, like)
