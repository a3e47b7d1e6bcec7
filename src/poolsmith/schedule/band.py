"""A tile's lines in scratch: the outer pooled axes folded, and the innermost padded with identity.

A pooling then splits into a stage that fills the lines and a stage, with no border, along them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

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

#: A pad that turns more often than this is read cell by cell.
_MOST_RUNS = 2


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
        """The cells of data that a line holds, between its pads of identity."""
        return self.window.inside(self._first_output, self.sizes[self.axis])

    @property
    def _pieces(self) -> tuple[range, range, range]:
        """Those cells before the plain ones, among them, and after them."""
        cells, plain = self.cells, self.window.plain
        return (
            range(cells.start, min(cells.stop, plain.start)),
            range(max(cells.start, plain.start), min(cells.stop, plain.stop)),
            range(max(cells.start, plain.stop), cells.stop),
        )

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

    def _filling(self, window: Window, count: int, like: int | None, step: int = 1) -> Task:
        task = self.task
        axes = [replace(a, out_stride=s) for a, s in zip(task.axes, self.strides, strict=True)]
        along = axes[self.axis]
        axes[self.axis] = (
            replace(along, window=window) if step == 1 else along.stepping(window, step)
        )
        likes = (*self.likes[: self.axis], like, *self.likes[self.axis + 1 :])
        weights = replace(task.weights, finish=0, out_bytes=0)
        return Task(tuple(axes), self._along(self.sizes, count), likes, weights, task.target)

    def filling(self) -> Task:
        """The stage for the plain cells."""
        return self._filling(Window.unpooled(self.window.size), max(len(self._pieces[1]), 1), None)

    def _fillings(self, source: Source) -> Iterator[tuple[range, int, Task, Source]]:
        """Cells, the number of the stage's output for cell 0, the stage, and what it reads."""
        window, (before, plain, after) = self.window, self._pieces
        if plain:
            yield plain, 0, self.filling(), source
        for pad in filter(None, (before, after)):
            runs = list(islice(window.straight_runs(pad), _MOST_RUNS + 1))
            if any(window.margins) or len(runs) > _MOST_RUNS:
                shift = -window.data.start
                yield (
                    pad,
                    shift,
                    self._filling(window.cellwise(), len(pad), pad.start + shift),
                    source,
                )
                continue
            # Each run is an ordinary view of the input, and so is read in vectors.
            for cells, step in runs:
                first = window.source(cells.start) - cells.start * step
                accesses = zip(source.streams, self.task.axes[self.axis].accesses, strict=True)
                streams = (s._replace(origin=s.origin + first * a.stride) for s, a in accesses)
                view = replace(source, streams=tuple(streams), distant=None)
                if window.fill == "constant":
                    view = replace(view, prologue=lambda _: source.pad)
                yield (
                    cells,
                    0,
                    self._filling(Window.unpooled(len(cells)), len(cells), None, step),
                    view,
                )

    def draining(self, kernel: int | None = None) -> Task:
        """The stage along the lines, which may be left with fewer taps than the window has."""
        task, window = self.task, self.window
        windows = [Window.unpooled(w.count) for w in task.windows]
        kernel, size = kernel or window.kernel, window.reach(window.count)
        windows[self.axis] = replace(
            window, size=size, kernel=kernel, before=0, after=0, fill="ignore", margins=(0, 0)
        )
        axes = tuple(map(Axis, windows, self.strides, task.out_strides))
        weights = task.weights.from_scratch()
        stage = Task(axes, self.sizes, self.likes, weights, task.target)
        # A tile that touches the border works its divisors out at run time, so it should be short.
        long_line = math.prod(self.sizes[self.axis :]) > 16 * weights.lanes
        few_channels = self.strides[self.axis] < weights.lanes
        if weights.divides and window.clipped and long_line and few_channels:
            return replace(stage, most_vectors=3)
        return stage

    def fill(self, b: Builder, stage: Stage, tile: Tile, sink_at: Callable[[Expr], Sink]) -> None:
        """`sink_at` gives the sink for lines whose state 0 has some origin."""
        start, window = tile[self.axis].start, self.window
        corner = offset_of(self._moved(tile, window.position(start)), self.strides)
        moved = (start - self._first_output) * window.stride
        for cells, shift, task, source in self._fillings(stage.source):
            sink = sink_at(0 - corner - shift * self.strides[self.axis])
            region = list(tile)
            region[self.axis] = Span(moved + cells.start + shift, len(cells), task.likes[self.axis])
            strategy = choose_direct(task, self.allowance)
            strategy.write(b, replace(stage, task=task, source=source, sink=sink), tuple(region))

    def drain(
        self, b: Builder, stage: Stage, tile: Tile, lines: Source, kernel: int | None = None
    ) -> None:
        start = tile[self.axis].start * self.window.stride
        origin = 0 - offset_of(self._moved(tile, start), self.strides)
        source = replace(lines, streams=(lines.streams[0]._replace(origin=origin),))
        stage = replace(stage, task=self.draining(kernel), source=source)
        choose_direct(stage.task, self.allowance).write(b, stage, tile)


def has_modest_pads(task: Task) -> bool:
    """Pads that dwarf the data would be most of the scratch and most of the work."""
    window = task.windows[task.pooled[-1]]
    return window.reach(window.count) <= 4 * len(window.data) + 8 * task.weights.lanes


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
    return window.count if 2 * side > window.count or not window.is_regular else side, *reversed(
        inner
    )
