"""Powers, exponentials and logarithms. Spelled out, as a compiler would call a library.

A float32 is worked on in float64, and a float64 in pairs, so results are within a unit in the last
place, and exact where they can be.
"""

import math
from decimal import Decimal
from fractions import Fraction
from functools import reduce

from poolsmith.arithmetic import floats
from poolsmith.arithmetic.pairs import Pair, exact_product, exact_sum
from poolsmith.ir.expr import Expr, const, maximum, minimum, select, square_root
from poolsmith.ir.types import F64, I64

_MANTISSA_BITS, _BIAS = 52, 1023
#: Adding this to a small float leaves the nearest integer in its low bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
_LN2 = Fraction(Decimal(2).ln())
#: The first part is short enough that its product with an exponent is exact.
_LN2_HIGH = math.floor(_LN2 * 2**32) / 2**32
_LN2_LOW = float(_LN2 - Fraction(_LN2_HIGH))
#: Terms of the two series that suffice for a float32, and for a float64.
_LOG_TERMS, _EXP_TERMS = {32: 7, 64: 11}, {32: 9, 64: 14}


def power(x: Expr, p: float) -> Expr:
    """For a float64 that is not negative. Its error grows with the logarithm of the result."""
    if p == 0.5:
        return square_root(x)
    if p.is_integer() and 1 <= p <= 64:
        half = power(x, float(p // 2)) if p > 1 else x
        return half if p == 1 else half * half * x if p % 2 else half * half
    return select((x > 0) & (x < math.inf), _exp2(_log2(x, 64) * p, 64), x)


def integer_power(x: Expr, exponent: Expr) -> Expr:
    """It wraps. The exponent may be of a narrower type; a negative one truncates toward zero."""
    result, square = const(1, x.type.element), x
    for bit in range(exponent.type.highest.bit_length()):
        result, square = (
            select((exponent & 1 << bit).ne(0), result * square, result),
            square * square,
        )
    if exponent.type.kind == "uint":
        return result
    return select((exponent < 0) & x.ne(1) & x.ne(-1), 0, result)


def float_power(x: Expr, y: Expr) -> Expr:
    """With the special cases of C's `pow`."""
    size = floats.magnitude(x)
    # Any greater exponent gives the same, and this one cannot overflow a product.
    bounded = minimum(maximum(y, -(2.0**70)), 2.0**70).cast(F64)
    if x.type.bits == 32:
        usual = _exp2(_log2(size, 32) * bounded, 32).cast(x.type)
    else:
        usual = _exp_of_pair(_log_as_pair(size).scaled(bounded))
    limit = select((size > 1) ^ (y > 0), const(0, x.type.element), math.inf)
    result = select((size > 0) & (size < math.inf), usual, limit)
    whole = floats.nearest(y).eq(y)
    odd = whole & floats.nearest(y * 0.5).ne(y * 0.5)
    result = select(odd, floats.with_sign_of(result, x), result)
    undefined = x.ne(x) | y.ne(y) | (x < 0) & (x > -math.inf) & ~whole
    return select(y.eq(0) | x.eq(1), 1, select(undefined, math.nan, result))


def exponential(x: Expr) -> Expr:
    if x.type.bits == 32:
        return _exp2(x.cast(F64) * float(1 / _LN2), 32).cast(x.type)
    return _exp_of_pair(Pair(x, const(0, F64)))


def logarithm(x: Expr) -> Expr:
    narrow = x.type.bits == 32
    usual = (_log2(x, 32) * float(_LN2)).cast(x.type) if narrow else _log_as_pair(x).high
    edge = select(x.eq(0), -math.inf, select(x > 0, x, math.nan))
    return select((x > 0) & (x < math.inf), usual, edge)


def _polynomial(x: Expr, coefficients: list[float]) -> Expr:
    *lower, top = coefficients
    return reduce(lambda value, c: value * x + c, reversed(lower), const(top, F64))


def _reduced(x: Expr) -> tuple[Expr, Expr]:
    """As float64s, the exponent and a mantissa in [sqrt(1/2), sqrt(2)), where series are short."""
    if x.type.bits == 64:
        subnormal = x < 2.0**-1022
        bits = select(subnormal, x * 2.0**64, x).bitcast(I64)
    else:
        bits = x.cast(F64).bitcast(I64)
    exponent = bits - 0x3FE6A09E667F3BCD >> _MANTISSA_BITS
    mantissa = (bits - (exponent << _MANTISSA_BITS)).bitcast(F64)
    whole = (exponent + const(_ROUNDER, F64).bitcast(I64)).bitcast(F64) - _ROUNDER
    return select(subnormal, whole - 64, whole) if x.type.bits == 64 else whole, mantissa


def _log2(x: Expr, bits: int) -> Expr:
    whole, mantissa = _reduced(x)
    s = (mantissa - 1) / (mantissa + 1)
    terms = [2 / math.log(2) / (2 * n + 1) for n in range(_LOG_TERMS[bits])]
    return s * _polynomial(s * s, terms) + whole


def _log_as_pair(x: Expr) -> Pair:
    """The natural logarithm of a mantissa m is 2s + 2s**3/3 + ..., with s = (m - 1) / (m + 1)."""
    whole, mantissa = _reduced(x)
    above, below = mantissa - 1, exact_sum(mantissa, const(1, F64))
    s = above / below.high
    back, square = below.scaled(s), exact_product(s, s)
    missed, z = (above - back.high - back.low) / below.high, square.high
    cubic = square.scaled(s).times(Pair.of(Fraction(2, 3)))
    rest = s * z * z * _polynomial(z, [2 / (2 * n + 1) for n in range(2, _LOG_TERMS[64] + 2)])
    total = Pair(s * 2, missed * 2 * (1 + z + z * z) + rest).plus(cubic)
    total = total.plus(Pair(whole * _LN2_HIGH, whole * _LN2_LOW))
    return exact_sum(total.high, total.low)


def _exp2(y: Expr, bits: int) -> Expr:
    most = 1100 if bits == 64 else 200
    bounded = minimum(maximum(y, -most), most)
    shifted = bounded + _ROUNDER
    taylor = [math.log(2) ** n / math.factorial(n) for n in range(_EXP_TERMS[bits])]
    return _scaled(_polynomial(bounded - (shifted - _ROUNDER), taylor), shifted, bits)


def _exp_of_pair(t: Pair) -> Expr:
    bounded = minimum(maximum(t.high, -760), 760)
    shifted = bounded * float(1 / _LN2) + _ROUNDER
    whole, low = shifted - _ROUNDER, select(bounded.eq(t.high), t.low, 0)
    r = exact_sum(bounded - whole * _LN2_HIGH, low - whole * _LN2_LOW)
    linear = exact_sum(const(1, F64), r.high)
    taylor = [1 / math.factorial(n) for n in range(2, _EXP_TERMS[64] + 1)]
    rest = r.high * r.high * _polynomial(r.high, taylor) + (linear.low + r.low * linear.high)
    return _scaled(linear.high + rest, shifted, 64)


def _scaled(value: Expr, shifted: Expr, bits: int) -> Expr:
    """Times two to the power of the integer in the low bits of `shifted`."""
    whole = shifted.bitcast(I64) - const(_ROUNDER, F64).bitcast(I64)
    # A float64 takes two steps, as the result may be subnormal or infinite.
    for part in (whole >> 1, whole - (whole >> 1)) if bits == 64 else (whole,):
        value *= (part + _BIAS << _MANTISSA_BITS).bitcast(F64)
    return value
