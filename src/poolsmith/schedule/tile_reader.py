"""Reads the cells of a tile whose geometry is known, and watches for any that need care."""

import numpy as np

from poolsmith.arithmetic.reducer import State
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import all_lanes, const
from poolsmith.ir.types import BOOL
from poolsmith.schedule.lanes import Cells, Ints, addresses
from poolsmith.schedule.nest import Tile
from poolsmith.schedule.source import Reader, Site
from poolsmith.schedule.stage import Stage
from poolsmith.schedule.task import Task


class TileReader:
    """Reads cells, those of filled pads too, by their coordinates in a tile like this one."""

    def __init__(self, lanes: int, stage: Stage, tile: Tile, box: list[list[int]]) -> None:
        task = self._task = stage.task
        self._weights = [axis.weight for axis in task.axes]
        offset = position = const(0)
        for axis, span, step in zip(task.axes, tile, task.position_steps, strict=True):
            moved = span.start - (span.like or 0)
            offset += moved * (axis.window.stride * axis.in_stride)
            position += moved * step
        site, present = Site(offset, position), self._offsets(box)
        self._reader = Reader(stage.source, site, present, lanes, task.target.masks)

    def _offsets(self, box: list[list[int]]) -> Ints:
        sides = zip(self._task.windows, box, strict=True)
        return addresses([list(map(w.source, side)) for w, side in sides], self._task.in_strides)

    def prefetch(self, b: Builder, box: list[list[int]]) -> None:
        self._reader.prefetch(b, self._offsets(box))

    def read(self, cells: Cells, located: Cells) -> State:
        """`located` gives the positions."""
        sources, real = Cells(cells.coordinates.copy(), cells.live), np.ones_like(cells.live)
        for window, column in zip(self._task.windows, sources.coordinates.T, strict=True):
            if window.fill == "constant":
                real &= (column >= 0) & (column < window.size)
            elif window.filled:
                column[:] = window.source(column)
        offsets = sources.offsets(self._task.in_strides)
        return self._reader.read(offsets, cells.live, located.offsets(self._weights), real)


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
