"""Small planes, whose rows are too short to vectorise: each is padded, and folded as a whole."""

from functools import reduce

from poolsmith.arithmetic.reducer import Reducer
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.expr import Expr
from poolsmith.problem.problem import Axis
from poolsmith.schedule.frame import Frame
from poolsmith.schedule.nest import Span, Tile
from poolsmith.schedule.portable.cells import read_cell, write_row
from poolsmith.schedule.portable.walks import MOST_LINE_BYTES, MOST_UNROLLED, Line, Sweep
from poolsmith.schedule.source import Site

_MOST_WIDTH = 48
#: Loops of a multiple of this leave a compiler no remainder to do one by one.
_VECTOR = 8


def _pitch(columns: Window) -> int:
    return ceil_div(columns.reach(columns.count), columns.stride) * columns.stride


def _whole_vectors(count: int) -> range:
    return range(ceil_div(count, _VECTOR) * _VECTOR)


def suits(axes: list[Axis], reducer: Reducer) -> bool:
    windows = [axis.window for axis in axes]
    if (
        len(axes) != 2
        or reducer.ordered
        or not all(w.is_regular and w.overlaps and w.kernel <= MOST_UNROLLED for w in windows)
    ):
        return False
    state_bytes, (rows, columns) = sum(part.type.itemsize for part in reducer.identity), windows
    return (
        _pitch(columns) <= _MOST_WIDTH
        and 3 * rows.reach(rows.count) * _pitch(columns) * state_bytes <= MOST_LINE_BYTES
    )


class Padded:
    def __init__(self, frame: Frame, axes: list[Axis]) -> None:
        self._frame, self._axes, (rows, columns) = frame, axes, (axis.window for axis in axes)
        self._pitch = pitch = _pitch(columns)
        self._outputs = _whole_vectors(rows.count * pitch // columns.stride)
        # With a stride of one, all rows are folded in a single loop.
        self._down = _whole_vectors(pitch * (rows.count if rows.stride == 1 else 1))
        sizes = {
            "padded": rows.reach(rows.count) * pitch + _VECTOR,
            "folded": max(columns.reach(len(self._outputs)), rows.count * pitch + _VECTOR),
            "pooled": len(self._outputs),
        }
        self._lines = [Line(frame.b, name, frame.reducer, range(n)) for name, n in sizes.items()]

    def _fold(self, line: Line, window: Window, first: Expr | int, step: int, stride: int) -> Sweep:
        taps, combine = range(0, window.extent, window.dilation), self._frame.reducer.combine
        return lambda cell: reduce(
            combine, (line.read(first + cell * stride + tap * step) for tap in taps)
        )

    def walk(self, tile: Tile) -> None:
        frame, pitch, (padded, folded, pooled) = self._frame, self._pitch, self._lines
        b, (down, along), (rows, columns) = (
            frame.b,
            self._axes,
            (axis.window for axis in self._axes),
        )
        present = rows.inside(0, rows.count)
        with b.loop(present.start, present.stop, "row") as row:
            site, corner = Site.first(1).at(down, row), (row + rows.before) * pitch + columns.before
            padded.write(
                columns.inside(0, columns.count),
                lambda cell: read_cell(frame, site.at(along, cell)),
                corner,
            )
        with b.loop(0, 1 if rows.stride == 1 else rows.count, "row") as row:
            folded.write(
                self._down,
                self._fold(padded, rows, row * (rows.stride * pitch), pitch, 1),
                row * pitch,
            )
        pooled.write(self._outputs, self._fold(folded, columns, 0, 1, columns.stride))
        with b.loop(0, rows.count, "row") as row:
            first = row * (pitch // columns.stride)
            write_row(
                frame,
                (*tile, Span(row, 1, None)),
                columns,
                lambda span: pooled.read(first + span.start),
                True,
            )
