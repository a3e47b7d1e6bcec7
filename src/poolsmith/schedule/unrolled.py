"""Small windows: a tile of outputs as straight-line code, folded axis by axis in registers.

Lanes mirror memory, so the one routine covers every layout. With many channels they run along the
channels and nothing is shuffled. With few or none they run along the row, and with small planes
across rows and planes too; a tap along such an axis is then a shuffle of the vectors folded so far.
Tiles at the border get code of their own, so no tap is ever tested at run time.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.schedule.cost import Estimate, Tally
from poolsmith.schedule.lanes import Cells, Flags, count_vectors, keep, spread
from poolsmith.schedule.lookahead import Lookahead
from poolsmith.schedule.nest import Tile
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.taps import fold_known
from poolsmith.schedule.task import Task
from poolsmith.schedule.tile_reader import TileReader, Watch, first_new_cells

#: The states of some cells, of which the axes folded so far count outputs and the rest inputs.
Fetch = Callable[[Cells], State]

_MOST_TAPS = _MOST_VECTORS = 32
#: Tile sides to try along axes whose windows overlap, where neighbours share loads and folds.
_SHARING_SIDES = (1, 2, 4, 6, 8)
#: More prefetches in a row would fill the queue of misses, and stall the arithmetic behind them.
_LINES_AT_ONCE = 16


@dataclass(frozen=True)
class Unrolled(Strategy):
    #: Prefetches are spread through the tile. That splits its code, so it is for large inputs.
    paced: bool

    def specialises(self, task: Task, axis: int) -> bool:
        return True

    def describe(self, task: Task) -> str:
        pooled_lanes = sum(axis >= self.lane_axis for axis in task.pooled)
        along = ("channels", "the row", "rows and planes")[min(pooled_lanes, 2)]
        return f"unrolled windows, {self.lanes} lanes along {along}"

    def write_tile(self, b: Builder, stage: Stage, tile: Tile) -> None:
        task, reducer = stage.task, stage.reducer
        firsts = [span.like or 0 for span in tile]
        box = [w.cells(j, span.size) for w, j, span in zip(task.windows, firsts, tile, strict=True)]
        outputs = self.output_packing(task, tile).vectors()
        if not all(box):
            stage.sink.write(b, tile, [(c, spread(reducer.identity, self.lanes)) for c in outputs])
            return

        reader = TileReader(self.lanes, stage, tile, box)
        first_new = first_new_cells(task, tile)
        new = [[c for c in side if c >= first] for side, first in zip(box, first_new, strict=True)]
        if ahead := Lookahead.of(stage, tile):
            prefetches = ahead.prefetches(ahead.start, ahead.rows * ahead.run)
        else:
            prefetches = reader.prefetches(new)
        watch = Watch(stage, first_new)
        if watch.shortcut:
            reducer = replace(reducer, combine=watch.shortcut.combine)
        else:
            reducer = replace(reducer, shortcut=None)
        read = _remembered(lambda cells: watch.see(cells, reader.read(cells)))
        fetch = None if reducer.ordered else self._fold_by_axis(reducer, task, tile, box, read)

        def fold(cells: Cells) -> State:
            numbered = Cells(cells.coordinates + firsts, cells.live)
            if fetch:
                return fetch(numbered)
            anchored = partial(reader.read, anchors=stage.anchors(tile, cells))
            return _fold_in_order(stage.reducer, task, anchored, numbered)

        bursts = max(
            1, min(len(outputs), self.paced * ceil_div(len(prefetches.lines), _LINES_AT_ONCE))
        )
        for burst in range(bursts):
            prefetches.write(b, burst, bursts)
            share = outputs[burst * len(outputs) // bursts : (burst + 1) * len(outputs) // bursts]
            for together in ([cells] for cells in share) if watch.shortcut else [share]:
                stage.sink.write(b, tile, [(cells, fold(cells)) for cells in together])
                watch.check(b)
        if watch.shortcut:
            watch.report(b)

    def _fold_by_axis(
        self, reducer: Reducer, task: Task, tile: Tile, box: list[list[int]], read: Fetch
    ) -> Fetch:
        fetch, box, strides = read, list(box), list(task.in_strides)
        for i in task.pooled:
            if i >= self.lane_axis and (fetch is not read or task.weights.has_prologue):
                fetch = partial(self.packing(task, box, strides).pick, state_of=fetch)
            window, first = task.windows[i], tile[i].like or 0
            along, later = reducer, reducer.shortcut and reducer.shortcut.combine_later
            if later and fetch is read and task.weights.in_bytes and i < self.lane_axis:
                # These taps are single cells, in order, and no lane holds the identity.
                along = replace(reducer, combine=later)
            fetch = _remembered(partial(_fold, along, task.target.masks, fetch, i, window))
            box[i] = list(range(first, first + tile[i].size))
            strides[i] *= window.stride
        return fetch


def _remembered(fetch: Fetch) -> Fetch:
    states: dict[bytes, State] = {}

    def remembering(cells: Cells) -> State:
        key = cells.key()
        if key not in states:
            states[key] = fetch(cells)
        return states[key]

    return remembering


def _taps(cells: Cells, axis: int, window: Window) -> Iterator[Cells]:
    """For each tap along an axis that some lane has, the cells that the outputs in `cells` read."""
    outputs = cells.coordinates[:, axis]
    starts, (firsts, stops) = window.position(outputs), window.taps(outputs)
    for tap in range(window.kernel):
        live = cells.live & (firsts <= tap) & (tap < stops)
        if live.any():
            coordinates = cells.coordinates.copy()
            coordinates[:, axis] = starts + tap * window.dilation
            yield Cells(coordinates, live)


def _fold_in_order(reducer: Reducer, task: Task, read: Fetch, outputs: Cells) -> State:
    taps = [outputs]
    for i in sorted(task.pooled, key=lambda i: -task.axes[i].weight):
        taps = [moved for cells in taps for moved in _taps(cells, i, task.windows[i])]
    state = spread(reducer.identity, len(outputs.live))
    for cells in taps:
        state = keep(reducer.combine(state, read(cells)), cells.live | ~outputs.live, state)
    return state


class _Partial(NamedTuple):
    """A state that is missing from some lanes: those whose taps so far all lay outside."""

    state: State
    missing: Flags


def _fold(
    reducer: Reducer, masks: bool, fetch: Fetch, axis: int, window: Window, cells: Cells
) -> State:
    def filled(part: _Partial) -> State:
        return keep(part.state, ~part.missing, reducer.identity)

    def combine(a: _Partial, b: _Partial) -> _Partial:
        missing = a.missing & b.missing
        for whole, other in ((a, b), (b, a)) if masks else ():
            if (whole.missing == missing).all():
                # One masked instruction, where filling in the identity would take a second.
                both = reducer.combine(a.state, b.state)
                return _Partial(keep(both, ~other.missing | missing, whole.state), missing)
        return _Partial(reducer.combine(filled(a), filled(b)), np.zeros_like(missing))

    terms = []
    for moved in _taps(cells, axis, window):
        place = (int(moved.coordinates[0, axis]) + window.before) // window.dilation
        terms.append((place, _Partial(fetch(moved), cells.live & ~moved.live)))
    if not terms:
        return spread(reducer.identity, len(cells.live))
    return filled(fold_known(combine, reducer.exact, terms))


def candidates(task: Task) -> Iterator[Unrolled]:
    if any(window.kernel > _MOST_TAPS for window in task.windows):
        return
    for lane_axis in range(len(task.axes)):
        sharing = [i for i in task.pooled if i < lane_axis and task.windows[i].overlaps][-2:]
        choices = [sorted({min(n, task.sizes[i]) for n in _SHARING_SIDES}) for i in sharing]
        for side in task.lane_sides(lane_axis, _MOST_VECTORS):
            for chosen in itertools.product(*choices):
                sides = list(task.sides_from(lane_axis, side))
                for i, n in zip(sharing, chosen, strict=True):
                    sides[i] = n
                yield _tiling(task, tuple(sides), lane_axis)


def _tiling(task: Task, sides: tuple[int, ...], lane_axis: int) -> Unrolled:
    reaches = [window.reach(side) for window, side in zip(task.windows, sides, strict=True)]
    lanes = max(
        task.lanes_for(reaches[lane_axis:], task.in_strides[lane_axis:]),
        task.lanes_for(sides[lane_axis:], task.out_strides[lane_axis:]),
    )
    return Unrolled(sides, lane_axis, lanes, _estimate(task, sides, lane_axis, lanes), task.is_far)


def _estimate(task: Task, sides: tuple[int, ...], lane_axis: int, lanes: int) -> Estimate:
    tally, windows, strides = Tally(task, sides), task.windows, list(task.in_strides)
    # Along lanes the gaps between taps take room; along other axes they do not.
    counts = [
        max(1, min(w.size, w.reach(n), math.inf if i >= lane_axis else n * w.kernel))
        for i, (w, n) in enumerate(zip(windows, sides, strict=True))
    ]
    box = [int(count) for count in counts]
    vectors = count_vectors(box, strides, lane_axis, lanes)
    stored = task.output_vectors(sides, lane_axis, lanes)
    tally.loads(vectors)
    from_memory, live = not task.weights.has_prologue, 1.0
    if task.weights.ordered:
        terms = stored * math.prod(window.most_taps for window in windows)
        tally.loads(terms)
        tally.combines(terms)
        if lane_axis < len(sides) - 1 or not task.has_channels:
            tally.shuffles(terms, max(1, vectors / stored))
    for i in () if task.weights.ordered else task.pooled:
        window, taps = windows[i], windows[i].most_taps
        box[i] = sides[i]
        strides[i] *= window.stride
        last = i == task.pooled[-1] and i >= lane_axis
        folded = stored if last else count_vectors(box, strides, lane_axis, lanes)
        combines: float = taps - 1
        if i < lane_axis:
            if task.weights.exact and window.overlaps:
                shared = window.stride + math.log2(max(taps / window.stride, 1)) / 2
                combines = min(combines, shared + (combines - shared) / sides[i])
            live = live * sides[i] if live > 1 else sides[i]
            live *= taps if i == task.pooled[-1] else 1
        elif from_memory and (not last or strides[lane_axis:] == task.out_strides[lane_axis:]):
            tally.loads(max(0, folded * taps - vectors))
        else:
            tally.shuffles(folded * taps, min(vectors - 1, vectors / folded))
        if i >= lane_axis and window.clipped:
            inside = len(window.interior) / window.count
            tally.masks(
                folded
                * (taps - 1)
                * min(1, (1 - inside) * max(1, lanes / math.prod(task.sizes[i + 1 :])) / 2)
            )
        tally.combines(folded * combines, quick=True)
        vectors, from_memory = folded, False
    if (
        all(i < lane_axis for i in task.pooled)
        and strides[lane_axis:] != task.out_strides[lane_axis:]
    ):
        taps = math.prod(window.most_taps for window in windows)
        tally.shuffles(stored * taps, vectors / stored)
    tally.stores(stored)
    tally.spills(live)
    copies = math.prod(task.variants(i, sides[i]) for i in task.pooled)
    tally.traffic(streams=2 if lane_axis < len(sides) - 1 and len(task.pooled) > 1 else None)
    tally.conflicts(lane_axis)
    return tally.total(copies)
