"""Wide overlapping windows: two stages through a band of scratch that stays in the cache.

The first stage folds the outer pooled axes into lines of states, and the second folds along them,
so a window costs the sum of its sides and not their product. Each has a strategy of its own.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from poolsmith.geometry.window import ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.schedule.band import Band, has_modest_pads, line_sides
from poolsmith.schedule.cost import MOST_INSTRUCTIONS, Estimate
from poolsmith.schedule.direct import choose_direct
from poolsmith.schedule.nest import Tile
from poolsmith.schedule.shelf import Shelf, line_pitch
from poolsmith.schedule.sink import Scratch
from poolsmith.schedule.source import Source, Stream
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.task import Task

#: Half of a small first-level cache.
_BAND_BYTES = 16 << 10
#: Stages take turns, so the second computes while memory idles.
TAKING_TURNS = 1.6
_BAND_CYCLES = 40
#: A band with only some of the channels touches memory in short pieces.
_SCATTERED = 1.15


@dataclass(frozen=True)
class Lines(Strategy):
    #: What each stage of one tile may spend on code.
    allowance: float

    def specialises(self, task: Task, axis: int) -> bool:
        return axis == task.pooled[-1]

    def describe(self, task: Task) -> str:
        band = Band.typical(task, self.sides, self.allowance)
        stages = band.filling(), band.draining()
        first, second = (choose_direct(t, self.allowance).describe(t) for t in stages)
        return f"lines in scratch (into them: {first}; along them: {second})"

    def _capacity(self, task: Task) -> int:
        return line_pitch(math.prod(Band.typical(task, self.sides, self.allowance).shape))

    def scratch_bytes(self, task: Task) -> int:
        return self._capacity(task) * sum(task.weights.part_bytes)

    def write_tile(self, b: Builder, stage: Stage, tile: Tile) -> None:
        band = Band.of(stage.task, tile, self.allowance)
        shelf = Shelf(b, stage.scratch, stage.reducer, self.lanes, self._capacity(stage.task))
        first_pad, _, last_pad = band.parts()
        # Pads come first, as filling them overruns into the cells.
        with b.loop(0, math.prod(band.shape[: band.axis]), "line") as line:
            for pad in (first_pad, last_pad):
                shelf.sweep(pad, line * last_pad.stop)
        lines = shelf.views(writable=True)
        band.fill(b, stage, tile, lambda origin: Scratch(lines, origin, band.strides))
        band.drain(b, stage, tile, Source((Stream(shelf.views()),)))


def candidates(task: Task) -> Iterator[Lines]:
    if not task.pooled or task.weights.ordered or not has_modest_pads(task):
        return
    axis, lanes = task.pooled[-1], task.weights.lanes
    capacity, height = _BAND_BYTES // sum(task.weights.part_bytes), task.sizes[axis - 1]
    side, *inner = line_sides(task, capacity)
    if (
        not task.windows[axis].overlaps
        and task.windows[axis].reach(side) * math.prod(inner) > 16 * capacity
    ):
        return  # Such a line would be a copy of much of the input, for nothing.
    most_rows = max(1, capacity // (task.windows[axis].reach(side) * math.prod(inner)))
    copies = task.variants(axis, side)
    allowance = MOST_INSTRUCTIONS / (4 * copies)
    for bands in {ceil_div(height, most_rows), *[1] * (height <= 2 * most_rows)}:
        sides = (*(1,) * (axis - 1), ceil_div(height, bands), side, *inner)
        band = Band.typical(task, sides, allowance)
        stages = [choose_direct(t, allowance).estimate for t in (band.filling(), band.draining())]
        pads = math.prod(band.shape) / lanes * (1 - len(band.cells) / band.shape[axis])
        cycles = sum(stage.cycles for stage in stages) * TAKING_TURNS + pads + _BAND_CYCLES
        cycles *= _SCATTERED if tuple(inner) != task.sizes[axis + 1 :] else 1
        instructions = sum(stage.instructions for stage in stages)
        estimate = Estimate(cycles * task.tiles(sides), instructions * copies)
        yield Lines(sides, axis, lanes, estimate, allowance)
