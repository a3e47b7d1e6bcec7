"""Dense pooling in hardware, at one pixel a cycle.

The line buffer holds the states of unfinished windows, not pixels. Each pixel is folded into the
windows that span it, so taps come in row-major order, and windows that do not overlap need one
operator per channel and one line, however large they are.
"""

import itertools
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from poolsmith.arithmetic.fixed import integer_type
from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, select
from poolsmith.ir.stmt import Block
from poolsmith.ir.types import BOOL, INDEX, Type
from poolsmith.target import HLS

#: A line of no more windows than this is kept in registers.
_MOST_IN_REGISTERS = 4
_ALWAYS = const(True, BOOL)


def cells_walked(window: Window) -> int:
    """Pads at the start take no time. Those at the end do, as windows finish there one by one."""
    return max(window.size, window.position(window.count - 1, window.kernel))


class _Counter:
    """It wraps round to `least` after `most`, and a reset takes it back to its first value."""

    def __init__(self, b: Builder, name: str, first: int, least: int, most: int) -> None:
        self._b, self._first, self._least, self._most = b, first, least, most
        self._type = integer_type(min(least, first), most, HLS)
        self._variable = b.variable(name, const(first, self._type)) if least < most else None

    def read(self) -> None:
        self.value = (
            self._b.read(self._variable) if self._variable else const(self._first, self._type)
        )
        self.wraps = self.value.eq(self._most)

    def advance(self, enabled: Expr, resets: Expr | None = None) -> None:
        if self._variable:
            following = select(enabled, select(self.wraps, self._least, self.value + 1), self.value)
            self._b.assign(
                self._variable,
                following if resets is None else select(resets, self._first, following),
            )


class _Place(NamedTuple):
    """Where the current cell lies in a window."""

    #: The window's number among those of its track.
    entry: Expr
    exists: Expr
    starts: Expr
    ends: Expr


class _Track:
    """Along one axis, windows that follow one another without overlapping."""

    def __init__(self, b: Builder, window: Window, number: int, name: str) -> None:
        self._window, self._number, apart = window, number, ceil_div(window.kernel, window.stride)
        period, last_cell = apart * window.stride, cells_walked(window) - 1
        self.windows = len(range(number, window.count, apart))
        first_entry, first_tap = divmod(-window.position(number), period)
        self._entries = first_entry, (last_cell - window.position(number)) // period
        self._tap = _Counter(b, f"{name}_tap", first_tap, 0, period - 1)
        self._entry = _Counter(b, f"{name}_window", first_entry, *self._entries)

    def read(self, is_first_cell: Expr) -> _Place:
        self._tap.read()
        self._entry.read()
        window, tap, entry = self._window, self._tap.value, self._entry.value
        exists = entry >= 0 if self._entries[0] < 0 else _ALWAYS
        exists &= entry < self.windows if self._entries[1] >= self.windows else _ALWAYS
        starts = tap.eq(0) | is_first_cell if window.position(self._number) < 0 else tap.eq(0)
        return _Place(entry, exists, starts, exists & tap.eq(window.kernel - 1))

    def advance(self, enabled: Expr, resets: Expr | None) -> None:
        self._entry.advance(enabled & self._tap.wraps, resets)
        self._tap.advance(enabled, resets)


class _Totals:
    """The windows of one track of rows and one of columns."""

    def __init__(
        self,
        b: Builder,
        reducer: Reducer,
        windows: Sequence[Window],
        columns: _Track,
        channels: int,
    ) -> None:
        self._b, self._reducer, self._channels = b, reducer, channels
        self._open = [b.local("open", part.type, channels) for part in reducer.identity]
        size, distance = (
            columns.windows * channels,
            cells_walked(windows[1]) - windows[1].kernel + 1,
        )
        banks = size if columns.windows <= _MOST_IN_REGISTERS else channels
        parts = reducer.identity if windows[0].kernel > 1 else ()
        self._line = [b.local("line", part.type, size, banks, max(distance, 1)) for part in parts]

    def fold(self, row: _Place, column: _Place, channel: Expr, term: State, is_real: Expr) -> State:
        b, at = self._b, column.entry.cast(INDEX) * self._channels + channel
        totals = [b.variable("total", part) for part in self._reducer.identity]

        def resume(buffers: list[Buffer], index: Expr) -> None:
            for total, buffer in zip(totals, buffers, strict=True):
                b.assign(total, b.load(buffer, index))

        with b.when(~column.starts & column.exists):
            resume(self._open, channel)
        if self._line:
            with b.when(column.starts & column.exists & ~row.starts & row.exists):
                resume(self._line, at)
        before = tuple(map(b.read, totals))
        state = tuple(
            select(is_real, *pair)
            for pair in zip(self._reducer.combine(before, term), before, strict=True)
        )
        for buffer, part in zip(self._open, state, strict=True):
            b.store(buffer, channel, part)
        if self._line:
            with b.when(column.ends):
                for buffer, part in zip(self._line, state, strict=True):
                    b.store(buffer, at, part)
        return state


def line_buffer(
    reducer: Reducer, element: Type, windows: Sequence[Window], channels: int, include_pad: bool
) -> Block:
    """One image, by rows and columns. "receive" fills `pixel`, and "send" takes `pooled`.

    Windows are undilated, and each holds some of the input.
    """
    b, pixel, names = Builder(), Buffer("pixel", element, writable=True), ("row", "column")
    cells = [
        _Counter(b, name, 0, 0, cells_walked(w) - 1) for name, w in zip(names, windows, strict=True)
    ]
    tracks = [
        [_Track(b, w, n, name) for n in range(w.most_holders)]
        for name, w in zip(names, windows, strict=True)
    ]
    totals = [
        _Totals(b, reducer, windows, columns, channels) for _, columns in itertools.product(*tracks)
    ]
    with b.loop(0, cells_walked(windows[0]) * cells_walked(windows[1]), "cycle", "pipeline"):
        is_real, places = _ALWAYS, []
        for cell, window, along in zip(cells, windows, tracks, strict=True):
            cell.read()
            is_real &= cell.value < window.size if cells_walked(window) > window.size else _ALWAYS
            places.append([track.read(cell.value.eq(0)) for track in along])
        with b.when(is_real):
            b.do("receive")
        divisor = b.let(_divisor(windows, places, include_pad)) if reducer.divides else const(1)
        pairs = list(itertools.product(*places))
        finishes = [b.let(row.ends & column.ends) for row, column in pairs]
        for place in itertools.chain(*places):
            b.let(place.starts)
        with b.loop(0, channels, "channel", "unroll") as channel:
            term, done = tuple(map(b.let, reducer.lift(b.load(pixel, channel)))), None
            for each, (row, column), finished in zip(totals, pairs, finishes, strict=True):
                state = each.fold(row, column, channel, term, is_real)
                done = (
                    tuple(select(finished, *both) for both in zip(state, done, strict=True))
                    if done
                    else state
                )
            assert done is not None
            result = reducer.finish(done, divisor)
            b.store(Buffer("pooled", result.type, writable=True), channel, result)
        with b.when(reduce(or_, finishes)):
            b.do("send")
        row_ends = cells[1].wraps
        for moving, enabled, resets in ((0, row_ends, None), (1, _ALWAYS, row_ends)):
            cells[moving].advance(enabled)
            for track in tracks[moving]:
                track.advance(enabled, resets)
    return b.block


def _divisor(windows: Sequence[Window], places: list[list[_Place]], include_pad: bool) -> Expr:
    """That of the window which is finishing, and never zero."""
    divisor = const(1, integer_type(0, windows[0].kernel * windows[1].kernel, HLS))
    for window, along in zip(windows, places, strict=True):
        factors = window.divisors(include_pad).tolist()
        factor = const(window.kernel, divisor.type)
        for output in (n for n, taps in enumerate(factors) if taps != window.kernel):
            place = along[output % len(along)]
            factor = select(
                place.ends & place.entry.eq(output // len(along)), factors[output], factor
            )
        divisor *= factor
    return divisor
