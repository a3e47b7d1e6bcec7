"""One kernel for images of every size, which learns their geometry from tables at run time.

It serves shapes that may never come again. Rows are folded into a padded line, and an unrolled tile
runs along that line, so every result has the very bits that a specialised kernel would give.
"""

from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, load, minimum
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I32, I64
from poolsmith.problem.problem import Axis, Problem
from poolsmith.schedule import across, scanned, unrolled
from poolsmith.schedule.band import has_modest_pads
from poolsmith.schedule.choose import task_of
from poolsmith.schedule.direct import cheapest
from poolsmith.schedule.frame import Frame
from poolsmith.schedule.lanes import Ints
from poolsmith.schedule.nest import Span, Tile, offset_of
from poolsmith.schedule.overflow import watching_flag
from poolsmith.schedule.shelf import Shelf, line_pitch
from poolsmith.schedule.sink import Outputs, store_cells
from poolsmith.schedule.source import Reader, Site, Source, Stream
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.taps import InRegisters
from poolsmith.schedule.task import Task
from poolsmith.target import Target

_MOST_TAPS, _MOST_LINE_STATES = 16, 1 << 20
#: Vectors that are folded down the rows together, and outputs in the row that a tile is chosen for.
_VECTORS, _NOMINAL_OUTPUTS = 2, 64
_TILE_INSTRUCTIONS = 150


class _Header(IntEnum):
    """The start of the table. Three words follow for each output row: offset, taps and divisor."""

    IN_IMAGE = 0
    OUT_IMAGE = auto()
    IN_TAP = auto()
    OUT_ROW = auto()
    ROWS = auto()
    COLUMNS = auto()
    CELLS_START = auto()
    CELLS = auto()
    LINE = auto()
    SIZE = auto()


class Image(NamedTuple):
    batch: Axis
    rows: Axis
    columns: Axis
    channels: int


def as_image(problem: Problem) -> Image | None:
    """The problem as images whose rows are dense, if it is that."""
    batch, *axes = problem.axes
    channels = 1
    if axes and not axes[-1].window.pools and axes[-1].in_stride == axes[-1].out_stride == 1:
        channels = axes.pop().window.size
    if not 0 < len(axes) <= 2 or not axes[-1].in_stride == axes[-1].out_stride == channels:
        return None
    rows = axes[0] if len(axes) == 2 else Axis(Window.unpooled(1), 0, 0)
    windows = rows.window, axes[-1].window
    simple = all(w.is_regular and not w.filled and w.kernel <= _MOST_TAPS for w in windows)
    fits = (
        axes[-1].window.pools
        and axes[-1].window.stride <= _MOST_TAPS
        and not problem.method.needs_axis_order
    )
    return Image(batch, rows, axes[-1], channels) if simple and fits else None


@dataclass(frozen=True)
class Indirect:
    """`problem` is a nominal member of the family that it serves."""

    problem: Problem
    target: Target

    @staticmethod
    def family_of(problem: Problem, image: Image, target: Target) -> "Indirect":
        taps, row = image.rows.window.kernel, replace(image.columns.window, before=0, after=0)
        row = replace(row, size=row.reach(_NOMINAL_OUTPUTS), count=_NOMINAL_OUTPUTS)
        axes = (
            Axis(Window.unpooled(1), 0, 0),
            Axis(Window(taps, 1, taps, taps), 0, 0),
            replace(image.columns, window=row),
            Axis(Window.unpooled(image.channels), 1, 1),
        )
        return Indirect(replace(problem, axes=axes), target)

    @cached_property
    def _along_line(self) -> tuple[Task, Strategy | None]:
        whole = task_of(self.problem, self.target)
        weights = whole.weights.from_scratch()
        task = Task.whole(whole.axes[2:], weights, self.target)
        short = [
            s
            for s in unrolled.candidates(task)
            if s.sides[0] <= max(1, _NOMINAL_OUTPUTS // task.sizes[1])
        ]
        usable = short and len(weights.part_bytes) == 1 and task.windows[0].dilation <= _MOST_TAPS
        return task, cheapest(short, _TILE_INSTRUCTIONS) if usable else None

    def serves(self, problem: Problem, image: Image) -> bool:
        (line_task, strategy), window = self._along_line, image.columns.window
        if strategy is None or window.count < strategy.sides[0]:
            return False
        states = len(window.inside(0, window.count)) * image.channels
        if not _VECTORS * line_task.weights.lanes <= states <= _MOST_LINE_STATES:
            return False
        task = Task.whole(problem.axes, line_task.weights, self.target)
        # Even in a max, order decides between the two zeros.
        order_matters = problem.source.is_float or not task.weights.exact
        own_order = order_matters and (across.suits(task) or scanned.suits(task))
        # The lines' pads are combined in, which a user's float arithmetic may round.
        own_order |= bool(problem.method.custom) and not task.weights.exact
        return (
            has_modest_pads(task) and not own_order and image.rows.window.count <= _MOST_LINE_STATES
        )

    def scratch_bytes(self, image: Image) -> int:
        window = image.columns.window
        states = window.reach(window.count) * image.channels
        return line_pitch(states) * self._along_line[0].weights.part_bytes[0]

    def tables(self, image: Image) -> tuple[Ints, np.ndarray]:
        """They depend on the size of an image, not on the batch or on any address."""
        batch, rows, columns, channels = image
        down, along = rows.window, columns.window
        cells = along.inside(0, along.count)
        header = {
            _Header.IN_IMAGE: batch.in_stride,
            _Header.OUT_IMAGE: batch.out_stride,
            _Header.IN_TAP: down.dilation * rows.in_stride,
            _Header.OUT_ROW: rows.out_stride,
            _Header.ROWS: down.count,
            _Header.COLUMNS: along.count,
            _Header.CELLS_START: along.before * channels,
            _Header.CELLS: len(cells) * channels,
            _Header.LINE: along.reach(along.count) * channels,
        }
        outputs = np.arange(down.count)
        first, stop = down.taps(outputs)
        offsets = (down.position(outputs) + first * down.dilation) * rows.in_stride
        per_row = np.stack([offsets, stop - first, down.divisors(self.problem.include_pad)], axis=1)
        # A vector of divisors may be loaded from the last output on.
        divisors = np.append(
            np.repeat(along.divisors(self.problem.include_pad), channels), [1] * 64
        )
        return np.append(list(header.values()), per_row), divisors.astype(np.int32)

    def kernel(self) -> Kernel:
        frame, (task, strategy) = Frame(self.problem, self.target), self._along_line
        assert strategy is not None
        b, table, divisors = frame.b, Buffer("table", I64), Buffer("divisors", I32)
        header = [b.let(load(table, field)) for field in range(_Header.SIZE)]
        shelf = Shelf(b, frame.scratch, frame.reducer, task.weights.lanes, capacity=0)
        side, channels = strategy.sides[0], task.sizes[1]

        with (
            watching_flag(b, frame.reducer, self.target) as ordinary,
            b.loop(frame.begin, frame.end, "item") as item,
        ):
            image = b.let(item // header[_Header.ROWS])
            row = b.let(item - image * header[_Header.ROWS])
            offset, taps, divisor = (
                b.let(load(table, row * 3 + (_Header.SIZE + i))) for i in range(3)
            )
            self._fill_line(frame, shelf, header, image * header[_Header.IN_IMAGE] + offset, taps)
            start = b.let(image * header[_Header.OUT_IMAGE] + row * header[_Header.OUT_ROW])
            sink = _RowResult(
                frame, self.problem, start, b.let(divisor.cast(I32)), divisors, (channels, 1)
            )
            source = Source((Stream(shelf.views()),))
            stage = Stage(task, frame.reducer, source, sink, frame.scratch, None)
            with b.loop(0, ceil_div(header[_Header.COLUMNS], side), "tile") as tile:
                first = minimum(tile * side, header[_Header.COLUMNS] - side)
                strategy.write(b, stage, (Span(first, side, None), Span(const(0), channels, None)))
        return frame.kernel(0, (~b.read(ordinary)).cast(I64), table, divisors)

    def _fill_line(
        self, frame: Frame, shelf: Shelf, header: list[Expr], row: Expr, taps: Expr
    ) -> None:
        b, lanes = frame.b, shelf.lanes
        start, cells, row = header[_Header.CELLS_START], header[_Header.CELLS], b.let(row)
        for first, stop in ((const(0), start), (start + cells, header[_Header.LINE])):
            with b.loop(0, ceil_div(stop - first, lanes), "pad") as vector:
                shelf.write(first + vector * lanes, shelf.fold([]))
        width = _VECTORS * lanes
        offsets, live = np.arange(width)[None], np.ones(lanes, np.bool_)
        with b.loop(0, ceil_div(cells, width), "cells") as step:
            at = b.let(minimum(step * width, cells - width))

            def term(tap: Expr) -> list[tuple[Expr, ...]]:
                site = Site.first(1)._replace(offsets=(row + at + tap * header[_Header.IN_TAP],))
                reader = Reader(frame.source, site, offsets, lanes, self.target)
                return [reader.read(vector, live) for vector in offsets.reshape(-1, 1, lanes)]

            states = InRegisters(b, frame.reducer, _VECTORS, lanes).loop(const(0), taps, term)
            for number, state in enumerate(states):
                shelf.write(start + at + number * lanes, state)


@dataclass(frozen=True)
class _RowResult:
    frame: Frame
    problem: Problem
    start: Expr
    row_divisor: Expr
    divisors: Buffer
    strides: tuple[int, int]

    def write(self, b: Builder, tile: Tile, outputs: Outputs) -> None:
        along, reducer = offset_of(tile, self.strides), self.frame.reducer
        for cells, state in outputs:
            first = along + int(cells.offsets(self.strides)[0])
            counted = self.row_divisor * load(self.divisors, first, len(cells.live))
            value = reducer.finish(
                state, const(self.problem.divisor) if self.problem.divisor else counted
            )
            store_cells(b, self.frame.sink.buffer, self.start + along, self.strides, cells, value)
