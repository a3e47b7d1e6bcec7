"""Loads and stores. Without cheap masks, a partial vector moves in overlapping whole pieces."""

import itertools
from collections.abc import Iterator

from poolsmith.emit.llvm import avx512
from poolsmith.emit.llvm.text import Body, Value, suffix, type_name
from poolsmith.ir.expr import ANY_LANE, Mask
from poolsmith.ir.types import INDEX, Type


def advance(body: Body, pointer: str, element: Type, count: str | int) -> str:
    if count == 0:
        return pointer
    step = f"getelementptr {type_name(element.element)}, ptr {pointer}, i64 {count}"
    return body.pure(INDEX, step).name


def _pieces(mask: tuple[bool, ...]) -> Iterator[range]:
    """Ranges of lanes, each a power of two long, that cover the mask and nothing else."""
    stop = 0
    for active, group in itertools.groupby(mask):
        start, stop = stop, stop + len(list(group))
        if active:
            size = 1 << (stop - start).bit_length() - 1
            yield range(start, start + size)
            if start + size < stop:
                rest = 1 << (stop - start - size - 1).bit_length()
                yield range(stop - rest, stop)


def _uses_mask(body: Body, mask: tuple[bool, ...]) -> bool:
    # A single piece in the low lanes is an ordinary narrow access, which is cheaper still.
    return body.target.masks and [piece.start for piece in _pieces(mask)] != [0]


def load(body: Body, pointer: str, type: Type, mask: Mask) -> Value:
    if mask is None:
        return body.pure(type, f"load {type_name(type)}, ptr {pointer}, align 1")
    merged = Value(type, "zeroinitializer")
    if _uses_mask(body, mask):
        name = f"llvm.masked.load.{suffix(type)}.p0"
        lanes = avx512.mask(body, mask)
        return body.pure(
            type, body.call(type_name(type), name, f"ptr {pointer}", "i32 1", lanes, merged)
        )
    every_lane = range(type.lanes)
    for piece in _pieces(mask):
        part = load(body, advance(body, pointer, type, piece.start), type.times(len(piece)), None)
        spread = [i - piece.start if i in piece else ANY_LANE for i in every_lane]
        picks = [i + type.lanes * (i in piece) for i in every_lane]
        merged = body.shuffle([merged, body.shuffle([part], spread)], picks)
    return merged


def store(body: Body, pointer: str, value: Value, mask: Mask) -> None:
    type = value.type
    if mask is None:
        body.line(f"store {value}, ptr {pointer}, align 1")
    elif _uses_mask(body, mask):
        name = f"llvm.masked.store.{suffix(type)}.p0"
        lanes = avx512.mask(body, mask)
        body.line(body.call("void", name, value, f"ptr {pointer}", "i32 1", lanes))
    else:
        for piece in _pieces(mask):
            address = advance(body, pointer, type, piece.start)
            store(body, address, body.shuffle([value], piece), None)
