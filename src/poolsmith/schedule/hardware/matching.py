"""Sparse slots in hardware: which slots share a cell is worked out once, for all channels.

Only a cell's first slot has a result, so each slot looks at the later ones alone.
"""

from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.geometry.slots import pooled_coordinate
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, load, select
from poolsmith.ir.stmt import Block
from poolsmith.ir.types import BOOL, Type


def hash_bits(size: tuple[int, int]) -> int:
    """A partial window of the layer before leaves a coordinate one beyond the image."""
    return (max(size) + 1).bit_length()


def slot_matching(
    reducer: Reducer,
    element: Type,
    slots: int,
    channels: int,
    size: tuple[int, int],
    pool: tuple[int, ...],
) -> Block:
    """From `features_in` and `hashes_in` to `features_out` and `hashes_out`. The loops that make
    the results are unrolled by `pixel_unroll` and `channel_unroll`."""
    b, given = Builder(), Buffer("features_in", element)
    whole, match = _matches(b, slots, size, pool)
    terms = [b.local("terms", part.type, slots * channels) for part in reducer.identity]
    with b.loop(0, slots * channels, "feature", "unroll") as feature:
        for buffer, part in zip(terms, reducer.lift(load(given, feature)), strict=True):
            b.store(buffer, feature, part)

    def term(slot: Expr, channel: Expr) -> State:
        return tuple(b.load(buffer, slot * channels + channel) for buffer in terms)

    with b.loop(0, slots, "slot", "pixel_unroll") as slot:
        emits = b.variable("emits", b.load(whole, slot))
        with b.loop(0, slots, "earlier", "unroll") as earlier, b.when(earlier < slot):
            b.assign(emits, b.read(emits) & ~b.load(match, earlier * slots + slot))
        with b.loop(0, channels, "channel", "channel_unroll") as channel:
            totals = [
                b.variable("total", part)
                for part in reducer.combine(reducer.identity, term(slot, channel))
            ]
            with b.loop(0, slots, "later", "unroll") as later, b.when(slot < later):
                shares = b.load(match, slot * slots + later)
                added = tuple(
                    select(shares, *pair)
                    for pair in zip(term(later, channel), reducer.identity, strict=True)
                )
                for total, part in zip(
                    totals, reducer.combine(tuple(map(b.read, totals)), added), strict=True
                ):
                    b.assign(total, part)
            result = select(b.read(emits), reducer.finish(tuple(map(b.read, totals)), const(1)), 0)
            b.store(
                Buffer("features_out", result.type, writable=True),
                slot * channels + channel,
                result,
            )
    return b.block


def _matches(
    b: Builder, slots: int, size: tuple[int, int], pool: tuple[int, ...]
) -> tuple[Buffer, Buffer]:
    """Whether each slot's window is whole; and, above the diagonal, whether two share one."""
    coordinate = Type("uint", hash_bits(size))
    widths = [
        ((1 << coordinate.bits) // side + 1).bit_length() if side > 1 else coordinate.bits
        for side in pool
    ]
    key = Type("uint", sum(widths))
    given, pooled = Buffer("hashes_in", coordinate), Buffer("hashes_out", coordinate, writable=True)
    keys, whole = b.local("cells", key, slots), b.local("whole", BOOL, slots)
    with b.loop(0, slots, "slot", "unroll") as slot:
        row, column = (
            pooled_coordinate(load(given, slot * 2 + axis), const(pool[axis], coordinate))
            for axis in range(2)
        )
        b.store(pooled, slot * 2, row)
        b.store(pooled, slot * 2 + 1, column)
        b.store(keys, slot, row.cast(key) << widths[1] | column.cast(key))
        b.store(whole, slot, (row <= size[0] // pool[0]) & (column <= size[1] // pool[1]))
    match = b.local("match", BOOL, slots * slots)
    with (
        b.loop(0, slots, "slot", "unroll") as slot,
        b.loop(0, slots, "later", "unroll") as later,
        b.when(slot < later),
    ):
        b.store(match, slot * slots + later, b.load(keys, slot).eq(b.load(keys, later)))
    return whole, match
