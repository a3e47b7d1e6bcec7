"""Signs, whole numbers and roots of float32 and float64."""

import math

from poolsmith.ir.expr import Expr, select
from poolsmith.ir.types import F32, F64, I32, I64, Type


def bits_of(x: Expr) -> Expr:
    return x.bitcast(Type("int", x.type.bits))


def digits(type: Type) -> int:
    """The bits of a significand."""
    return 24 if type.bits == 32 else 53


def greatest(type: Type) -> float:
    """The greatest finite number."""
    return math.ldexp(1 - 2.0 ** -digits(type), 128 if type.bits == 32 else 1024)


def is_finite(x: Expr) -> Expr:
    return magnitude(x) < math.inf


def magnitude(x: Expr) -> Expr:
    bits = bits_of(x)
    return (bits & bits.type.highest).bitcast(x.type)


def negative(x: Expr) -> Expr:
    bits = bits_of(x)
    return (bits ^ bits.type.lowest).bitcast(x.type)


def with_sign_of(x: Expr, sign: Expr) -> Expr:
    bits = bits_of(sign)
    return (bits_of(magnitude(x)) | bits & bits.type.lowest).bitcast(x.type)


def nearest(x: Expr) -> Expr:
    """The nearest whole number, with ties to even."""
    return Expr("roundeven", x.type, (x,))


def floor(x: Expr) -> Expr:
    return Expr("floor", x.type, (x,))


def trunc(x: Expr) -> Expr:
    return Expr("trunc", x.type, (x,))


def of_integer(value: Expr, to: Type, bound: int) -> Expr:
    # Every vector unit converts int32; few convert anything else.
    return (value.cast(I32) if bound <= I32.highest else value).cast(to)


def quotient(a: Expr, b: Expr, bound: int) -> Expr:
    """A `small_quotient`, for a machine that divides vectors of floats but not of integers."""
    # A quotient short of an integer is short by more than the float can lose in rounding.
    real = F32 if bound < 1 << 24 else F64
    exact = of_integer(a, real, bound) / b.cast(real)
    return exact.cast(I32 if bound <= I32.highest else I64).cast(a.type)


def _square_root(x: Expr) -> Expr:
    """Correctly rounded: Newton's method comes within a unit, and exact integers settle that."""
    is_tiny = x < 2.0**-1000
    bits = bits_of(select(is_tiny, x * 2.0**200, x))
    exponent, significand = (bits >> 52) - 1023, bits & (1 << 52) - 1 | 1 << 52
    significand <<= exponent & 1
    reduced = significand.cast(F64) * 2.0**-52
    root = reduced * 0.34 + 0.69
    for _ in range(4):
        root = (root + reduced / root) * 0.5
    code = (root * 2.0**52).cast(I64)
    # Both terms wrap, but their difference is small.
    rest = (significand << 52) - code * code
    code += (rest > code).cast(I64) - (rest <= 0 - code).cast(I64)
    half = (exponent >> 1) - is_tiny.cast(I64) * 100
    exact = (code + (half + 1022 << 52)).bitcast(F64)
    return select((x > 0) & (x < math.inf), exact, select(x < 0, math.nan, x))


def spelled_out(op: str, x: Expr) -> Expr:
    """ "roundeven", "floor", "trunc" or "sqrt", with no instruction and no library for it."""
    if op == "sqrt":
        return _square_root(x.cast(F64)).cast(x.type)
    size, whole = magnitude(x), 2.0 ** (digits(x.type) - 1)
    near = select(size < whole, with_sign_of(size + whole - whole, x), x)
    if op == "trunc":
        return with_sign_of(spelled_out("floor", size), x)
    return select(near > x, near - 1, near) if op == "floor" else near
