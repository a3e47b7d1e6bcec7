"""Powers, exponentials and logarithms. Spelled out, as a compiler would call a library.

Logarithms of float32 are taken in float64, and those of float64 in pairs, so that results are
within a unit in the last place, and powers are exact where they can be.
"""

import math
from decimal import Decimal
from fractions import Fraction

from poolsmith.arithmetic.pairs import Pair, exact_product, exact_sum
from poolsmith.ir import floats
from poolsmith.ir.expr import Expr, const, multiply_add, select, square_root
from poolsmith.ir.types import F64, I32, Type

_LN2 = Fraction(Decimal(2).ln())
#: Terms of the two series that suffice for a float32, and for a float64.
_LOG_TERMS, _EXP_TERMS = {32: 7, 64: 11}, {32: 9, 64: 14}
_BIASES = {32: 127, 64: 1023}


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
    bounded = _within(y, 2.0**70).cast(F64)
    if x.type.bits == 32:
        usual = _exp2(_log2(size, 32) * bounded, 32).cast(x.type)
    else:
        product = _log_as_pair(size).scaled(bounded)
        usual = _exp_of_sum(product.high, product.low)
    limit = select((size > 1) ^ (y > 0), const(0, x.type.element), math.inf)
    result = select((size > 0) & (size < math.inf), usual, limit)
    whole = floats.nearest(y).eq(y)
    odd = whole & floats.nearest(y * 0.5).ne(y * 0.5)
    result = select(odd, floats.with_sign_of(result, x), result)
    undefined = x.ne(x) | y.ne(y) | (x < 0) & (x > -math.inf) & ~whole
    return select(y.eq(0) | x.eq(1), 1, select(undefined, math.nan, result))


def exponential(x: Expr) -> Expr:
    return _exp_of_sum(x, None)


def logarithm(x: Expr) -> Expr:
    narrow = x.type.bits == 32
    usual = (_log2(x, 32) * float(_LN2)).cast(x.type) if narrow else _log_as_pair(x).high
    edge = select(x.eq(0), -math.inf, select(x > 0, x, math.nan))
    return select((x > 0) & (x < math.inf), usual, edge)


def _polynomial(x: Expr, coefficients: list[float]) -> Expr:
    """By Estrin's scheme, whose chain of dependent steps is short. The first term is added last."""
    first, *terms = (const(c, x.type.element) for c in coefficients)
    stride = x
    while len(terms) > 1:
        odd = terms[len(terms) & ~1 :]
        terms = [*map(multiply_add, terms[1::2], [stride] * len(terms), terms[::2]), *odd]
        stride = stride * stride
    return multiply_add(terms[0], x, first)


def _rounder(type: Type) -> float:
    """Adding this to a small float leaves the nearest integer in its low bits."""
    return 1.5 * 2.0 ** (floats.digits(type) - 1)


def _ln2_in_parts(type: Type) -> tuple[float, float]:
    """The first is short enough that its product with an exponent is exact."""
    high = Fraction(math.floor(_LN2 * 2 ** (type.bits // 2)), 2 ** (type.bits // 2))
    return float(high), float(_LN2 - high)


def _within(x: Expr, most: float) -> Expr:
    """NaN stays, and each bound takes one instruction."""
    above = select(x < -most, -most, x)
    return select(above > most, most, above)


def _reduced(x: Expr) -> tuple[Expr, Expr]:
    """As float64s, the exponent and a mantissa in [sqrt(1/2), sqrt(2)), where series are short."""
    fraction_bits, subnormal = floats.digits(x.type) - 1, x < 2.0 ** (1 - _BIASES[x.type.bits])
    bits = floats.bits_of(select(subnormal, x * 2.0**64, x))
    exponent = bits - floats.bits_of(const(math.sqrt(0.5), x.type.element)) >> fraction_bits
    mantissa = (bits - (exponent << fraction_bits)).bitcast(x.type)
    return select(subnormal, exponent - 64, exponent).cast(I32).cast(F64), mantissa.cast(F64)


def _log2(x: Expr, bits: int) -> Expr:
    whole, mantissa = _reduced(x)
    s = (mantissa - 1) / (mantissa + 1)
    terms = [2 / math.log(2) / (2 * n + 1) for n in range(_LOG_TERMS[bits])]
    return multiply_add(s, _polynomial(s * s, terms), whole)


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
    total = total.plus(Pair(*(whole * part for part in _ln2_in_parts(F64))))
    return exact_sum(total.high, total.low)


def _exp2(y: Expr, bits: int) -> Expr:
    """Of a float64, to the precision and over the range of a float with so many bits."""
    bounded = _within(y, _BIASES[bits] + 80)
    shifted = bounded + _rounder(F64)
    taylor = [math.log(2) ** n / math.factorial(n) for n in range(_EXP_TERMS[bits])]
    return _scaled(_polynomial(bounded - (shifted - _rounder(F64)), taylor), shifted, bits == 64)


def _exp_of_sum(x: Expr, low: Expr | None) -> Expr:
    bounded = _within(x, (_BIASES[x.type.bits] + 80) * math.log(2))
    shifted = bounded * float(1 / _LN2) + _rounder(x.type)
    whole, (ln2, ln2_rest) = shifted - _rounder(x.type), _ln2_in_parts(x.type)
    r, missed = bounded - whole * ln2, whole * -ln2_rest
    if low is not None:
        missed += select(bounded.eq(x), low, 0)
    t, linear = r + missed, r + 1
    taylor = [1 / math.factorial(n) for n in range(2, _EXP_TERMS[x.type.bits] + 1)]
    rest = multiply_add(t * t, _polynomial(t, taylor), r - (linear - 1) + missed)
    return _scaled(linear + rest, shifted, extreme=True)


def _scaled(value: Expr, shifted: Expr, extreme: bool) -> Expr:
    """Times two to the power of the integer in the low bits of `shifted`."""
    type = value.type
    whole = floats.bits_of(shifted) - floats.bits_of(const(_rounder(type), type.element))
    # A result that may be subnormal or infinite takes two steps.
    for part in (whole >> 1, whole - (whole >> 1)) if extreme else (whole,):
        value *= (part + _BIASES[type.bits] << floats.digits(type) - 1).bitcast(type)
    return value
