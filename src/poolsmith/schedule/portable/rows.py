"""A pooling row by row: the outer axes are folded first, for every cell, and then the innermost.

Where windows overlap along the row, the first fold goes into a line whose pads hold the identity.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from poolsmith.arithmetic.reducer import State
from poolsmith.geometry.window import Window
from poolsmith.ir.expr import const
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import BOOL
from poolsmith.problem.problem import Axis, Problem
from poolsmith.schedule.frame import Frame
from poolsmith.schedule.lanes import Cells
from poolsmith.schedule.nest import Span, Tile
from poolsmith.schedule.portable.planes import Planes
from poolsmith.schedule.portable.walks import Line, OneOutput, Sweep, WholeRows
from poolsmith.schedule.source import Reader, Site
from poolsmith.target import PORTABLE

#: Rust keeps lines on the stack. Longer rows are done output by output.
_MOST_LINE_BYTES = 32 << 10
_LANE, _LIVE = np.zeros((1, 1), np.int64), np.ones(1, np.bool_)


def portable_kernel(problem: Problem) -> Kernel:
    batch, *axes = problem.axes
    axes = axes or [Axis(Window.unpooled(1), 1, 1)]
    plane = replace(problem, axes=(replace(batch, in_stride=0, out_stride=0), *axes))
    frame = Frame(plane, PORTABLE)
    cells = 1 + sum((axis.window.size - 1) * axis.in_stride for axis in axes)
    outputs = math.prod(axis.window.count for axis in axes)
    x, *results = frame.buffers
    planes = Planes(
        frame.b, [(x, batch.in_stride, cells), *((y, outputs, outputs) for y in results)]
    )
    rows = _Rows(frame, axes)
    with planes.each() as number:
        rows.walk((Span(number, 1, None),))
    return planes.kernel()


class _Rows:
    def __init__(self, frame: Frame, axes: list[Axis]) -> None:
        self._frame, self._b, self._reducer = frame, frame.b, frame.reducer
        *self._outer, self._inner = axes
        window, self._one = self._inner.window, OneOutput(frame.b, frame.reducer)
        reach = range(window.position(0), window.position(window.count - 1, window.kernel - 1) + 1)
        self._cells = window.inside(0, window.count) if window.is_regular else range(window.size)
        state_bytes = sum(part.type.itemsize for part in frame.reducer.identity)
        self._sweeps = (
            not frame.reducer.ordered
            and any(axis.window.pools for axis in self._outer)
            and len(self._cells) > 1
            and max(len(reach), len(self._cells)) * state_bytes <= _MOST_LINE_BYTES
        )
        shares = self._sweeps and window.is_regular and (window.overlaps or window.clipped)
        self._line = Line(frame.b, "line", frame.reducer, reach) if shares else None

    def walk(self, tile: Tile) -> None:
        if len(tile) <= len(self._outer):
            with self._b.loop(0, self._outer[len(tile) - 1].window.count, "row") as output:
                self.walk((*tile, Span(output, 1, None)))
        elif line := self._line:
            self._inside_or_not(tile, lambda known: line.write(self._cells, self._sweep(known)))
            self._along(tile, line.read)
        else:
            self._inside_or_not(tile, lambda known: self._along(known, self._sweep(known)))

    def _inside_or_not(self, tile: Tile, write: Callable[[Tile], None]) -> None:
        """Most rows lie in the interior, where their taps are known."""
        inside, known = const(True, BOOL), list(tile)
        for i, axis in enumerate(self._outer, 1):
            window, output = axis.window, tile[i].start
            if output.values or window.interior:
                known[i] = Span(output, 1, (output.values or window.interior)[0])
            if known[i].like is not None and not output.values:
                inside &= output >= window.interior.start if window.interior.start else True
                inside &= (
                    output < window.interior.stop if window.interior.stop < window.count else True
                )
        if inside.values:
            write(tuple(known))
            return
        with self._b.when(inside):
            write(tuple(known))
        with self._b.otherwise():
            write(tile)

    def _read(self, site: Site) -> State:
        return Reader(self._frame.source, site, _LANE, 1, PORTABLE).read(_LANE, _LIVE, _LANE[0])

    def _sweep(self, tile: Tile) -> Sweep:
        outer, first = list(zip(self._outer, tile[1:], strict=True)), Site.first(1)
        if self._sweeps:
            rows = WholeRows(self._b, self._reducer, self._cells)
            return rows.windows(
                outer, lambda site: lambda cell: self._read(site.at(self._inner, cell)), first
            )
        return lambda cell: self._one.windows(
            outer, lambda site: [self._read(site)], first.at(self._inner, cell)
        )[0]

    def _along(self, tile: Tile, sweep: Sweep) -> None:
        window, sink = self._inner.window, self._frame.sink
        interior, whole = window.interior, range(window.count)
        runs: list[tuple[range, int | None]] = [(whole, None)]
        if interior and (self._reducer.divides or not self._line):
            runs = [
                (whole[: interior.start], None),
                (interior, interior.start),
                (whole[interior.stop :], None),
            ]
        for outputs, like in runs:
            if outputs:
                with self._b.loop(outputs.start, outputs.stop, "column") as output:
                    span = Span(output, 1, like)
                    vectors = [
                        (
                            Cells(np.zeros((1, len(tile) + 1), np.int64), _LIVE),
                            self._fold(tile, span, sweep),
                        )
                    ]
                    # Dividing integers by a constant is worth a branch.
                    write = sink.write if self._reducer.exact and like is not None else sink.finish
                    write(self._b, (*tile, span), vectors)

    def _fold(self, tile: Tile, span: Span, sweep: Sweep) -> State:
        window = self._inner.window
        if self._reducer.ordered:
            axes = [*zip(self._outer, tile[1:], strict=True), (self._inner, span)]
            return self._one.in_order(axes, lambda site: [self._read(site)])[0]
        taps = (const(0), const(window.kernel)) if self._line else self._one.tap_range(window, span)
        start = window.position(span.start)
        return self._one.taps(
            *taps, window.kernel, lambda tap: [sweep(start + tap * window.dilation)]
        )[0]
