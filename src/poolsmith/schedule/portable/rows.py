"""A pooling row by row: the outer axes are folded first, for every cell, and then the innermost.

Where windows overlap along the row, the first fold goes into a line whose pads hold the identity.
"""

from collections.abc import Callable

from poolsmith.arithmetic.reducer import State
from poolsmith.ir.expr import Expr, const
from poolsmith.ir.types import BOOL
from poolsmith.problem.problem import Axis
from poolsmith.schedule.frame import Frame
from poolsmith.schedule.nest import Span, Tile
from poolsmith.schedule.portable.cells import read_cell, write_row
from poolsmith.schedule.portable.walks import MOST_LINE_BYTES, Line, OneOutput, Sweep, WholeRows
from poolsmith.schedule.source import Site

#: A window of floats with more taps than this is folded in parts.
_LONG_WINDOW = 24


class Rows:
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
            and max(len(reach), len(self._cells)) * state_bytes <= MOST_LINE_BYTES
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
        if inside.values or not self._cells:
            write(tuple(known) if inside.values else tile)
            return
        with self._b.when(inside):
            write(tuple(known))
        with self._b.otherwise():
            write(tile)

    def _sweep(self, tile: Tile) -> Sweep:
        outer, first = list(zip(self._outer, tile[1:], strict=True)), Site.first(1)
        if self._sweeps:
            rows = WholeRows(self._b, self._reducer, self._cells)
            return rows.windows(
                outer,
                lambda site: lambda cell: read_cell(self._frame, site.at(self._inner, cell)),
                first,
            )
        return lambda cell: self._one.windows(
            outer, lambda site: [read_cell(self._frame, site)], first.at(self._inner, cell)
        )[0]

    def _along(self, tile: Tile, sweep: Sweep) -> None:
        is_padded = self._line is not None
        write_row(
            self._frame,
            tile,
            self._inner.window,
            lambda span: self._fold(tile, span, sweep),
            is_padded,
        )

    def _fold(self, tile: Tile, span: Span, sweep: Sweep) -> State:
        window = self._inner.window
        if self._reducer.ordered:
            axes = [*zip(self._outer, tile[1:], strict=True), (self._inner, span)]
            return self._one.in_order(axes, lambda site: [read_cell(self._frame, site)])[0]
        taps = (const(0), const(window.kernel)) if self._line else self._one.tap_range(window, span)
        start = window.position(span.start)

        def term(tap: Expr) -> State:
            return sweep(start + tap * window.dilation)

        # A compiler regroups integers unaided.
        are_floats = all(part.type.is_float for part in self._reducer.identity)
        if are_floats and not (self._outer or window.clipped) and window.kernel > _LONG_WINDOW:
            return self._one.side_by_side(range(window.kernel), term)
        return self._one.taps(*taps, window.kernel, lambda tap: [term(tap)])[0]
