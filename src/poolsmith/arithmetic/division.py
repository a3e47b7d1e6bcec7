"""Floored quotients and their remainders, as `numpy.divmod` gives them."""

import math

from poolsmith.arithmetic.integers import divide
from poolsmith.ir import floats
from poolsmith.ir.expr import Expr, const, maximum, minimum, select
from poolsmith.ir.types import F64, I64, Type

_FRACTION_BITS = 52
#: Two to the power of a number with this many bits can be had by a shift.
_SHIFTED_BITS = 5


def of_integers(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Dividing by zero gives two zeros."""
    unsigned, signed = Type("uint", a.type.bits), a.type.kind == "int"
    top, bottom = ((maximum(x, 0 - x) if signed else x).bitcast(unsigned) for x in (a, b))
    quotient = divide(top, maximum(bottom, 1), unsigned.highest).bitcast(a.type)
    if signed:
        quotient = select((a ^ b) < 0, 0 - quotient, quotient)
        quotient -= (((a ^ b) < 0) & a.ne(quotient * b)).cast(a.type)
    return select(b.eq(0), 0, quotient), select(b.eq(0), 0, a - quotient * b)


def of_floats(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    zero = const(0, a.type.element)
    rest = floats.with_sign_of(_exact_remainder(floats.magnitude(a), floats.magnitude(b)), a)
    crosses = rest.ne(0) & ((b < 0) ^ (rest < 0))
    about = (a - rest) / b - select(crosses, 1, zero)
    whole = floats.floor(about)
    whole = select(about - whole > 0.5, whole + 1, whole)
    quotient = select(b.eq(0), a / b, select(about.eq(0), floats.with_sign_of(zero, a / b), whole))
    return quotient, floats.with_sign_of(select(crosses, rest + b, rest), b)


def _exact_remainder(a: Expr, b: Expr) -> Expr:
    """With significands m and n, it is m * 2**gap modulo n; repeated squaring finds that power."""
    (m, high), (n, low) = _taken_apart(a), _taken_apart(b)
    n, gap = maximum(n, 1), maximum(high - low, 0)
    inverse = const(1, F64) / n.cast(F64)

    def times(x: Expr, y: Expr) -> Expr:
        # The products wrap, but their difference is only a few times n.
        rough = x * y - (x.cast(F64) * y.cast(F64) * inverse).cast(I64) * n
        return rough - (rough.cast(F64) * inverse).cast(I64) * n

    def reduced(x: Expr) -> Expr:
        return times(x, const(1))

    squarings = (11 if a.type.bits == 64 else 9) - _SHIFTED_BITS
    power = reduced(const(1) << minimum(gap >> squarings, (1 << _SHIFTED_BITS) - 1))
    for bit in reversed(range(squarings)):
        power = times(power, power << (gap >> bit & 1))
    rest = times(reduced(m), power)
    rest = select(rest < 0, rest + 2 * n, rest)
    rest = select(rest >= n, rest - n, rest)
    scaled = rest.cast(F64) * 2.0**-_FRACTION_BITS * (low << _FRACTION_BITS).bitcast(F64)
    return select((b > 0) & (a < math.inf), select(a < b, a, scaled.cast(a.type)), math.nan)


def _taken_apart(x: Expr) -> tuple[Expr, Expr]:
    """The significand and the biased exponent, as those of a float64."""
    bits = x.cast(F64).bitcast(I64)
    exponent = maximum(bits >> _FRACTION_BITS, 1)
    return bits - (exponent - 1 << _FRACTION_BITS), exponent
