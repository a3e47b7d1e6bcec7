"""Loops over dense runs of elements, in vectors that never pass a run's end."""

from collections.abc import Iterator, Mapping

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, compress, const, count_lanes, shuffle
from poolsmith.ir.types import INDEX
from poolsmith.target import Target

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
    if lanes > 1:
        with b.loop(whole * lanes, count, "element") as element:
            yield element, 1


def append_kept(
    b: Builder, values: Mapping[Buffer, Expr], at: Expr, kept: Expr, target: Target
) -> Expr:
    """Store the kept lanes from `at` on, and return where they end. A vector's length beyond that
    may be overwritten."""
    lanes = max(value.type.lanes for value in values.values())
    kept = kept.spread(lanes)
    if target.masks and lanes * INDEX.itemsize == target.vector_bytes:
        for buffer, value in values.items():
            b.store(buffer, at, compress(value.spread(lanes), kept))
        return at + count_lanes(kept)
    for lane in range(lanes):
        for buffer, value in values.items():
            b.store(buffer, at, shuffle([value.spread(lanes)], [lane]))
        at += shuffle([kept.cast(INDEX)], [lane])
    return at
