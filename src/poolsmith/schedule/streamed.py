"""Large windows over more channels than registers hold: totals stay in scratch.

Each tap is then one sweep along the channels, so the input is read in the order in which it lies in
memory, which prefetchers follow far better than a walk down one block of channels after another.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from poolsmith.arithmetic.reducer import State
from poolsmith.geometry.window import ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, const
from poolsmith.schedule.cost import Tally
from poolsmith.schedule.nest import Span, Tile
from poolsmith.schedule.shelf import Shelf, line_pitch
from poolsmith.schedule.source import Reader, Site
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.taps import TapWalk, loop_depth
from poolsmith.schedule.task import Task

_TOTALS_BYTES = 16 << 10
_LEAST_SWEEP_BYTES = 4 << 10
_BYTES_PER_THREAD = 512 << 10
_UNROLL = 4
#: Fitted, as the other prices are. Memory idles while totals are cleared and merged.
_SWEEPS_PER_RUN = 9


class _Vector(NamedTuple):
    #: Where its total lies in scratch, and its first channel.
    slot: Expr
    start: Expr


#: The state of each vector of channels.
Sweep: TypeAlias = Callable[[_Vector], State]


@dataclass(frozen=True)
class Streamed(Strategy):
    def specialises(self, task: Task, axis: int) -> bool:
        return False

    def describe(self, task: Task) -> str:
        return f"taps streamed into totals in scratch, {self.lanes} lanes along channels"

    @property
    def pitch(self) -> int:
        return line_pitch(self.sides[-1])

    def capacity(self, task: Task) -> int:
        """Each loop over taps has a line of totals."""
        loops = sum(loop_depth(task.windows[i].kernel, task.weights.exact) for i in task.pooled)
        return loops * self.pitch

    def scratch_bytes(self, task: Task) -> int:
        return self.capacity(task) * sum(task.weights.part_bytes)

    def write_tile(self, b: Builder, stage: Stage, tile: Tile) -> None:
        task, channels, lanes = stage.task, tile[-1], self.lanes
        walk = _InScratch(b, stage, self, channels)
        offsets, live = task.stream_strides[:, -1:] * np.arange(lanes), np.ones(lanes, np.bool_)
        source = replace(stage.source, next_read=task.taps_ahead(channels.size))

        def term(site: Site) -> Sweep:
            def read(vector: _Vector) -> State:
                moved = site.moved(task.axes[-1], vector.start)
                reader = Reader(source, moved, offsets, lanes, task.target)
                reader.prefetches(offsets).write(b)
                return reader.read(offsets, live)

            return read

        totals = walk.windows(list(zip(task.axes, tile, strict=True)), term)
        for vector in walk.vectors(unroll=1):
            piece = (*tile[:-1], Span(channels.start + vector.start, lanes, None))
            (cells,) = self.output_packing(task, piece).vectors()
            stage.sink.write(b, piece, [(cells, totals(vector))])


class _InScratch(TapWalk[Sweep]):
    def __init__(self, b: Builder, stage: Stage, strategy: Streamed, channels: Span) -> None:
        super().__init__(b, stage.reducer)
        self._lanes = lanes = strategy.lanes
        self._shelf = Shelf(b, stage.scratch, stage.reducer, lanes, strategy.capacity(stage.task))
        self._size, self._pitch, self._taken = channels.size, strategy.pitch, 0
        # The first vector and the last overlap those between, which can then be aligned.
        aligns = stage.task.keeps_phase and channels.size % lanes == 0
        self._middle = ceil_div(channels.size, lanes) - (1 if aligns else 2)
        skew = stage.source.skew(channels.start, lanes) if aligns else const(0)
        self._second = b.let(lanes - skew)

    def vectors(self, unroll: int) -> Iterator[_Vector]:
        """Each vector of a sweep. What the caller writes for it lands inside the sweep's loop."""
        lanes = self._lanes
        yield _Vector(const(0), const(0))
        steps, left_over = divmod(self._middle, unroll)
        with self.b.loop(0, steps, "step") as step:
            offset = step * (unroll * lanes)
            slot, start = offset + lanes, self._second + offset
            yield from (_Vector(slot + i * lanes, start + i * lanes) for i in range(unroll))
        for i in range(self._middle - left_over, self._middle):
            yield _Vector(const((i + 1) * lanes), self._second + i * lanes)
        yield _Vector(const((self._middle + 1) * lanes), const(self._size - lanes))

    def loop(self, first: Expr, stop: Expr, term: Callable[[Expr], Sweep]) -> Sweep:
        shelf, start = self._shelf, self._taken
        self._taken += self._pitch

        def totals(vector: _Vector) -> State:
            return shelf.read(vector.slot + start)

        def write(sweep: Sweep) -> None:
            for vector in self.vectors(_UNROLL):
                shelf.write(vector.slot + start, sweep(vector))

        write(lambda _: shelf.fold([]))
        with self.b.loop(first, stop, "tap") as tap:
            added = term(tap)
            write(lambda vector: self.reducer.combine(totals(vector), added(vector)))
        return totals


def candidates(task: Task) -> Iterator[Streamed]:
    channels, lanes = task.sizes[-1], task.weights.lanes
    if not task.pooled or task.minds_order or not task.has_channels or channels < _UNROLL * lanes:
        return
    taps = max(1, math.prod(window.most_taps for window in task.windows))
    row_bytes = channels * sum(task.weights.part_bytes)
    # Long sweeps are the fastest, but threads need tiles to share.
    to_share = min(taps * row_bytes // _BYTES_PER_THREAD, row_bytes // _LEAST_SWEEP_BYTES)
    pieces = max(ceil_div(row_bytes, _TOTALS_BYTES), to_share // math.prod(task.sizes[:-1]))
    side = min(channels, ceil_div(channels, pieces * lanes) * lanes)
    sides, vectors = task.sides_from(len(task.axes) - 1, side), side / lanes + 1
    tally = Tally(task, sides)
    tally.loads(1, vectors * taps)
    tally.combines(1, vectors * taps)
    # Each run along the outermost axis has totals of its own, to clear and then to merge.
    runs = taps / max(1, task.windows[task.pooled[0]].most_taps)
    tally.sweeps(vectors * (taps + _SWEEPS_PER_RUN * runs))
    tally.loop(4 * taps)
    tally.stores(1, vectors)
    tally.traffic(streams=1, step=0)
    yield Streamed(sides, len(sides) - 1, lanes, tally.total(copies=2 * _UNROLL * len(task.pooled)))
