"""Any window: a few vectors of outputs accumulate while loops walk the taps.

The code's size does not depend on the window, and clipping is worked out at run time, so this
strategy always applies. Lanes run along axes that are never clipped: channels, or a padded row.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from poolsmith.arithmetic.reducer import State
from poolsmith.ir.builder import Builder
from poolsmith.schedule.cost import Tally
from poolsmith.schedule.lanes import Ints, count_vectors
from poolsmith.schedule.loads import AHEAD_BYTES
from poolsmith.schedule.nest import Tile
from poolsmith.schedule.source import Reader, Site
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.taps import InRegisters
from poolsmith.schedule.task import Task
from poolsmith.schedule.tile_reader import Watch
from poolsmith.target import CACHE_LINE

#: Independent accumulators that it takes to hide the latency of combining.
ENOUGH_CHAINS = 4


@dataclass(frozen=True)
class Looped(Strategy):
    def specialises(self, task: Task, axis: int) -> bool:
        return False

    def describe(self, task: Task) -> str:
        along = "the row" if any(self.sides[axis] > 1 for axis in task.pooled) else "channels"
        return f"looped taps, {self.lanes} lanes along {along}"

    def write_tile(self, b: Builder, stage: Stage, tile: Tile) -> None:
        task = stage.task
        outputs = self.output_packing(task, tile).vectors()
        offsets = [cells.offsets(output_steps(task, task.stream_strides)) for cells in outputs]
        present = np.hstack([o[:, c.live] for o, c in zip(offsets, outputs, strict=True)])
        positions = [cells.offsets(task.position_steps) for cells in outputs]
        anchors = [tuple(map(b.let, stage.anchors(tile, cells))) for cells in outputs]
        source, run = stage.source, math.prod(self.sides)
        run_bytes = run * task.weights.in_bytes
        if not task.pooled or run_bytes < CACHE_LINE:
            source = replace(source, distant=None)
        elif task.windows[task.pooled[0]].most_taps * run_bytes > 4 * AHEAD_BYTES:
            # The next tile is too far off, so the later taps of this one are fetched.
            source = replace(source, next_read=task.taps_ahead(run))

        def term(site: Site) -> list[State]:
            reader = Reader(source, site, present, self.lanes, task.target)
            reader.prefetches(present).write(b)
            reads = zip(offsets, outputs, positions, anchors, strict=True)
            watch = Watch(stage, [0] * len(tile))
            states = [
                watch.see(c, reader.read(at, c.live, where, anchors=given))
                for at, c, where, given in reads
            ]
            watch.check(b)
            watch.report(b)
            return states

        reducer = stage.reducer
        if reducer.shortcut and stage.all_ordinary and not reducer.ordered:
            reducer = replace(reducer, combine=reducer.shortcut.combine)
        walk = InRegisters(b, reducer, len(outputs), self.lanes)
        fold = walk.in_order if stage.reducer.ordered else walk.windows
        states = fold(list(zip(task.axes, tile, strict=True)), term)
        stage.sink.write(b, tile, list(zip(outputs, states, strict=True)))


def output_steps(task: Task, strides: Ints) -> Ints:
    """How far apart in the input the windows of neighbouring outputs lie."""
    return strides * np.array([0 if w.clipped else w.stride for w in task.windows], np.int64)


def one_by_one(task: Task) -> Looped:
    return _tiling(task, (1,) * len(task.axes), len(task.axes) - 1)


def candidates(task: Task) -> Iterator[Looped]:
    last = len(task.axes) - 1
    yield one_by_one(task)
    most_vectors = task.target.registers // 2 // len(task.weights.part_bytes)
    for lane_axis in range(last, -1, -1):
        if task.windows[lane_axis].clipped and task.sizes[lane_axis] > 1:
            break
        for side in task.lane_sides(lane_axis, most_vectors):
            yield _tiling(task, task.sides_from(lane_axis, side), lane_axis)


def _tiling(task: Task, sides: tuple[int, ...], lane_axis: int) -> Looped:
    steps = output_steps(task, np.array(task.in_strides)).tolist()
    lanes = task.lanes_for(sides[lane_axis:], task.out_strides[lane_axis:])
    stored = task.output_vectors(sides, lane_axis, lanes)
    loaded = count_vectors(sides, steps, lane_axis, lanes)
    taps = max(1, math.prod(window.most_taps for window in task.windows))
    tally = Tally(task, sides)
    tally.loads(loaded, taps)
    if any(n > 1 and a != b for n, a, b in zip(sides, steps, task.out_strides, strict=True)):
        tally.shuffles(stored, loaded / stored, taps)
    tally.combines(stored, taps * max(1, ENOUGH_CHAINS / stored))
    for _ in task.pooled:
        tally.combines(stored)
        tally.loop(taps / len(task.pooled) + 4)
    tally.stores(stored)
    tally.spills(stored, taps)
    tap_steps = (task.windows[i].dilation * abs(task.in_strides[i]) for i in task.pooled[:1])
    tally.traffic(step=sum(tap_steps) * task.weights.in_bytes)
    return Looped(sides, lane_axis, lanes, tally.total(copies=2))
