"""Loops over dense runs of elements, in vectors that never pass a run's end."""

from collections.abc import Iterator

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, const

#: A known run of more vectors than this is a loop.
_MOST_UNROLLED = 4


def known_run(b: Builder, count: int, lanes: int) -> Iterator[tuple[Expr, int]]:
    """The start and the lanes of each vector. The caller's code lands inside any loop."""
    whole, start = count // lanes, 0
    if whole > _MOST_UNROLLED:
        with b.loop(0, whole, "vector") as vector:
            yield vector * lanes, lanes
        start = whole * lanes
    while start < count:
        width = min(lanes, 1 << (count - start).bit_length() - 1)
        yield const(start), width
        start += width


def unknown_run(b: Builder, count: Expr, lanes: int) -> Iterator[tuple[Expr, int]]:
    """As `known_run`, with the last few elements one by one."""
    whole = b.let(count // lanes)
    with b.loop(0, whole, "vector") as vector:
        yield b.let(vector * lanes), lanes
    with b.loop(whole * lanes, count, "element") as element:
        yield element, 1
