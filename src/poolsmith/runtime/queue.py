"""What poolsmith needs of a device: a queue that runs things in order, and arrays in its memory."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from poolsmith.emit.c.dialects import Dialect
from poolsmith.emit.c.kernels import DeviceSource
from poolsmith.runtime.launch import Layout
from poolsmith.target import Target

HostArray = np.ndarray[Any, Any]


class DeviceArray(NamedTuple):
    layout: Layout
    #: What a kernel is passed, and how many bytes on from there the first element lies.
    memory: Any
    offset: int
    #: The object that keeps the memory, as its own library knows it.
    owner: Any

    def moved(self, elements: int) -> "DeviceArray":
        return self._replace(offset=self.offset + elements * self.layout.dtype.itemsize)


#: A host array has one element, which is passed by value.
Argument = DeviceArray | HostArray


def bits_of(scalar: HostArray) -> int:
    return int.from_bytes(scalar.tobytes(), sys.byteorder)


class Shape(NamedTuple):
    groups: int
    group: int
    #: What follows a kernel's buffers.
    sizes: tuple[int, ...]


class Queue(ABC):
    """Nothing here waits for the device, but `read`."""

    target: Target
    dialect: Dialect
    #: Queues that have the same one can share their kernels.
    context: Hashable
    #: Those that have the same one of these run their work in one order.
    identity: Hashable

    def view(self, array: Any, name: str) -> DeviceArray:
        """Of one of this device's arrays. A queue that only serves host arrays has none."""
        raise NotImplementedError

    @abstractmethod
    def empty(self, layout: Layout) -> DeviceArray:
        """For a dense layout."""

    @abstractmethod
    def upload(self, layout: Layout, data: HostArray) -> DeviceArray:
        """The bytes of a dense array that is not empty. They may change once this returns."""

    @abstractmethod
    def read(self, array: DeviceArray, data: HostArray) -> None: ...

    @abstractmethod
    def compile(self, source: DeviceSource, like: Sequence[Argument]) -> Any:
        """For arguments of these kinds."""

    @abstractmethod
    def launch(self, kernel: Any, arguments: Sequence[Argument], shape: Shape) -> None: ...

    def is_recording(self) -> bool:
        """Whether work is being captured, to run later and perhaps many times."""
        return False

    def prepare_to_write(self, array: Any) -> None:  # noqa: B027
        """Refuse a caller's array if it is read-only, or tell its library that it will change."""

    def result(self, array: DeviceArray, may_narrow: bool = False) -> Any:
        """As the kind of array that the caller gave. With `may_narrow`, 32 bits hold its values."""
        return array.owner

    def address(self, array: DeviceArray) -> tuple[Hashable, int]:
        """Arrays may overlap only if the first is the same; the second is then comparable."""
        return None, array.memory + array.offset

    def overlap(self, a: DeviceArray, b: DeviceArray) -> bool:
        (space, start), (other_space, other_start) = self.address(a), self.address(b)
        (low, high), (other_low, other_high) = a.layout.bounds(), b.layout.bounds()
        return (
            space == other_space
            and start + low < other_start + other_high
            and other_start + other_low < start + high
        )
