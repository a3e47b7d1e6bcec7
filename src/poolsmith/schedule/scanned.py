"""Long overlapping windows, at a cost that barely depends on their size.

Down the rows it is van Herk's and Gil and Werman's method: a tile's windows all hold one pivot row,
so each is a scan up from the pivot combined with a scan down from it. Along the row it is
`doubling`. Nothing is ever subtracted. Float sums have an order of their own, fixed by the problem.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from poolsmith.arithmetic.reducer import State
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, Operand, all_lanes, const, maximum, minimum, select
from poolsmith.ir.types import BOOL
from poolsmith.schedule.band import Band, has_modest_pads, line_sides
from poolsmith.schedule.cost import MOST_INSTRUCTIONS, Estimate
from poolsmith.schedule.direct import choose_direct
from poolsmith.schedule.doubling import passes
from poolsmith.schedule.lines import TAKING_TURNS
from poolsmith.schedule.nest import Span, Tile, offset_of
from poolsmith.schedule.shelf import Shelf, line_pitch
from poolsmith.schedule.sink import Outputs, Scratch
from poolsmith.schedule.source import Source, Stream
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.taps import BLOCK
from poolsmith.schedule.task import Task

#: Several lines are in use at once, and should all stay in the first-level cache.
_LINE_BYTES = 4 << 10
_LEAST_TAPS = 11
#: How many windows must hold each row for scanning to beat folding each window afresh.
_LEAST_OVERLAP_TO_SCAN = 5
#: The first lines of scratch. Those of the scans follow.
_IDENTITY, _WORK, _ASIDE, _SCANS = range(4)


@dataclass(frozen=True)
class Scanned(Strategy):
    #: The pooled axis outside the row, if it is scanned.
    scanned: int | None
    allowance: float

    def specialises(self, task: Task, axis: int) -> bool:
        return axis == task.pooled[-1]

    def describe(self, task: Task) -> str:
        down = "" if self.scanned is None else "scans from a pivot row, then "
        return f"{down}doubling along lines in scratch, {self.lanes} lanes"

    def row_task(self, task: Task) -> Task:
        """The task of a single row, in which the scanned axis counts inputs."""
        if self.scanned is None:
            return task
        axes = list(task.axes)
        axis = axes[self.scanned]
        axes[self.scanned] = replace(axis, window=axis.window.cellwise())
        return replace(task, axes=tuple(axes))

    def typical_band(self, task: Task) -> Band:
        sides = tuple(1 if i == self.scanned else n for i, n in enumerate(self.sides))
        band = Band.typical(self.row_task(task), sides, self.allowance)
        return replace(band, likes=(*(None,) * band.axis, *band.likes[band.axis :]))

    def scans(self, task: Task) -> tuple["_Scan", ...]:
        """The scan up, which keeps every row, and the scan down, which keeps the last."""
        if self.scanned is None:
            return ()
        window = task.windows[self.scanned]
        blocks = (
            0 if task.weights.exact or window.kernel <= BLOCK else window.most_taps // BLOCK + 1
        )
        rows = min((self.sides[self.scanned] - 1) * window.stride, len(window.data))
        up = _Scan(_SCANS, max(rows, 1), blocks, downward=False)
        return up, _Scan(up.end, 2, blocks, downward=True)

    def pitch(self, task: Task) -> int:
        return line_pitch(math.prod(self.typical_band(task).shape) + self.lanes)

    def capacity(self, task: Task) -> int:
        return self.pitch(task) * max([_SCANS, *(scan.end for scan in self.scans(task))])

    def scratch_bytes(self, task: Task) -> int:
        return self.capacity(task) * sum(task.weights.part_bytes)

    def write_tile(self, b: Builder, stage: Stage, tile: Tile) -> None:
        rows = _Rows(b, self, stage, tile)
        if self.scanned is None:
            rows.finish(tile, None)
            return
        window, span = stage.task.windows[self.scanned], tile[self.scanned]
        up, down = self.scans(stage.task)

        def clipped(position: Expr) -> Expr:
            return b.let(minimum(maximum(position - window.data.start, 0), len(window.data)))

        # A last tile steps back over outputs that are done, and would sum them in another order.
        first, stop = b.let(ceil_div(span.start, span.size) * span.size), span.start + span.size
        pivot = clipped(window.position(stop - 1))
        rows.clear(const(_IDENTITY))
        if stage.reducer.may_overflow:
            with b.loop(up.start, down.end, "line") as line:
                rows.clear_overrun(line)
        with b.loop(0, pivot - clipped(window.position(first)), "row") as count:
            up.push(rows, count, pivot - 1 - count)
        pushed = b.variable("pushed", const(0))
        with b.loop(first, stop, "output") as output:
            below = b.let(clipped(window.position(output, window.kernel)) - pivot)
            with b.loop(b.read(pushed), below, "row") as count:
                down.push(rows, count, pivot + count)
            b.assign(pushed, below)
            above = pivot - clipped(window.position(output))
            rows.finish(rows.at(output), [*up.lines(above), *down.lines(below)])


@dataclass(frozen=True)
class _Scan:
    """Running folds of rows, in lines from `start`: `kept` folds, then the totals of `blocks`.

    An inexact fold starts afresh every `BLOCK` rows, beside the total of the blocks before.
    """

    start: int
    kept: int
    blocks: int
    downward: bool

    @property
    def end(self) -> int:
        return self.start + self.kept + self.blocks

    def _fold(self, last: Expr) -> Expr:
        return (last & 1 if self.downward else last) + self.start

    def _total(self, blocks: Expr) -> Expr:
        return select(blocks > 0, blocks + (self.start + self.kept - 1), _IDENTITY)

    def push(self, rows: "_Rows", count: Expr, row: Expr) -> None:
        """Fold in a row, after `count` others."""
        within = count & BLOCK - 1 if self.blocks else count
        earlier = select(within > 0, self._fold(count - 1), _IDENTITY)
        rows.add(row, earlier, self._fold(count), heading=1 if self.downward else -1)
        if self.blocks:
            with rows.b.when(within.eq(BLOCK - 1)):
                done = count // BLOCK
                rows.merge(self._total(done + 1), [self._total(done), self._fold(count)])

    def lines(self, count: Expr) -> list[Expr]:
        """The lines that together hold the fold of the first `count` rows."""
        latest = select(count > 0, self._fold(count - 1), _IDENTITY)
        return [latest, self._total(maximum(count - 1, 0) // BLOCK)] if self.blocks else [latest]


class _Rows:
    """The steps of one tile, on whole lines."""

    def __init__(self, b: Builder, strategy: Scanned, stage: Stage, tile: Tile) -> None:
        self.b, self._scanned, self._tile = b, strategy.scanned, tile
        self._pitch, self._flag = strategy.pitch(stage.task), stage.all_ordinary
        self._band = Band.of(strategy.row_task(stage.task), self.at(const(0)), strategy.allowance)
        #: Lines start this far into their room, so that their cells are aligned.
        self._indent = -self._band.parts()[1].start % strategy.lanes
        # Every state is tested as it is written to a line, so the stages need not look out.
        self._stage = replace(stage, all_ordinary=None)
        self._shortcut = stage.reducer.shortcut if self._flag else None
        reducer = stage.reducer
        if self._shortcut:
            reducer = replace(reducer, combine=self._shortcut.combine)
        capacity = strategy.capacity(stage.task)
        self._shelf = Shelf(b, stage.scratch, reducer, strategy.lanes, capacity)

    def at(self, row: Expr) -> Tile:
        spans = enumerate(self._tile)
        return tuple(Span(row, 1, None) if i == self._scanned else span for i, span in spans)

    def _start(self, line: Operand) -> Expr:
        return self.b.let(line * const(self._pitch) + self._indent)

    def clear(self, line: Expr) -> None:
        self.merge(line, [])

    def clear_overrun(self, line: Expr) -> None:
        """Merging reads a vector past the cells, where what was left might overflow."""
        end = self._band.parts()[1].stop
        self._shelf.sweep(range(end, end + self._shelf.lanes), self._start(line))

    def merge(self, into: Expr, lines: list[Expr]) -> None:
        _, cells, _ = self._band.parts()
        self._shelf.sweep(cells, self._start(into), [self._start(line) for line in lines])

    def add(self, row: Expr, earlier: Expr | None, into: Expr, heading: int = 0) -> None:
        """Write a row of the input, combined with an earlier line if there is one, into a line."""
        starts = None if earlier is None else self._start(earlier), self._start(into)
        steps = (heading * self._stage.task.stream_strides[:, self._scanned or 0]).tolist()
        stage = replace(self._stage, source=replace(self._stage.source, next_read=steps))
        self._band.fill(self.b, stage, self.at(row), lambda at: _Adder(self, at, *starts))

    def store(self, tile: Tile, outputs: Outputs, earlier: Expr | None, into: Expr) -> None:
        b, shelf, strides = self.b, self._shelf, self._band.strides
        if self._shortcut and self._flag:
            holds, states = const(True, BOOL), [state for _, state in outputs]
            for pair in zip(states[::2], [*states[1::2], states[-1]], strict=False):
                holds &= self._shortcut.both_ordinary(*pair)
            b.assign(self._flag, b.read(self._flag) & all_lanes(holds))
        for cells, state in outputs:
            if earlier is not None:
                at = earlier + offset_of(tile, strides) + int(cells.offsets(strides)[0])
                state = shelf.fold([shelf.read(at, len(cells.live)), state])
            Scratch(shelf.views(writable=True), into, strides).write(b, tile, [(cells, state)])

    def finish(self, tile: Tile, lines: list[Expr] | None) -> None:
        """Pool along the row that some lines add up to, or else along that of the input."""
        band, shelf = self._band, self._shelf
        aligned, aside = _WORK * self._pitch, _ASIDE * self._pitch
        work = aligned + self._indent
        first_pad, _, last_pad = band.parts()
        shelf.sweep(first_pad, work)
        if lines is None:
            self.add(const(0), None, const(_WORK))
        else:
            self.merge(const(_WORK), lines)
        # Doubling overruns by a vector, in place. What it left there would grow and overflow.
        spare = shelf.lanes if shelf.reducer.may_overflow else 0
        shelf.sweep(range(last_pad.start, last_pad.stop + spare), work)

        window, step = band.window, band.strides[band.axis]
        starts, tap = last_pad.stop - (window.extent - 1) * step, window.dilation * step
        steps, groups = passes(window.kernel, shelf.reducer.idempotent)
        set_aside: list[int] = []
        for each in steps:
            if each.aside:
                shelf.sweep(
                    range(starts), aside, [*set_aside, *(work + n * tap for n in each.aside)]
                )
                set_aside = [aside]
            grouped = [work + n * tap for n in each.grouped]
            shelf.sweep(range(starts + each.reach * tap), aligned, grouped)
            work = aligned

        terms = [shelf.views(at) for at in (*set_aside, *(work + n * tap for n in groups))]
        parts = len(terms[0])

        def fold(loaded: State) -> State:
            return shelf.fold([loaded[i : i + parts] for i in range(0, len(loaded), parts)])

        band.drain(self.b, self._stage, tile, Source((Stream(sum(terms, ())),), fold), kernel=1)


@dataclass(frozen=True)
class _Adder:
    rows: _Rows
    origin: Expr
    earlier: Expr | None
    into: Expr

    def write(self, b: Builder, tile: Tile, outputs: Outputs) -> None:
        earlier = None if self.earlier is None else self.earlier + self.origin
        self.rows.store(tile, outputs, earlier, self.into + self.origin)


def _overlap(window: Window) -> float:
    return min(window.most_taps / window.stride, window.count) if window.is_regular else 1


def _scanned_axis(task: Task) -> int | None:
    axis = task.pooled[-2] if len(task.pooled) > 1 else 0
    window = task.windows[axis]
    return axis if window.dilation == 1 and _overlap(window) >= _LEAST_OVERLAP_TO_SCAN else None


def _is_long(window: Window) -> bool:
    # Doubling works at every cell, so the more of them a stride skips, the more overlap it needs.
    return window.most_taps >= _LEAST_TAPS and _overlap(window) >= min(max(4, window.stride), 16)


def suits(task: Task) -> bool:
    """Whether windows are long and overlap many times over, on lines long enough to loop over."""
    if not task.pooled or task.weights.ordered or not has_modest_pads(task):
        return False
    row, column = (task.windows[i] for i in (task.pooled[-1], _scanned_axis(task) or 0))
    states = row.reach(row.count) * math.prod(task.sizes[task.pooled[-1] + 1 :])
    # An inexact fold has no rival, so it must be sure to gain.
    least = task.weights.lanes * (1 if task.weights.exact else 8)
    return row.is_regular and (_is_long(row) or _is_long(column)) and states >= least


def candidates(task: Task) -> Iterator[Scanned]:
    axis, scanned, weights = task.pooled[-1], _scanned_axis(task), task.weights
    sides = [*(1,) * axis, *line_sides(task, _LINE_BYTES // sum(weights.part_bytes))]
    if scanned is not None:
        window = task.windows[scanned]
        sides[scanned] = min(window.kernel // window.stride + 1, window.count)
    copies = task.variants(axis, sides[axis])
    allowance = MOST_INSTRUCTIONS / (24 * copies)
    strategy = Scanned(tuple(sides), axis, weights.lanes, Estimate(0, 0), scanned, allowance)

    band = strategy.typical_band(task)
    fill, drain = (choose_direct(t, allowance).estimate for t in (band.filling(), band.draining(1)))
    steps, groups = passes(band.window.kernel, weights.exact)
    terms = 3 + len(groups) + sum(len(each.aside) + len(each.grouped) + 1 for each in steps)
    fills = 1 if scanned is None else 2 * task.windows[scanned].stride
    row = fills * fill.cycles + drain.cycles + terms * math.prod(band.shape) / weights.lanes / 2
    rows = task.tiles(sides) * sides[scanned or 0]
    instructions = 4 * fill.instructions + 2 * drain.instructions + 6 * terms * weights.combine
    yield replace(strategy, estimate=Estimate(row * rows * TAKING_TURNS, instructions * copies))
