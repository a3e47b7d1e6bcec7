"""The record that tells the native call path how to run a kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from poolsmith.emit.llvm import KERNEL_NAME
from poolsmith.geometry.window import ceil_div
from poolsmith.runtime.compiler import Library
from poolsmith.runtime.native.words import MOST_THREADS, Launch

#: Costs are estimates in cycles. A thread that is spinning is worth a share of this much,
_CYCLES_PER_THREAD = 10_000
#: and one that is asleep is worth waking for a call of this much.
_CYCLES_TO_WAKE = 150_000
_CYCLES_TO_RELEASE_GIL = 2 * _CYCLES_PER_THREAD
#: About a twentieth of a second, for which Ctrl-C may have to wait.
_CYCLES_BETWEEN_SIGNALS = 200_000_000
#: Aligning takes a second array object, which only a result of some size repays.
_BYTES_TO_ALIGN = 8 << 10


class Layout(NamedTuple):
    """An array without its data. Strides count bytes."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def bounds(self) -> tuple[int, int]:
        """The first byte and the one after the last, counted from the data pointer."""
        if 0 in self.shape:
            return 0, 0
        reaches = [(size - 1) * step for size, step in zip(self.shape, self.strides, strict=True)]
        return sum(min(r, 0) for r in reaches), sum(
            max(r, 0) for r in reaches
        ) + self.dtype.itemsize


class Work(NamedTuple):
    compile: Callable[[], Library] | None = None
    batch: int = 0
    items: int = 0
    scratch_bytes: int = 0
    cycles: float = 0
    #: Plans the work that serves when this kernel gives up on its data.
    careful: Callable[[], "Work"] | None = None


class Record(np.ndarray[Any, np.dtype[np.int64]]):
    """The words of a `Launch`."""

    #: The objects whose addresses it depends on.
    keeps: list[object]
    make_careful: Callable[[], "Record"]

    def compile_careful(self) -> None:
        self.keeps.append(twin := self.make_careful())
        self[Launch.CAREFUL] = twin.ctypes.data


def make_record(work: Work, x: Layout, y: Layout, most: int, borrows: bool = False) -> Record:
    """Compiles the kernel, which may then use `most` threads."""
    record = np.zeros(Launch.SHAPE + 2 * len(y.shape), np.int64).view(Record)
    record.keeps = [y.dtype]
    if careful := work.careful:
        record.make_careful = lambda: make_record(careful(), x, y, most, borrows)
    worthwhile = int(work.cycles // _CYCLES_PER_THREAD)
    (x_low, x_high), (y_low, y_high) = x.bounds(), y.bounds()
    threads = max(1, min(most, worthwhile, work.items, MOST_THREADS))
    slices = 1 + int(work.cycles // (_CYCLES_BETWEEN_SIGNALS * threads))
    fields = {
        Launch.BATCH: work.batch,
        Launch.ITEMS: work.items,
        Launch.SLICE: max(ceil_div(work.items, slices), threads),
        Launch.SCRATCH_BYTES: work.scratch_bytes,
        Launch.THREADS: threads,
        Launch.RELEASES_GIL: work.cycles >= _CYCLES_TO_RELEASE_GIL,
        Launch.WAKES: work.cycles >= _CYCLES_TO_WAKE,
        Launch.BORROWS: borrows,
        Launch.X_LOW: x_low,
        Launch.X_HIGH: x_high,
        Launch.Y_LOW: y_low,
        Launch.Y_HIGH: y_high,
        Launch.ALIGNS: y_high >= _BYTES_TO_ALIGN,
        Launch.DTYPE: id(y.dtype),
        Launch.RANK: len(y.shape),
    }
    record[list(fields)] = list(fields.values())
    record[Launch.SHAPE :] = *y.shape, *y.strides
    if work.compile:
        record.keeps.append(library := work.compile())
        record[Launch.KERNEL] = library.addresses[KERNEL_NAME]
    return record
