"""Walks over taps that write short windows out in full."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias, TypeVar

from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.geometry.window import Window
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, const
from poolsmith.schedule.nest import Span
from poolsmith.schedule.taps import InRegisters, TapWalk

T = TypeVar("T")
#: The state of any cell along the innermost axis.
Sweep: TypeAlias = Callable[[Expr], State]

#: Rust keeps lines on the stack. Longer rows are done output by output.
MOST_LINE_BYTES = 32 << 10
MOST_UNROLLED, _SIDE_BY_SIDE = 5, 8


class Line:
    """States in scratch, for a range of cells."""

    def __init__(self, b: Builder, name: str, reducer: Reducer, cells: range) -> None:
        """It starts with the identity."""
        self._b, self._first = b, cells.start
        self._parts = [b.local(name, part.type, len(cells)) for part in reducer.identity]
        self.write(cells, lambda _: reducer.identity)

    def read(self, cell: Expr) -> State:
        return tuple(self._b.load(part, cell - self._first) for part in self._parts)

    def write(self, cells: range, sweep: Sweep, shift: Expr | int = 0) -> None:
        """Each cell goes `shift` further on."""
        with self._b.loop(cells.start, cells.stop, "cell") as cell:
            for part, value in zip(self._parts, sweep(cell), strict=True):
                self._b.store(part, shift + cell - self._first, value)


class _Unrolling(TapWalk[T]):
    @abstractmethod
    def folded(self, terms: Sequence[T]) -> T: ...

    def tap_range(self, window: Window, span: Span) -> tuple[Expr, Expr]:
        return super().tap_range(
            window, span if span.like is None else Span(const(span.like), 1, None)
        )

    def taps(self, first: Expr, stop: Expr, most: int, term: Callable[[Expr], T]) -> T:
        if first.values and stop.values and stop.values[0] - first.values[0] <= MOST_UNROLLED:
            return self.folded([term(const(tap)) for tap in range(first.values[0], stop.values[0])])
        return super().taps(first, stop, most, term)


class OneOutput(_Unrolling[list[State]], InRegisters):
    def __init__(self, b: Builder, reducer: Reducer) -> None:
        super().__init__(b, reducer, vectors=1, lanes=1)

    def folded(self, terms: Sequence[list[State]]) -> list[State]:
        return [reduce(self.reducer.combine, [state for (state,) in terms] or self.empty)]

    def side_by_side(self, taps: range, term: Callable[[Expr], State]) -> State:
        """A long window as several folds, since a compiler may not regroup a single one."""
        count, walk = (
            len(taps) // _SIDE_BY_SIDE,
            InRegisters(self.b, self.reducer, _SIDE_BY_SIDE, 1),
        )

        def group(number: Expr) -> list[State]:
            return [term(number * _SIDE_BY_SIDE + tap) for tap in taps[:_SIDE_BY_SIDE]]

        states = walk.taps(const(0), const(count), count, group) if count else []
        states += (term(const(tap)) for tap in taps[count * _SIDE_BY_SIDE :])
        return reduce(self.reducer.combine, states)


class WholeRows(_Unrolling[Sweep]):
    """A loop over taps has a line of totals, so that the loop within it goes along memory."""

    def __init__(self, b: Builder, reducer: Reducer, cells: range) -> None:
        super().__init__(b, reducer)
        self._cells = cells

    def folded(self, terms: Sequence[Sweep]) -> Sweep:
        combine, identity = self.reducer.combine, self.reducer.identity
        return lambda cell: reduce(combine, [term(cell) for term in terms] or [identity])

    def loop(self, first: Expr, stop: Expr, term: Callable[[Expr], Sweep]) -> Sweep:
        totals = Line(self.b, "totals", self.reducer, self._cells)
        with self.b.loop(first, stop, "tap") as tap:
            totals.write(self._cells, self.folded([totals.read, term(tap)]))
        return totals.read
