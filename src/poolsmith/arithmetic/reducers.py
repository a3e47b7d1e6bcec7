"""The reducers. Each is written once, and every schedule and target runs it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from poolsmith.arithmetic import halves
from poolsmith.arithmetic.convert import Encoding, decode, encode
from poolsmith.arithmetic.formats import Format
from poolsmith.arithmetic.integers import Accumulator, Integer
from poolsmith.arithmetic.rounding import round_quotient
from poolsmith.ir.expr import Expr, binary, const, maximum, ordered, select
from poolsmith.ir.types import F64, I16
from poolsmith.target import Target

State: TypeAlias = tuple[Expr, ...]


@dataclass(frozen=True)
class Shortcut:
    """A cheaper `combine` that gives the same bits, provided that every lifted state is ordinary.

    A kernel that takes it reports any state that was not, and is then run again without it.
    """

    combine: Callable[[State, State], State]
    both_ordinary: Callable[[State, State], Expr]


@dataclass(frozen=True)
class Reducer:
    """A fold over tuple states. Partial results merge with `combine`; only `finish` rounds."""

    identity: State
    #: A stored element to a state.
    lift: Callable[[Expr], State]
    combine: Callable[[State, State], State]
    #: A state and the window's divisor to a stored element.
    finish: Callable[[State, Expr], Expr]
    #: Every grouping of the taps gives the same result, so schedules may share partial folds.
    exact: bool = True
    #: Counting a tap twice changes nothing.
    idempotent: bool = False
    #: `finish` looks at the divisor.
    divides: bool = False
    shortcut: Shortcut | None = None


@dataclass(frozen=True)
class Numerics:
    """What a reducer must know to size its arithmetic."""

    source: Format
    result: Encoding
    #: No window has more taps that hold data.
    most_taps: int
    #: No window has a greater divisor.
    most_divisor: int
    #: No window has more taps than its divisor, so that a mean stays within the source's range.
    true_mean: bool


def _elementwise(op: str) -> Callable[[State, State], State]:
    return lambda a, b: tuple(binary(op, x, y) for x, y in zip(a, b, strict=True))


def _extreme(op: str, numerics: Numerics, target: Target) -> Reducer:
    source, sign = numerics.source, (1 if op == "max" else -1)

    def finish(stored: Expr) -> Expr:
        if numerics.result == Encoding(source, numerics.result.rounding) and source.name != "bool":
            return stored
        value = decode(stored, source, target)
        number = value if source.is_float else Integer((value,), *source.bounds)
        return encode(number, numerics.result, target)

    if source.is_half:
        # Compared as ranks: twice the lanes of float32, no conversion, and NaN always wins.
        shift = -sign * (0x7FFF - halves.infinity_bits(source))
        return Reducer(
            (const(I16.lowest if op == "max" else I16.highest, I16),),
            lambda stored: (halves.to_rank(stored, shift),),
            _elementwise(op),
            lambda state, _: finish(halves.from_rank(state[0], shift)),
            idempotent=True,
        )
    identity = -sign * math.inf if source.is_float else source.bounds[op == "min"]
    return Reducer(
        (const(identity, source.storage),),
        lambda stored: (stored,),
        _elementwise(op),
        lambda state, _: finish(state[0]),
        idempotent=True,
        shortcut=_without_nan(op) if source.is_float and not target.max_keeps_nan else None,
    )


def _without_nan(op: str) -> Shortcut:
    def combine(a: State, b: State) -> State:
        return (select(a[0] > b[0] if op == "max" else a[0] < b[0], a[0], b[0]),)

    return Shortcut(combine, lambda a, b: ordered(a[0], b[0]))


def _divide_float(total: Expr, divisor: Expr) -> Expr:
    known = divisor.values
    if known and all(n.bit_count() == 1 for n in known):
        return total * const([1 / n for n in known], total.type.element)
    return total / divisor.cast(total.type)


def _float_sum(numerics: Numerics, target: Target, mean: bool) -> Reducer:
    source, result = numerics.source, numerics.result
    # An integer result may need more digits than a float32 sum has.
    wide = result.format.storage == F64 or not result.format.is_float
    type = F64 if wide else source.value_type

    def finish(state: State, divisor: Expr) -> Expr:
        return encode(_divide_float(state[0], divisor) if mean else state[0], result, target)

    return Reducer(
        (const(0, type),),
        lambda stored: (decode(stored, source, target).cast(type),),
        _elementwise("add"),
        finish,
        exact=False,
        divides=mean,
    )


def _integer_sum(numerics: Numerics, target: Target, mean: bool) -> Reducer:
    source, result = numerics.source, numerics.result
    most_divisor = numerics.most_divisor if mean else 0
    accumulator = Accumulator.sized_for(source.bounds, numerics.most_taps, most_divisor)

    def finish(state: State, divisor: Expr) -> Expr:
        total = accumulator.total(state)
        if not mean:
            return encode(total, result, target)
        if result.format.is_float:
            narrow = result.format.name == "float32" and most_divisor <= 1 << 24
            real = total.to_float(result.format.storage if narrow else F64)
            return encode(_divide_float(real, divisor), result, target)
        quotient = round_quotient(total, maximum(divisor, 1), most_divisor, result.rounding)
        if numerics.true_mean:
            quotient = replace(quotient, low=source.bounds[0], high=source.bounds[1])
        return encode(quotient, result, target)

    return Reducer(
        (const(0, accumulator.limb_type),) * accumulator.limb_count,
        lambda stored: accumulator.split(decode(stored, source, target)),
        _elementwise("add"),
        finish,
        divides=mean,
    )


def _sum(numerics: Numerics, target: Target, *, mean: bool) -> Reducer:
    return (_float_sum if numerics.source.is_float else _integer_sum)(numerics, target, mean)


REDUCERS: dict[str, Callable[[Numerics, Target], Reducer]] = {
    "max": partial(_extreme, "max"),
    "min": partial(_extreme, "min"),
    "avg": partial(_sum, mean=True),
    "sum": partial(_sum, mean=False),
}
