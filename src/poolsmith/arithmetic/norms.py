"""The p-norm of a window. Powers are summed in float64, in a way that cannot overflow."""

import math

from poolsmith.arithmetic.convert import decode, encode
from poolsmith.arithmetic.powers import power
from poolsmith.arithmetic.quantized import centred, requantize
from poolsmith.arithmetic.reducer import Numerics, Reducer, State, elementwise
from poolsmith.ir import floats
from poolsmith.ir.expr import Expr, const, maximum, select
from poolsmith.ir.types import F64
from poolsmith.target import Target

#: The powers of two that float64 spans either side of one, less room for a window's taps.
_SAFE_EXPONENT = 960
#: Below this, x**p is so near one that it keeps too few of the digits of x.
_LEAST_PLAIN_P = 0.05
_FLOAT_EXPONENTS = {"float16": 24, "bfloat16": 133, "float32": 149, "float64": 1074}


def _snapped(value: Expr) -> Expr:
    """A root that misses a whole or half number by its own error must not be rounded past it."""
    nearest = value + 2.0**51 - 2.0**51
    close = (nearest - value) * (nearest - value) <= value * value * 2.0**-92
    return select(close & (value < 2.0**40), nearest, value)


def norm(numerics: Numerics, target: Target) -> Reducer:
    source, p, quantized = numerics.source, numerics.method.p, numerics.method.quant

    def magnitude(stored: Expr) -> Expr:
        value = centred(stored, numerics) if quantized else decode(stored, source, target)
        return floats.magnitude(value.cast(F64))

    def result(value: Expr) -> Expr:
        if not numerics.result.format.is_float:
            value = _snapped(value)
        if quantized:
            return requantize(value, 1, numerics, target)
        return encode(value, numerics.result, target)

    zero = const(0, F64)
    if p == math.inf:
        return Reducer(
            (zero,),
            lambda stored: (magnitude(stored),),
            elementwise("max"),
            lambda state, _: result(state[0]),
            idempotent=True,
        )
    exponents = _FLOAT_EXPONENTS.get(source.name, source.storage.bits + 1)
    if p >= _LEAST_PLAIN_P and (p <= 1 or p * exponents <= _SAFE_EXPONENT):
        return Reducer(
            (zero,),
            lambda stored: (power(magnitude(stored), p),),
            elementwise("add"),
            lambda state, _: result(power(state[0], 1 / p)),
            exact=False,
        )

    # The state is the greatest magnitude, and the sum of powers of ratios to it.
    def combine(a: State, b: State) -> State:
        first_is_greater = a[0] > b[0]
        lesser, greater = (
            [select(first_is_greater, x, y) for x, y in zip(*pair, strict=True)]
            for pair in ((b, a), (a, b))
        )
        ratio = select(a[0].eq(b[0]), 1, lesser[0] / greater[0])
        return maximum(a[0], b[0]), greater[1] + lesser[1] * power(ratio, p)

    def lift(stored: Expr) -> State:
        return magnitude(stored), const(1, F64.times(stored.type.lanes))

    return Reducer(
        (zero, zero),
        lift,
        combine,
        lambda state, _: result(select(state[0].eq(0), 0, state[0] * power(state[1], 1 / p))),
        exact=False,
    )
