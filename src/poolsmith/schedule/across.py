"""Global windows and wide blocks, with few channels or none: lanes run across a window's taps.

Each output gathers a group of partial results side by side. Groups are then halved again and again,
those of many outputs in the same shuffles, until one lane per output is left. Float sums thus have
an order of their own, which depends on the window and the vector width alone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.geometry.window import ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, const, minimum, select
from poolsmith.ir.types import BOOL
from poolsmith.schedule.cost import Tally
from poolsmith.schedule.lanes import (
    Flags,
    Ints,
    addresses,
    keep,
    permute,
    power_of_two,
)
from poolsmith.schedule.lookahead import Lookahead
from poolsmith.schedule.looped import ENOUGH_CHAINS, output_steps
from poolsmith.schedule.nest import Tile
from poolsmith.schedule.source import Reader, Site
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.taps import InRegisters, fold_known
from poolsmith.schedule.task import Task

#: A window of more groups than this is walked by a loop.
_MOST_UNROLLED_GROUPS = 8
_MOST_VECTORS = 32


@dataclass(frozen=True)
class Across(Strategy):
    #: The taps of one window that lie side by side.
    group: int
    #: A loop walks the groups, and a tile has one window.
    loops: bool

    def specialises(self, task: Task, axis: int) -> bool:
        return axis == task.pooled[-1] and task.windows[axis].is_regular

    def describe(self, task: Task) -> str:
        return f"{self.lanes} lanes across the taps, {self.group} of each window at a time"

    def write_tile(self, b: Builder, stage: Stage, tile: Tile) -> None:
        row = _Row(b, self, stage, tile)
        outer = list(zip(stage.task.axes, tile, strict=True))
        del outer[stage.task.pooled[-1]]
        states = row.walk.windows(outer, row.fold)
        slots = row.slots
        while slots.shape[1] > 1:
            states, slots = _halve(stage.reducer, states, slots)

        sizes = [span.size for span in tile]
        outputs = []
        for cells in self.output_packing(stage.task, tile).vectors():
            numbers = np.ravel_multi_index(tuple(cells.coordinates.T), sizes)
            outputs.append((cells, _pick(states, numbers, cells.live)))
        stage.sink.write(b, tile, outputs)


class _Row:
    """The taps of a tile's windows along the innermost pooled axis."""

    def __init__(self, b: Builder, strategy: Across, stage: Stage, tile: Tile) -> None:
        task, axis = stage.task, stage.task.pooled[-1]
        self._stage, self._lanes, self._group = stage, strategy.lanes, strategy.group
        self._loops = strategy.loops
        window, span, self._axis = task.windows[axis], tile[axis], task.axes[axis]
        self._corner, self._steps = window.position(span.start), task.stream_strides[:, axis]

        sides = [range(span.size) for span in tile]
        steps = output_steps(task, task.stream_strides)
        steps[:, axis] = window.stride * self._steps
        # Each of these is indexed [output, tap of the group, channel], as `slots` is.
        outputs, channels = (
            math.prod(map(len, sides[: axis + 1])),
            math.prod(map(len, sides[axis + 1 :])),
        )
        self._starts = [
            addresses(sides, row).reshape(outputs, 1, channels) for row in steps.tolist()
        ]
        taps = np.array([window.taps((span.like or 0) + j) for j in range(span.size)])
        #: For an adaptive bin, whether each of its end taps counts. Every other tap does.
        self._ends: dict[int, Expr] = {}
        if not window.is_regular:
            start, taps = self._corner, np.array([(0, window.kernel)])
            self._corner = b.let(minimum(start, window.size - window.kernel))
            stop = start + window.taps(span.start)[1]
            ends = start.eq(self._corner), stop.eq(self._corner + window.kernel)
            self._ends = dict(zip((0, window.kernel - 1), map(b.let, ends), strict=True))
        self._ahead = Lookahead.of(stage, tile)
        self._cursor = self._ahead and b.variable("ahead", self._ahead.start)
        self._first, self._stop = np.resize(taps, (outputs, 2)).T[:, :, None, None]
        shape = (outputs, self._group, channels)
        self.slots = np.arange(math.prod(shape)).reshape(shape)
        vectors = ceil_div(self.slots.size, self._lanes)
        self.walk = InRegisters(b, stage.reducer, vectors, self._lanes)

    def fold(self, site: Site) -> list[State]:
        reducer, group = self._stage.reducer, self._group
        site = site.moved(self._axis, self._corner)
        first, stop = int(self._first.min()), int(self._stop.max())
        numbers = range(first // group, ceil_div(stop, group) if first < stop else 0)
        whole = range(ceil_div(first + bool(self._ends), group), (stop - bool(self._ends)) // group)
        if self._loops and whole:

            def term(number: Expr) -> list[State]:
                moved = site.moved(self._axis, (number - whole.start) * group)
                return self._read(moved, whole[:1])[0]

            bounds = const(whole.start), const(whole.stop)
            parts = [
                *self._read(site, range(numbers.start, whole.start)),
                self.walk.taps(*bounds, whole.stop, term),
                *self._read(site, range(whole.stop, numbers.stop)),
            ]
        else:
            parts = self._read(site, numbers)
        by_vector = (list(enumerate(terms)) for terms in zip(*parts, strict=True))
        return [fold_known(reducer.combine, reducer.exact, t) for t in by_vector] or self.walk.empty

    def _read(self, site: Site, groups: range) -> list[list[State]]:
        """The vectors of each of some groups of taps."""
        if not groups:
            return []
        reads = []
        for number in groups:
            tap = number * self._group
            # A last, partial group steps back over taps already counted, to load a whole vector.
            start = np.maximum(
                np.minimum(tap, self._stop - self._group), np.minimum(tap, self._first)
            )
            taps = start + np.arange(self._group)[:, None]
            present = (taps >= self._first) & (taps < self._stop)
            offsets = (at + taps * step for at, step in zip(self._starts, self._steps, strict=True))
            present, counted, *by_stream = (
                _in_vectors(np.broadcast_to(a, self.slots.shape), self._lanes)
                for a in (present, np.where(present & (taps >= tap), taps, -1), *offsets)
            )
            reads.append(list(zip(np.stack(by_stream, axis=1), present, counted, strict=True)))
        stage = self._stage
        everywhere = np.hstack([at[:, present] for read in reads for at, present, _ in read])
        reader = Reader(stage.source, site, everywhere, self._lanes, stage.task.target)
        if self._ahead and self._cursor:
            b, share = self.walk.b, min(len(groups) * self._group / self._axis.window.kernel, 1)
            cursor, count = b.read(self._cursor), math.ceil(self._ahead.run * share)
            self._ahead.prefetches(cursor, count).write(b)
            b.assign(self._cursor, cursor + count)
        else:
            reader.prefetches(everywhere).write(self.walk.b)
        return [[self._counted(reader, *vector) for vector in read] for read in reads]

    def _counted(self, reader: Reader, offsets: Ints, present: Flags, taps: Ints) -> State:
        """`taps` has -1 for one that does not count."""
        counted, identity = present & (taps >= 0), self._stage.reducer.identity
        if not counted.any():
            return self.walk.empty[0]
        state = keep(reader.read(offsets, present), counted, identity)
        for tap, counts in self._ends.items():
            if (counted & (taps == tap)).any():
                kept = const((taps != tap).tolist(), BOOL) | counts
                state = tuple(select(kept, *pair) for pair in zip(state, identity, strict=True))
        return state


def _in_vectors(values: np.ndarray, lanes: int) -> np.ndarray:
    """Rows of `lanes` values, the last one filled up with zeros."""
    flat = np.zeros(ceil_div(values.size, lanes) * lanes, values.dtype)
    flat[: values.size] = values.ravel()
    return flat.reshape(-1, lanes)


def _pick(states: list[State], slots: Ints, live: Flags) -> State:
    return permute(states.__getitem__, *np.divmod(slots, len(live)), live)


def _halve(reducer: Reducer, states: list[State], slots: Ints) -> tuple[list[State], Ints]:
    lanes = states[0][0].type.lanes
    low, high = np.split(slots, 2, axis=1)
    rows = (_in_vectors(a, lanes) for a in (low, high, np.ones(low.shape, np.bool_)))
    halved = [
        reducer.combine(_pick(states, left, live), _pick(states, right, live))
        for left, right, live in zip(*rows, strict=True)
    ]
    return halved, np.arange(low.size).reshape(low.shape)


def suits(task: Task) -> bool:
    """Whether windows are long runs of memory, and too far apart to share a vector."""
    if not task.pooled or task.minds_order:
        return False
    axis = task.pooled[-1]
    window, lanes = task.windows[axis], task.weights.lanes
    channels = math.prod(task.sizes[axis + 1 :])
    return (
        window.dilation == 1
        and window.is_plain
        and min(window.most_taps, window.stride) >= 4
        and 2 * max(channels, abs(task.in_strides[axis])) <= max(lanes, 8)
        and channels < lanes
        and channels // math.gcd(channels, lanes) <= 7
        and (task.variants(axis, 1) <= 5 if window.is_regular else _has_long_bins(task))
    )


def _has_long_bins(task: Task) -> bool:
    """Short ones do better unrolled if they are few, and any in lines if they have many rows."""
    *outer, window = (task.windows[i] for i in task.pooled)
    is_long = window.stride >= 32 or (window.stride >= 8 and window.count > 16)
    return is_long and math.prod(w.kernel for w in outer) <= max(1, window.stride // 64)


def candidates(task: Task) -> Iterator[Across]:
    axis, lanes = task.pooled[-1], task.weights.lanes
    window = task.windows[axis]
    channels = math.prod(task.sizes[axis + 1 :])
    group = min(power_of_two(window.most_taps), lanes // math.gcd(lanes, channels))
    tilings = [(axis, 1)]
    loops = window.kernel > group * _MOST_UNROLLED_GROUPS
    if loops:
        while group * channels < lanes * ENOUGH_CHAINS:
            group *= 2
    elif window.is_regular:
        for lane_axis in range(axis, -1, -1):
            if lane_axis < axis and task.windows[lane_axis].clipped:
                break
            sides = {*task.lane_sides(lane_axis, 2), *(1 << n for n in range(6))}
            tilings += [
                (lane_axis, side) for side in sorted(sides) if side <= task.sizes[lane_axis]
            ]

    rows = max(1, math.prod(task.windows[i].most_taps for i in task.pooled[:-1]))
    groups = ceil_div(window.most_taps, group)
    for lane_axis, side in tilings:
        tile = task.sides_from(lane_axis, side)
        vectors = ceil_div(math.prod(tile) * group, lanes)
        if vectors > _MOST_VECTORS and tile != task.sides_from(axis, 1):
            continue
        written = min(groups, 2) if loops else groups
        spacing = max(1, abs(task.in_strides[axis]) / channels)
        spacing *= max(1, min(lanes, window.stride) / group)
        tally = Tally(task, tile)
        tally.loads(vectors * written * spacing, rows * groups / written)
        if spacing > 1 or (group * channels < lanes and window.stride != group):
            tally.shuffles(vectors * written, spacing, rows * groups / written)
        tally.combines(vectors * written, rows * groups / written)
        tally.loop(rows)
        halvings = vectors + math.log2(max(1, min(group, lanes) / vectors))
        tally.shuffles(2 * halvings, 1)
        tally.combines(halvings)
        tally.stores(task.output_vectors(tile, lane_axis, lanes))
        tally.spills(vectors if rows > 1 else 0)
        tally.traffic(step=0 if loops else None, paced=True)
        estimate = tally.total(task.variants(axis, tile[axis]) if window.is_regular else 1)
        yield Across(tile, lane_axis, lanes, estimate, group, loops)
