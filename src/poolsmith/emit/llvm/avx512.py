"""AVX-512's masks and free permutes, with their constants hidden from LLVM.

Given the constants, LLVM merges masks into shuffles and splits shuffles into cheaper-looking pairs.
A tile then needs several times the instructions, and more index vectors than there are registers.
"""

from collections.abc import Sequence

from poolsmith.emit.llvm.text import Body, Value, constant, type_name
from poolsmith.ir.expr import ANY_LANE
from poolsmith.ir.types import BOOL, Type

_INTEGER_NAMES = {8: "qi", 16: "hi", 32: "d", 64: "q"}
_FLOAT_NAMES = {32: "ps", 64: "pd"}


def _hidden(body: Body, value: Value) -> Value:
    """A constant, loaded from a global that LLVM believes someone may have changed."""
    definition = f"private global {value}"
    known = body.symbols.globals
    name = known.setdefault(definition, f"@constant.{len(known)}")
    return body.pure(value.type, f"load {type_name(value.type)}, ptr {name}, !invariant.load !{{}}")


def mask(body: Body, lanes: Sequence[int]) -> Value:
    type = BOOL.times(len(lanes))
    if not body.target.masks or len(lanes) < 8:
        return constant(type, lanes)
    bits = sum(bool(lane) << i for i, lane in enumerate(lanes))
    packed = _hidden(body, constant(Type("uint", len(lanes)), [bits]))
    return body.pure(type, f"bitcast {packed} to {type_name(type)}")


def permutes(body: Body, type: Type, picks: Sequence[int]) -> bool:
    return (
        body.target.masks
        and len(picks) == type.lanes
        and type.itemsize >= body.target.permute_bytes
        and type.bits * type.lanes in (256, 512)
    )


def permute(body: Body, sources: Sequence[Value], picks: Sequence[int]) -> Value:
    type = sources[0].type
    if all(pick == ANY_LANE or pick % type.lanes == i for i, pick in enumerate(picks)):
        second = mask(body, [pick >= type.lanes for pick in picks])
        return body.pure(type, f"select {second}, {sources[-1]}, {sources[0]}")
    indices = _hidden(body, constant(Type("uint", type.bits, type.lanes), _regular(picks)))
    element = (_FLOAT_NAMES if type.is_float else _INTEGER_NAMES)[type.bits]
    name = f"llvm.x86.avx512.vpermi2var.{element}.{type.bits * type.lanes}"
    return body.pure(type, body.call(type_name(type), name, sources[0], indices, sources[-1]))


def _regular(picks: Sequence[int]) -> list[int]:
    """Fill in the free lanes so that shifts which differ only there share one index vector."""
    lane, pick = next((i, pick) for i, pick in enumerate(picks) if pick != ANY_LANE)
    size = 2 * len(picks)
    return [(pick + i - lane) % size if p == ANY_LANE else p for i, p in enumerate(picks)]
