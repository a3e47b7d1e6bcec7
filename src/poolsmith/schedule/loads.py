"""Loads one array's cells with the fewest instructions, and never a byte beyond its ends."""

from functools import cached_property

import numpy as np

from poolsmith.arithmetic.reducer import State
from poolsmith.ir.expr import Buffer, Expr, load, shuffle, split_constant
from poolsmith.schedule.lanes import Flags, Ints, cover, distinct, locate, permute
from poolsmith.target import CACHE_LINE, Target

#: How far prefetching runs ahead: in all, and at least for each of several streams.
AHEAD_BYTES, _LEAST_AHEAD_BYTES = 4096, 1024
_SHORT_ROW_BYTES = 4096


class Loads:
    """From around a base, given every offset from it that is known to be in the array.

    A load may cross a gap between two such offsets if the gap is shorter than a vector, as it then
    lies in pages that the array occupies. The buffers are all indexed alike.
    """

    def __init__(
        self, buffers: tuple[Buffer, ...], base: Expr, present: Ints, lanes: int, target: Target
    ) -> None:
        self._buffers, self._base = buffers, base
        self._lanes, self._masks = np.arange(lanes), target.masks
        self._aligns = bool(target.work_group)
        self._present = present = distinct(present)
        breaks = np.flatnonzero(np.diff(present) > lanes)
        self._firsts = np.append(present[:1], present[breaks + 1])
        self._lasts = np.append(present[breaks], present[-1:])

    def gather(self, offsets: Ints, live: Flags) -> State:
        """Vectors, or scalars if every live lane has the same cell."""
        wanted = offsets[live]
        if self._aligns and (wanted != wanted[0]).any():
            return self._from_aligned(offsets, live)
        starts = wanted - self._lanes[live]
        if (starts == starts[0]).all():
            return self._vector(int(starts[0]), int(wanted[0]))
        if (wanted == wanted[0]).all():
            return self._one_by_one(wanted[:1])
        # Strided reads draw on one grid of loads, which the taps of a tile then share.
        numbers, lanes = locate(offsets, live, *self._grid)
        if len(set(numbers[live].tolist())) > max(2, len(live) // 2):
            return self._one_by_one(np.where(live, offsets, wanted[0]))
        firsts = self._grid[0].tolist()
        return permute(lambda n: self._vector(firsts[n], firsts[n]), numbers, lanes, live)

    def lines_ahead(self, offsets: Ints, ahead: int) -> list[tuple[Buffer, Expr]]:
        """One element per cache line, `ahead` of the offsets; or, given zero, some way on."""
        buffer = self._buffers[0]
        ascending, itemsize = distinct(offsets), buffer.element.itemsize
        ahead = ahead or _usual_distance(ascending * itemsize) // itemsize
        lines = cover(ascending, CACHE_LINE // itemsize, overlap=False)
        return [(buffer, self._base + (int(ascending[line.start]) + ahead)) for line in lines]

    @cached_property
    def _grid(self) -> tuple[Ints, Ints]:
        """The first offset of each load, and the last."""
        present = self._present
        groups = list(cover(present, len(self._lanes), not self._masks))
        return present[[g.start for g in groups]], present[[g.stop - 1 for g in groups]]

    def _from_aligned(self, offsets: Ints, live: Flags) -> State:
        """Out of the vectors that are aligned if the part of the base that varies is."""
        count, fixed = len(self._lanes), split_constant(self._base)[1]
        numbers, lanes = np.divmod(offsets + fixed, count)

        def vector(number: int) -> State:
            return self._vector(number * count - fixed, int(offsets[live & (numbers == number)][0]))

        return permute(vector, numbers, lanes, live)

    def _one_by_one(self, offsets: Ints) -> State:
        if len(offsets) == 1:
            return tuple(load(buffer, self._base + int(offsets[0])) for buffer in self._buffers)
        halves = zip(*map(self._one_by_one, np.split(offsets, 2)), strict=True)
        return tuple(shuffle(pair, range(len(offsets))) for pair in halves)

    def _vector(self, start: int, wanted: int) -> State:
        """The vector at `start`, as far as it lies in the stretch of memory around `wanted`."""
        count = len(self._lanes)
        stretch = np.searchsorted(self._lasts, wanted)
        first, last = int(self._firsts[stretch]), int(self._lasts[stretch])
        mask = None
        if start < first or start + count - 1 > last:
            safe = (self._lanes >= first - start) & (self._lanes <= last - start)
            if not self._masks and last - first + 1 >= count:
                moved = min(max(start, first), last - count + 1)
                whole, lanes = self._vector(moved, wanted), self._lanes + (start - moved)
                return permute(lambda _: whole, lanes * 0, lanes, safe)
            mask = tuple(safe.tolist())
        index = self._base + start
        return tuple(load(buffer, index, count, mask) for buffer in self._buffers)


def _usual_distance(ascending: Ints) -> int:
    """In bytes, from a tile's cells to those of a tile that is read soon, but not too soon."""
    gaps, span = np.diff(ascending), int(np.ptp(ascending)) + 1
    widest = int(gaps.max(initial=0))
    if widest <= _SHORT_ROW_BYTES:
        # Along short rows it would land in the tile's next row, so it goes to the rows below.
        return max(AHEAD_BYTES, span + widest)
    return max(AHEAD_BYTES // (1 + int((gaps > _SHORT_ROW_BYTES).sum())), _LEAST_AHEAD_BYTES)
