"""The walk over a window's taps, which fixes the order of float sums.

Axes are folded one at a time, from the outermost in memory to the innermost, each in tap order.
Along an axis, taps are summed in blocks of `BLOCK`, then blocks in blocks, and so on, so that the
error grows with the logarithm of the window.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Generic, TypeVar

from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, const, maximum, minimum
from poolsmith.problem.problem import Axis
from poolsmith.schedule.nest import Span
from poolsmith.schedule.source import Site

BLOCK = 64
_MOST_SPELLED_OUT = 8

T = TypeVar("T")


def fold_known(combine: Callable[[T, T], T], exact: bool, terms: Sequence[tuple[int, T]]) -> T:
    """Fold at most `BLOCK` terms, given with their ascending positions.

    An exact fold splits at the roundest position, so overlapping windows meet equal subtrees.
    """
    if not exact or len(terms) <= 2:
        return reduce(combine, (term for _, term in terms))
    level = (terms[0][0] ^ terms[-1][0]).bit_length() - 1
    split = next(i for i, (at, _) in enumerate(terms) if at >> level != terms[0][0] >> level)
    return combine(*(fold_known(combine, exact, half) for half in (terms[:split], terms[split:])))


def loop_depth(taps: int, exact: bool) -> int:
    """How many nested loops, each with totals of its own, fold an axis."""
    return 1 if exact or taps <= BLOCK else 1 + loop_depth(ceil_div(taps, BLOCK), exact)


class TapWalk(ABC, Generic[T]):
    """Folds taps in loops. A `T` holds the states of all of a tile's vectors."""

    def __init__(self, b: Builder, reducer: Reducer) -> None:
        self.b, self.reducer = b, reducer

    @abstractmethod
    def loop(self, first: Expr, stop: Expr, term: Callable[[Expr], T]) -> T:
        """Combine terms one after another, starting from the identity."""

    def taps(self, first: Expr, stop: Expr, most: int, term: Callable[[Expr], T]) -> T:
        """Fold a range of taps that lies within [0, most)."""
        if (stop - first).values == (1,):
            return term(first)
        if loop_depth(most, self.reducer.exact) == 1:
            return self.loop(first, stop, term)

        def block(number: Expr) -> T:
            start = number * BLOCK
            return self.loop(maximum(first, start), minimum(stop, start + BLOCK), term)

        return self.taps(first // BLOCK, ceil_div(stop, BLOCK), ceil_div(most, BLOCK), block)

    def tap_range(self, window: Window, span: Span) -> tuple[Expr, Expr]:
        return window.taps(span.start) if window.clipped else (const(0), const(window.kernel))

    def windows(
        self, axes: Sequence[tuple[Axis, Span]], term: Callable[[Site], T], site: Site | None = None
    ) -> T:
        """Fold the window of a tile's first output. The last of the axes is the outermost loop."""
        site = site or Site.first(len(axes[0][0].accesses))
        if not axes:
            return term(site._replace(offsets=tuple(map(self.b.let, site.offsets))))
        *outer, (axis, span) = axes
        window, start = axis.window, self.b.let(axis.window.position(span.start), "first")

        def at(tap: Expr) -> T:
            return self.windows(outer, term, site.at(axis, start + tap * window.dilation))

        first, stop = self.tap_range(window, span)
        is_innermost = not any(each.window.pools for each, _ in outer)
        if is_innermost and not window.is_regular and window.kernel <= _MOST_SPELLED_OUT:
            return self.bin(window.kernel - 1, stop, at)
        return self.taps(first, stop, window.kernel, at)

    def bin(self, least: int, stop: Expr, term: Callable[[Expr], T]) -> T:
        """Fold a few taps from the first, of which there are `least` or one more."""
        return self.loop(const(0), stop, term)


class InRegisters(TapWalk[list[State]]):
    def __init__(self, b: Builder, reducer: Reducer, vectors: int, lanes: int) -> None:
        super().__init__(b, reducer)
        self.empty = [tuple(part.spread(lanes) for part in reducer.identity)] * vectors

    def loop(self, first: Expr, stop: Expr, term: Callable[[Expr], list[State]]) -> list[State]:
        totals = _Totals(self)
        with self.b.loop(first, stop, "tap") as tap:
            totals.add(term(tap))
        return totals.read()

    def bin(self, least: int, stop: Expr, term: Callable[[Expr], list[State]]) -> list[State]:
        # A loop this short would cost more than its body.
        totals = _Totals(self)
        for tap in range(least):
            totals.add(term(const(tap)))
        with self.b.when(stop > least):
            totals.add(term(const(least)))
        return totals.read()

    def in_order(
        self, axes: Sequence[tuple[Axis, Span]], term: Callable[[Site], list[State]]
    ) -> list[State]:
        """As `windows`, but tap by tap in the row-major order of the array's own axes."""
        totals, by_weight = _Totals(self), sorted(axes, key=lambda pair: pair[0].weight)
        _Visit(self.b, self.reducer).windows(by_weight, lambda site: totals.add(term(site)))
        return totals.read()


class _Totals:
    def __init__(self, walk: InRegisters) -> None:
        self._b, self._combine = walk.b, walk.reducer.combine
        self._variables = [[walk.b.variable("total", part) for part in s] for s in walk.empty]

    def read(self) -> list[State]:
        return [tuple(map(self._b.read, total)) for total in self._variables]

    def add(self, states: list[State]) -> None:
        for total, *pair in zip(self._variables, self.read(), states, strict=True):
            for variable, part in zip(total, self._combine(*pair), strict=True):
                self._b.assign(variable, part)


class _Visit(TapWalk[None]):
    def loop(self, first: Expr, stop: Expr, term: Callable[[Expr], None]) -> None:
        with self.b.loop(first, stop, "tap") as tap:
            term(tap)
