"""float16 and bfloat16, held as 16 bits. Spelled out, as compilers would call a library."""

from poolsmith.arithmetic.formats import Format
from poolsmith.ir.expr import Expr, const, minimum, select
from poolsmith.ir.types import F16, F32, F64, I16, U16, U32
from poolsmith.target import Target

_MAGNITUDE = 0x7FFFFFFF
_INFINITY = 0x7F800000
#: The difference between the exponent biases of float32 and float16, in float32's exponent field.
_REBIAS = (127 - 15) << 23
#: The float32 bits of float16's least normal number, 2**-14.
_LEAST_NORMAL = _REBIAS + (1 << 23)


def widen(bits: Expr, format: Format, target: Target) -> Expr:
    """The float32 that equals a half."""
    if format.name == "bfloat16":
        return (bits.cast(U32) << 16).bitcast(F32)
    if target.converts_half:
        return bits.bitcast(F16).cast(F32)
    wide = bits.cast(U32)
    magnitude = wide & 0x7FFF
    normal = (magnitude << 13) + select(magnitude >= 0x7C00, const(2 * _REBIAS, U32), _REBIAS)
    # A subnormal counts steps of 2**-24, which is also the spacing of float32 just above 0.5.
    subnormal = ((magnitude | 0x3F000000).bitcast(F32) - 0.5).bitcast(U32)
    return (select(magnitude < 0x400, subnormal, normal) | (wide & 0x8000) << 16).bitcast(F32)


def narrow(value: Expr, format: Format, target: Target) -> Expr:
    """The half nearest to a float32 or float64, with ties to even."""
    if value.type.element == F64:
        value = _to_odd_float32(value)
    bits = value.bitcast(U32)
    magnitude = bits & _MAGNITUDE
    if format.name == "bfloat16":
        return select(value.ne(value), bits >> 16 | 0x40, _drop_bits(bits, 16)).cast(U16)
    if target.converts_half:
        return value.cast(F16).bitcast(U16)
    normal = minimum(_drop_bits(magnitude - _REBIAS, 13), 0x7C00)
    subnormal = (magnitude.bitcast(F32) + 0.5).bitcast(U32) & 0x7FF
    finite = select(magnitude < _LEAST_NORMAL, subnormal, normal)
    return (select(magnitude > _INFINITY, 0x7E00, finite) | bits >> 16 & 0x8000).cast(U16)


def _drop_bits(bits: Expr, count: int) -> Expr:
    """Shift right, rounding to nearest with ties to even."""
    return (bits + (bits >> count & 1) + ((1 << count - 1) - 1)) >> count


def _to_odd_float32(value: Expr) -> Expr:
    """Truncate and set the last bit if anything was lost, so that a second rounding is right."""
    nearest = value.cast(F32)
    back = nearest.cast(F64)
    above, below = back > value, back < value
    too_large = select(value > 0, above, below)
    return (nearest.bitcast(U32) - too_large.cast(U32) | (above | below).cast(U32)).bitcast(F32)


def infinity_bits(format: Format) -> int:
    return 0x7FFF & -(1 << (format.mantissa or 0))


def to_rank(bits: Expr, nan_shift: int) -> Expr:
    """An int16 that sorts as the half does. `nan_shift` wraps one end's NaNs round to the other."""
    return _flip_negatives(bits.bitcast(I16)) + nan_shift


def from_rank(rank: Expr, nan_shift: int) -> Expr:
    return _flip_negatives(rank - nan_shift).bitcast(U16)


def _flip_negatives(bits: Expr) -> Expr:
    return bits ^ (bits >> 15 & 0x7FFF)
