"""Wide overlapping windows: two stages through a band of scratch that stays in the cache.

The first stage folds the outer pooled axes into lines of states, and the second folds along them,
so a window costs the sum of its sides and not their product. Lines are padded with the identity,
which leaves the second stage with no border. Each stage is a pooling with a strategy of its own.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr
from poolsmith.problem.canonical import dense_strides
from poolsmith.problem.problem import Axis
from poolsmith.schedule.cost import MOST_INSTRUCTIONS, Estimate
from poolsmith.schedule.direct import choose_direct
from poolsmith.schedule.nest import Span, Tile, offset_of
from poolsmith.schedule.sink import Scratch
from poolsmith.schedule.source import Source
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.task import Task
from poolsmith.target import CACHE_LINE

#: Half of a small first-level cache.
_BAND_BYTES = 16 << 10
#: Stages take turns, so the second computes while memory idles.
_TAKING_TURNS = 1.6
_BAND_CYCLES = 40


@dataclass(frozen=True)
class _Band:
    """The scratch for one tile, and the two stages that meet in it."""

    task: Task
    sizes: tuple[int, ...]
    likes: tuple[int | None, ...]

    @property
    def axis(self) -> int:
        return self.task.pooled[-1]

    @property
    def window(self) -> Window:
        return self.task.windows[self.axis]

    @property
    def first_output(self) -> int:
        return self.likes[self.axis] or 0

    @property
    def cells(self) -> range:
        """The input cells that a line holds, between its pads."""
        return self.window.inside(self.first_output, self.sizes[self.axis])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._along(self.sizes, self.window.reach(self.sizes[self.axis]))

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(dense_strides(self.shape, range(len(self.shape))))

    def offsets(self) -> list[int]:
        """Where each part of the state starts, in bytes, and where the last one ends."""
        # Pads are filled in whole vectors, so each part has one to spare.
        states = math.prod(self.shape) + self.task.weights.lanes
        offsets = [0]
        for size in self.task.weights.part_bytes:
            offsets.append(offsets[-1] + ceil_div(states * size, CACHE_LINE) * CACHE_LINE)
        return offsets

    def _along(self, values: tuple[int, ...], value: int) -> tuple[int, ...]:
        return (*values[: self.axis], value, *values[self.axis + 1 :])

    def first(self) -> Task:
        task = self.task
        axes = [replace(a, out_stride=s) for a, s in zip(task.axes, self.strides, strict=True)]
        axes[self.axis] = replace(axes[self.axis], window=Window.unpooled(self.window.size))
        sizes = self._along(self.sizes, max(len(self.cells), 1))
        return Task(
            tuple(axes),
            sizes,
            self.likes,
            replace(task.weights, finish=0, out_bytes=0),
            task.target,
        )

    def second(self) -> Task:
        task, window = self.task, self.window
        windows = [Window.unpooled(w.count) for w in task.windows]
        windows[self.axis] = replace(window, size=window.reach(window.count), before=0, after=0)
        axes = tuple(map(Axis, windows, self.strides, task.out_strides))
        return Task(
            axes, self.sizes, self.likes, replace(task.weights, lift=0, in_bytes=0), task.target
        )


@dataclass(frozen=True)
class Lines(Strategy):
    #: What each stage of one tile may spend on code.
    stage_instructions: float

    def specialises(self, task: Task, axis: int) -> bool:
        return axis == task.pooled[-1]

    def _typical(self, task: Task) -> _Band:
        return _typical_band(task, self.sides)

    def describe(self, task: Task) -> str:
        band = self._typical(task)
        first, second = (self._strategy(t).describe(t) for t in (band.first(), band.second()))
        return f"lines in scratch (into them: {first}; along them: {second})"

    def scratch_bytes(self, task: Task) -> int:
        return self._typical(task).offsets()[-1]

    def _strategy(self, task: Task) -> Strategy:
        return choose_direct(task, self.stage_instructions)

    def write_tile(self, b: Builder, stage: Stage, tile: Tile) -> None:
        band = _Band(stage.task, tuple(s.size for s in tile), tuple(s.like for s in tile))
        axis, window, cells = band.axis, band.window, band.cells
        span = tile[axis]

        def views(writable: bool) -> tuple[Buffer, ...]:
            parts = zip(band.offsets(), stage.reducer.identity, strict=False)
            return tuple(b.view(stage.scratch, at, p.type, writable=writable) for at, p in parts)

        def with_span(start: Expr, size: int) -> Tile:
            return (*tile[:axis], Span(start, size, None), *tile[axis + 1 :])

        lines = views(writable=True)
        self._fill_pads(b, stage, band, lines)
        if cells:
            corner = offset_of(with_span(window.position(span.start), 0), band.strides)
            sink = Scratch(lines, 0 - corner, band.strides)
            first_cell = (span.start - band.first_output) * window.stride + cells.start
            first = replace(stage, task=band.first(), sink=sink)
            self._strategy(first.task).write(b, first, with_span(first_cell, len(cells)))

        corner = offset_of(with_span(span.start * window.stride, 0), band.strides)
        source = Source(views(writable=False), 0 - corner, lambda state: state)
        second = replace(stage, task=band.second(), source=source)
        self._strategy(second.task).write(b, second, tile)

    def _fill_pads(self, b: Builder, stage: Stage, band: _Band, lines: tuple[Buffer, ...]) -> None:
        axis, step = band.axis, band.strides[band.axis]
        length = band.shape[axis]
        before = band.cells.start - band.window.position(band.first_output) if band.cells else 0
        pads = (0, before), (before + len(band.cells), length)
        with b.loop(0, math.prod(band.shape[:axis]), "line") as line:
            for start, stop in pads:
                if start < stop:
                    with b.loop(0, ceil_div((stop - start) * step, self.lanes), "pad") as vector:
                        index = (line * length + start) * step + vector * self.lanes
                        for buffer, part in zip(lines, stage.reducer.identity, strict=True):
                            b.store(buffer, index, part.spread(self.lanes))


def _typical_band(task: Task, sides: tuple[int, ...]) -> _Band:
    likes = [0 if side == size else None for side, size in zip(sides, task.sizes, strict=True)]
    axis = task.pooled[-1]
    likes[axis] = min(task.windows[axis].interior.start, task.sizes[axis] - sides[axis])
    return _Band(task, sides, tuple(likes))


def candidates(task: Task) -> Iterator[Lines]:
    if not task.pooled:
        return
    axis, lanes = task.pooled[-1], task.weights.lanes
    window, state_bytes = task.windows[axis], sum(task.weights.part_bytes)
    # Pads that dwarf the data would be most of the scratch and most of the work.
    if window.reach(window.count) > 4 * window.size + 8 * lanes:
        return
    inner, room = [], 4 * lanes
    for size in reversed(task.sizes[axis + 1 :]):
        inner.append(min(size, room))
        room //= inner[-1]
    capacity = _BAND_BYTES // (state_bytes * math.prod(inner))
    # Neighbouring tiles fold the same cells where they overlap, so a tile spans several windows.
    side = ceil_div(max(capacity, 8 * window.extent), window.stride)
    side = ceil_div(side, lanes) * lanes
    side = window.count if 2 * side > window.count else side
    rows = max(1, capacity // window.reach(side))

    heights = {min(rows, task.sizes[axis - 1])}
    if task.sizes[axis - 1] <= 2 * rows:
        heights.add(task.sizes[axis - 1])
    for height in heights:
        height = ceil_div(task.sizes[axis - 1], ceil_div(task.sizes[axis - 1], height))
        sides = (*(1,) * (axis - 1), height, side, *reversed(inner))
        band, copies = _typical_band(task, sides), task.variants(axis, side)
        allowance = MOST_INSTRUCTIONS / (2 * copies)
        stages = [choose_direct(t, allowance).estimate for t in (band.first(), band.second())]
        pads = math.prod(band.shape) / lanes * (1 - len(band.cells) / band.shape[axis])
        cycles = sum(stage.cycles for stage in stages) * _TAKING_TURNS + pads + _BAND_CYCLES
        instructions = sum(stage.instructions for stage in stages)
        estimate = Estimate(cycles * task.tiles(sides), instructions * copies)
        yield Lines(sides, axis, lanes, estimate, allowance)
