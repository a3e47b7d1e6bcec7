"""x**p in float64, for x that is not negative. Spelled out, as a compiler would call a library."""

import math
from functools import reduce

from poolsmith.ir.expr import Expr, const, maximum, minimum, select, square_root
from poolsmith.ir.types import F64, I64

_MANTISSA_BITS, _BIAS = 52, 1023
#: Adding this to a small float leaves the nearest integer in its low bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS


def power(x: Expr, p: float) -> Expr:
    if p == 0.5:
        return square_root(x)
    if p.is_integer() and 1 <= p <= 64:
        half = power(x, float(p // 2)) if p > 1 else x
        return half if p == 1 else half * half * x if p % 2 else half * half
    return select((x > 0) & (x < math.inf), _exp2(_log2(x) * p), x)


def _polynomial(x: Expr, coefficients: list[float]) -> Expr:
    *lower, top = coefficients
    return reduce(lambda value, c: value * x + c, reversed(lower), const(top, F64))


def _log2(x: Expr) -> Expr:
    subnormal = x < 2.0**-1022
    bits = select(subnormal, x * 2.0**64, x).bitcast(I64)
    # The mantissa is taken in [sqrt(1/2), sqrt(2)), where the series is short.
    exponent = bits - 0x3FE6A09E667F3BCD >> _MANTISSA_BITS
    mantissa = (bits - (exponent << _MANTISSA_BITS)).bitcast(F64)
    s = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(s * s, [2 / math.log(2) / (2 * n + 1) for n in range(11)])
    whole = (exponent + const(_ROUNDER, F64).bitcast(I64)).bitcast(F64) - _ROUNDER
    return s * series + select(subnormal, whole - 64, whole)


def _exp2(y: Expr) -> Expr:
    bounded = minimum(maximum(y, -1100), 1100)
    shifted = bounded + _ROUNDER
    whole = shifted.bitcast(I64) - const(_ROUNDER, F64).bitcast(I64)
    taylor = [math.log(2) ** n / math.factorial(n) for n in range(14)]
    result = _polynomial(bounded - (shifted - _ROUNDER), taylor)
    # In two steps, as the result may be subnormal or infinite.
    for part in (whole >> 1, whole - (whole >> 1)):
        result *= (part + _BIAS << _MANTISSA_BITS).bitcast(F64)
    return result
