"""Reads the cells of a tile whose geometry is known, and watches for any that need care."""

import numpy as np

from poolsmith.arithmetic.reducer import State
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import all_lanes, const
from poolsmith.ir.types import BOOL
from poolsmith.schedule.lanes import Cells, Ints, outer_sum
from poolsmith.schedule.nest import Tile
from poolsmith.schedule.source import Prefetches, Reader, Site
from poolsmith.schedule.stage import Stage
from poolsmith.schedule.task import Task


class TileReader:
    """Reads cells, those of pads too, by their coordinates in a tile like this one."""

    def __init__(self, lanes: int, stage: Stage, tile: Tile, box: list[list[int]]) -> None:
        task = self._task = stage.task
        self._weights = [axis.weight for axis in task.axes]
        site, position = Site.first(len(task.stream_strides)), const(0)
        for axis, span, step in zip(task.axes, tile, task.position_steps, strict=True):
            moved = span.start - (span.like or 0)
            site, position = site.moved(axis, moved * axis.window.stride), position + moved * step
        site, present = site._replace(position=position), self._offsets(box)
        self._reader = Reader(stage.source, site, present, lanes, task.target)

    def _offsets(self, box: list[list[int]]) -> Ints:
        sides = zip(self._task.axes, box, strict=True)
        located = [axis.locate(np.array(side, np.int64)) for axis, side in sides]
        return np.array(
            [outer_sum(at for at, _ in stream) for stream in zip(*located, strict=True)]
        )

    def prefetches(self, box: list[list[int]]) -> Prefetches:
        return self._reader.prefetches(self._offsets(box))

    def read(self, cells: Cells, anchors: State = ()) -> State:
        offsets = cells.offsets(self._task.stream_strides)
        real, inside = np.ones_like(cells.live), np.ones(offsets.shape, np.bool_)
        for axis, column in zip(self._task.axes, cells.coordinates.T, strict=True):
            if not axis.window.is_plain:
                real &= axis.window.is_real(column)
                for i, (offset, unpadded) in enumerate(axis.locate(column)):
                    offsets[i] += offset - column * axis.accesses[i].stride
                    inside[i] &= unpadded
        positions = cells.offsets(self._weights)
        return self._reader.read(offsets, cells.live, positions, real, inside, anchors)


def first_new_cells(task: Task, tile: Tile) -> list[int]:
    """Along each axis, the cell from which no earlier tile is known to have read."""
    return [
        window.position(span.like - 1, window.kernel)
        if window.overlaps and window.dilation == 1 and span.like and span.like != region
        else window.data.start
        for window, span, region in zip(task.windows, tile, task.likes, strict=True)
    ]


class Watch:
    """Checks that the reducer's shortcut holds for the cells which this tile is first to read."""

    def __init__(self, stage: Stage, first_new: list[int]) -> None:
        self._flag = stage.all_ordinary
        self.shortcut = stage.reducer.shortcut if self._flag else None
        self._first_new = first_new
        self._unchecked: list[State] = []
        self._holds = const(True, BOOL)

    def see(self, cells: Cells, state: State) -> State:
        if self.shortcut and (cells.coordinates[cells.live] >= self._first_new).all(axis=1).any():
            self._unchecked.append(state)
        return state

    def check(self, b: Builder) -> None:
        """Test states in pairs, while they are still in registers."""
        while self.shortcut and len(self._unchecked) >= 2:
            pair = self._unchecked.pop(), self._unchecked.pop()
            self._holds = b.let(self._holds & self.shortcut.both_ordinary(*pair))

    def report(self, b: Builder) -> None:
        self._unchecked *= 2
        self.check(b)
        if self._flag:
            b.assign(self._flag, b.read(self._flag) & all_lanes(self._holds))
