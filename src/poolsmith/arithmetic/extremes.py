"""Max and min, with or without the position of the winner."""

import math
from collections.abc import Callable
from dataclasses import replace

from poolsmith.arithmetic import halves
from poolsmith.arithmetic.convert import Encoding, decode, encode
from poolsmith.arithmetic.integers import Integer
from poolsmith.arithmetic.quantized import requantize_code
from poolsmith.arithmetic.reducer import Combine, Numerics, Reducer, Shortcut, State, elementwise
from poolsmith.ir.expr import Expr, const, ordered, select
from poolsmith.ir.types import I16
from poolsmith.target import Target


def extreme(numerics: Numerics, target: Target) -> Reducer:
    source, op = numerics.source, numerics.method.op
    sign = 1 if op == "max" else -1
    worst = -sign * math.inf if source.is_float else source.bounds[op == "min"]

    def beats(a: Expr, b: Expr) -> Expr:
        return a > b if op == "max" else a < b

    def from_value(value: Expr) -> Expr:
        if numerics.method.quant != numerics.method.out_quant:
            return requantize_code(value, numerics, target)
        number = value if source.is_float else Integer((value,), *source.bounds)
        return encode(number, numerics.result, target)

    if numerics.method.indices:
        return _located(numerics, target, const(worst, source.value_type), beats, from_value)
    if source.is_half:
        # Compared as ranks: twice the lanes of float32, no conversion, and NaN always wins.
        shift = -sign * (0x7FFF - halves.infinity_bits(source))
        unchanged = numerics.result == Encoding(source, numerics.result.rounding)

        def finish(state: State, _: Expr) -> Expr:
            stored = halves.from_rank(state[0], shift)
            return stored if unchanged else from_value(decode(stored, source, target))

        return Reducer(
            (const(I16.lowest if op == "max" else I16.highest, I16),),
            lambda stored: (halves.to_rank(stored, shift),),
            elementwise(op),
            finish,
            idempotent=True,
        )
    reducer = Reducer(
        (const(worst, source.storage),),
        lambda stored: (stored,),
        elementwise(op),
        lambda state, _: from_value(decode(state[0], source, target)),
        idempotent=True,
    )
    if not source.is_float or target.max_keeps_nan:
        return reducer
    bare = Shortcut(lambda a, b: (bare_extreme(op, a[0], b[0]),), _neither_nan)
    return replace(reducer, shortcut=bare)


def bare_extreme(op: str, a: Expr, b: Expr) -> Expr:
    """One instruction, for floats that are not NaN."""
    return select(a > b if op == "max" else a < b, a, b)


def _neither_nan(a: State, b: State) -> Expr:
    return ordered(a[0], b[0])


def _located(
    numerics: Numerics,
    target: Target,
    worst: Expr,
    beats: Callable[[Expr, Expr], Expr],
    from_value: Callable[[Expr], Expr],
) -> Reducer:
    """The state is (value, position). The first of equals wins, and the last of NaNs."""
    source = numerics.source

    def wins_among_numbers(a: State, b: State) -> Expr:
        return beats(a[0], b[0]) | a[0].eq(b[0]) & (a[1] < b[1])

    def wins(a: State, b: State) -> Expr:
        return wins_among_numbers(a, b) | a[0].ne(a[0]) & (b[0].eq(b[0]) | (a[1] > b[1]))

    def choosing(test: Callable[[State, State], Expr]) -> Combine:
        return lambda a, b: tuple(select(test(a, b), x, y) for x, y in zip(a, b, strict=True))

    first_of_equals = choosing(lambda a, b: ~beats(b[0], a[0]))
    shortcut = Shortcut(choosing(wins_among_numbers), _neither_nan, first_of_equals)
    return Reducer(
        (worst, const(numerics.position.highest, numerics.position)),
        lambda stored, position: (decode(stored, source, target), position),
        choosing(wins if source.is_float else wins_among_numbers),
        lambda state, _: from_value(state[0]),
        idempotent=True,
        shortcut=shortcut if source.is_float else None,
    )
