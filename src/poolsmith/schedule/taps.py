"""The walk over a window's taps, which fixes the order of float sums.

Axes are folded one at a time, from the outermost in memory to the innermost, each in tap order.
Along an axis, taps are summed in blocks of `BLOCK`, then blocks in blocks, and so on, so that the
error grows with the logarithm of the window.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar

from poolsmith.arithmetic.reducers import Reducer, State
from poolsmith.geometry.window import ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, const, maximum, minimum
from poolsmith.problem.problem import Axis
from poolsmith.schedule.nest import Span

BLOCK = 32

T = TypeVar("T")

#: The states of a tile's vectors at one tap.
Term = Callable[[Expr], list[State]]


def fold_known(combine: Callable[[T, T], T], exact: bool, terms: Sequence[tuple[int, T]]) -> T:
    """Fold at most `BLOCK` terms, given with their ascending positions.

    An exact fold splits at the roundest position, so overlapping windows meet equal subtrees.
    """
    if not exact or len(terms) <= 2:
        return reduce(combine, (term for _, term in terms))
    level = (terms[0][0] ^ terms[-1][0]).bit_length() - 1
    split = next(i for i, (at, _) in enumerate(terms) if at >> level != terms[0][0] >> level)
    return combine(*(fold_known(combine, exact, half) for half in (terms[:split], terms[split:])))


def fold_range(
    b: Builder, reducer: Reducer, empty: list[State], taps: tuple[Expr, Expr], most: int, term: Term
) -> list[State]:
    """Fold, in a loop, a range of taps that lies within [0, most)."""
    first, stop = taps
    if (stop - first).values == (1,):
        return term(first)
    if not reducer.exact and most > BLOCK:

        def block(number: Expr) -> list[State]:
            within = maximum(first, number * BLOCK), minimum(stop, (number + 1) * BLOCK)
            return fold_range(b, reducer, empty, within, BLOCK, term)

        blocks = first // BLOCK, ceil_div(stop, BLOCK)
        return fold_range(b, reducer, empty, blocks, ceil_div(most, BLOCK), block)

    totals = [[b.variable("total", part) for part in state] for state in empty]
    with b.loop(first, stop, "tap") as tap:
        for total, state in zip(totals, term(tap), strict=True):
            combined = reducer.combine(tuple(map(b.read, total)), state)
            for variable, part in zip(total, combined, strict=True):
                b.assign(variable, part)
    return [tuple(map(b.read, total)) for total in totals]


def fold_axes(
    b: Builder,
    reducer: Reducer,
    empty: list[State],
    axes: Sequence[tuple[Axis, Span]],
    term: Term,
    base: Expr | None = None,
) -> list[State]:
    """Fold the windows of a tile's first outputs; `term` gets each tap's offset in the input."""
    base = const(0) if base is None else base
    if not axes:
        return term(b.let(base))
    *outer, (axis, span) = axes
    window = axis.window
    taps = window.taps(span.start) if window.clipped else (const(0), const(window.kernel))
    corner = b.let(base + window.position(span.start) * axis.in_stride)
    step = window.dilation * axis.in_stride
    return fold_range(
        b,
        reducer,
        empty,
        taps,
        window.kernel,
        lambda tap: fold_axes(b, reducer, empty, outer, term, corner + tap * step),
    )
