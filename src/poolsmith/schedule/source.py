"""Reads a tile's cells with the fewest loads, and never a byte beyond the array's ends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poolsmith.arithmetic.reducer import State
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, load, phase, select
from poolsmith.ir.types import BOOL
from poolsmith.schedule.lanes import Flags, Ints, cover, distinct, keep, locate, permute, spread
from poolsmith.target import CACHE_LINE

#: How far prefetching runs ahead: in all, and at least for each of several streams.
_AHEAD_BYTES, _LEAST_AHEAD_BYTES = 4096, 1024


@dataclass(frozen=True)
class Source:
    """Buffers that are indexed alike, and how their elements become a reducer's state."""

    buffers: tuple[Buffer, ...]
    origin: Expr
    lift: Callable[[State], State]
    #: Whether it is too large to be in a core's own caches, if it may be.
    distant: Expr | None = None
    #: If positions are tracked, that of the first cell; `lift` then gets a position last.
    first_position: Expr | None = None
    #: What a constant pad holds.
    pad: State = ()
    #: How far from a cell lies the one to be read next in its place, if not just some way on.
    next_read: int | None = None

    def skew(self, offset: Expr, lanes: int) -> Expr:
        """How many lanes into an aligned vector an element lies."""
        return phase(self.buffers[0]) + self.origin + offset & lanes - 1


class Site(NamedTuple):
    """The cell from which a tile's reads are counted."""

    offset: Expr = const(0)
    position: Expr = const(0)
    #: False if it lies in a constant pad, where `offset` is that of any cell which can be read.
    real: Expr = const(True, BOOL)

    def moved(self, offset: Expr | int) -> "Site":
        return self._replace(offset=self.offset + offset)


class Reader:
    """Loads from around a site, given every offset from it that is known to be in the array.

    A load may cross a gap between two such offsets if the gap is shorter than a vector, as it then
    lies in pages that the array occupies.
    """

    def __init__(self, source: Source, site: Site, present: Ints, lanes: int, masks: bool) -> None:
        self._source, self._site, self._base = source, site, source.origin + site.offset
        self._lanes, self._masks = np.arange(lanes), masks
        self._present = present = distinct(present)
        breaks = np.flatnonzero(np.diff(present) > lanes)
        self._firsts = np.append(present[:1], present[breaks + 1])
        self._lasts = np.append(present[breaks], present[-1:])
        self._cover: tuple[Ints, Ints] | None = None

    def read(
        self, offsets: Ints, live: Flags, positions: Ints | None = None, real: Flags | None = None
    ) -> State:
        """The states of some cells. Lanes that are not `real` lie in a constant pad."""
        source, site = self._source, self._site
        wanted = live if real is None else live & real
        stored = pad = spread(source.pad, len(live))
        if wanted.any():
            stored = self._gather(offsets, wanted)
            if pad:
                stored = keep(stored, wanted | ~live, pad)
                stored = tuple(select(site.real, *pair) for pair in zip(stored, pad, strict=True))
        if source.first_position is not None and positions is not None:
            type = source.first_position.type
            start = source.first_position + site.position.cast(type)
            stored += ((start + const(positions.tolist(), type)).spread(len(live)),)
        return source.lift(stored)

    def _gather(self, offsets: Ints, live: Flags) -> State:
        starts = (offsets - self._lanes)[live]
        if (starts == starts[0]).all():
            return self._vector(int(starts[0]), int(offsets[live][0]))
        # Strided reads draw on one grid of loads, which the taps of a tile then share.
        if self._cover is None:
            groups = list(cover(self._present, len(self._lanes), not self._masks))
            self._cover = (
                self._present[[group.start for group in groups]],
                self._present[[group.stop - 1 for group in groups]],
            )
        firsts = self._cover[0].tolist()
        numbers, lanes = locate(offsets, live, *self._cover)
        return permute(lambda n: self._vector(firsts[n], firsts[n]), numbers, lanes, live)

    def prefetch(self, b: Builder, offsets: Ints) -> None:
        """Ask for what lies some way on from the offsets, as later tiles will read that."""
        if self._source.distant is None or not len(offsets):
            return
        buffer = self._source.buffers[0]
        ascending, itemsize = distinct(offsets), buffer.element.itemsize
        streams = 1 + int((np.diff(ascending) * itemsize > _LEAST_AHEAD_BYTES).sum())
        ahead = (
            self._source.next_read or max(_AHEAD_BYTES // streams, _LEAST_AHEAD_BYTES) // itemsize
        )
        with b.when(self._source.distant):
            for line in cover(ascending, CACHE_LINE // itemsize, overlap=False):
                b.prefetch(buffer, self._base + (int(ascending[line.start]) + ahead))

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
        return tuple(load(buffer, index, count, mask) for buffer in self._source.buffers)
