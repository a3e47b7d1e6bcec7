"""A tile's lines in scratch: the outer pooled axes folded, and the innermost padded with identity.

A pooling then splits into a stage that fills the lines and a stage, with no border, along them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr
from poolsmith.problem.canonical import dense_strides
from poolsmith.problem.problem import Axis
from poolsmith.schedule.direct import choose_direct
from poolsmith.schedule.nest import Span, Tile, offset_of
from poolsmith.schedule.sink import Sink
from poolsmith.schedule.source import Source
from poolsmith.schedule.stage import Stage
from poolsmith.schedule.task import Task


@dataclass(frozen=True)
class Band:
    task: Task
    sizes: tuple[int, ...]
    likes: tuple[int | None, ...]
    #: What each stage may spend on code.
    allowance: float

    @staticmethod
    def of(task: Task, tile: Tile, allowance: float) -> "Band":
        return Band(task, tuple(s.size for s in tile), tuple(s.like for s in tile), allowance)

    @staticmethod
    def typical(task: Task, sides: tuple[int, ...], allowance: float) -> "Band":
        """One of the largest, away from the ends of the line if there is room."""
        likes = [0 if side == size else None for side, size in zip(sides, task.sizes, strict=True)]
        axis = task.pooled[-1]
        likes[axis] = min(task.windows[axis].interior.start, task.sizes[axis] - sides[axis])
        return Band(task, sides, tuple(likes), allowance)

    @property
    def axis(self) -> int:
        return self.task.pooled[-1]

    @property
    def window(self) -> Window:
        return self.task.windows[self.axis]

    @property
    def _first_output(self) -> int:
        return self.likes[self.axis] or 0

    @property
    def cells(self) -> range:
        """The input cells that a line holds, between its pads."""
        return self.window.inside(self._first_output, self.sizes[self.axis])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._along(self.sizes, self.window.reach(self.sizes[self.axis]))

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(dense_strides(self.shape, range(len(self.shape))))

    def parts(self) -> tuple[range, range, range]:
        """The states of a line that are its first pad, its cells, and its last pad."""
        before = self.cells.start - self.window.position(self._first_output) if self.cells else 0
        ends = (before, before + len(self.cells), self.shape[self.axis])
        start, stop, end = (n * self.strides[self.axis] for n in ends)
        return range(start), range(start, stop), range(stop, end)

    def _along(self, values: tuple[int, ...], value: int) -> tuple[int, ...]:
        return (*values[: self.axis], value, *values[self.axis + 1 :])

    def _moved(self, tile: Tile, start: Expr, size: int = 0) -> Tile:
        return (*tile[: self.axis], Span(start, size, None), *tile[self.axis + 1 :])

    def filling(self) -> Task:
        task = self.task
        axes = [replace(a, out_stride=s) for a, s in zip(task.axes, self.strides, strict=True)]
        axes[self.axis] = replace(axes[self.axis], window=Window.unpooled(self.window.size))
        sizes = self._along(self.sizes, max(len(self.cells), 1))
        weights = replace(task.weights, finish=0, out_bytes=0)
        return Task(tuple(axes), sizes, self.likes, weights, task.target)

    def draining(self, kernel: int | None = None) -> Task:
        """The stage along the lines, which may be left with fewer taps than the window has."""
        task, window = self.task, self.window
        windows = [Window.unpooled(w.count) for w in task.windows]
        kernel, size = kernel or window.kernel, window.reach(window.count)
        windows[self.axis] = replace(window, size=size, kernel=kernel, before=0, after=0)
        axes = tuple(map(Axis, windows, self.strides, task.out_strides))
        weights = replace(task.weights, lift=0, in_bytes=0)
        return Task(axes, self.sizes, self.likes, weights, task.target)

    def fill(self, b: Builder, stage: Stage, tile: Tile, sink_at: Callable[[Expr], Sink]) -> None:
        """`sink_at` gives the sink for lines whose state 0 has some origin."""
        if self.cells:
            start = tile[self.axis].start
            corner = offset_of(self._moved(tile, self.window.position(start)), self.strides)
            first_cell = (start - self._first_output) * self.window.stride + self.cells.start
            stage = replace(stage, task=self.filling(), sink=sink_at(0 - corner))
            region = self._moved(tile, first_cell, len(self.cells))
            choose_direct(stage.task, self.allowance).write(b, stage, region)

    def drain(
        self, b: Builder, stage: Stage, tile: Tile, lines: Source, kernel: int | None = None
    ) -> None:
        start = tile[self.axis].start * self.window.stride
        source = replace(lines, origin=0 - offset_of(self._moved(tile, start), self.strides))
        stage = replace(stage, task=self.draining(kernel), source=source)
        choose_direct(stage.task, self.allowance).write(b, stage, tile)


def has_modest_pads(task: Task) -> bool:
    """Pads that dwarf the data would be most of the scratch and most of the work."""
    window = task.windows[task.pooled[-1]]
    return window.reach(window.count) <= 4 * window.size + 8 * task.weights.lanes


def line_sides(task: Task, states: int) -> Sequence[int]:
    """A tile's sides from the innermost pooled axis inward, for lines of about so many states."""
    axis, lanes = task.pooled[-1], task.weights.lanes
    window, inner, room = task.windows[axis], [], 4 * lanes
    for size in reversed(task.sizes[axis + 1 :]):
        inner.append(min(size, room))
        room //= inner[-1]
    # Neighbouring tiles fold the same cells where they overlap, so a tile spans several windows.
    side = ceil_div(max(states // math.prod(inner), 4 * window.extent), window.stride)
    side = ceil_div(side, lanes) * lanes
    return window.count if 2 * side > window.count else side, *reversed(inner)
