"""From stored elements to values, and from values to the result's format."""

from dataclasses import dataclass

from poolsmith.arithmetic import halves
from poolsmith.arithmetic.formats import Format
from poolsmith.arithmetic.integers import Integer
from poolsmith.arithmetic.rounding import Rounding, round_float
from poolsmith.ir.expr import Expr, const, maximum, minimum
from poolsmith.ir.types import Type
from poolsmith.target import Target


@dataclass(frozen=True)
class Encoding:
    """How results are written. The bounds of `clamp` are values that `format` holds exactly."""

    format: Format
    rounding: Rounding = "half_even"
    clamp: tuple[float | None, float | None] = (None, None)


def decode(stored: Expr, format: Format, target: Target) -> Expr:
    if format.is_half:
        return halves.widen(stored, format, target)
    # NumPy reads any non-zero byte as True.
    return minimum(stored, 1) if format.name == "bool" else stored


def from_bits(bits: int, format: Format) -> Expr:
    """A constant, as it is stored."""
    storage = format.storage
    return (
        const(bits, Type("uint", storage.bits)).bitcast(storage)
        if storage.is_float
        else const(bits, storage)
    )


def swap_bytes(stored: Expr) -> Expr:
    return stored.bitcast(Type("uint", stored.type.bits)).byteswap().bitcast(stored.type)


def encode(value: Expr | Integer, encoding: Encoding, target: Target) -> Expr:
    """Round, saturate and clamp a float or an exact integer."""
    format = encoding.format
    if isinstance(value, Integer):
        if not format.is_float:
            return _clamp(value.saturate(format.storage), encoding)
        exact = len(value.limbs) == 1 and not format.is_half and value.limb_type.bits == 64
        # By way of float64, a 64-bit integer would be rounded twice.
        value = value.limbs[0].cast(format.storage) if exact else value.to_float(format.value_type)
    if not format.is_float:
        return _clamp(round_float(value, format.storage, encoding.rounding), encoding)
    if format.is_half:
        # Rounding is monotonic, so clamping before it gives what clamping after it would.
        return halves.narrow(_clamp(value, encoding), format, target)
    return _clamp(value.cast(format.storage), encoding)


def _clamp(value: Expr, encoding: Encoding) -> Expr:
    low, high = encoding.clamp
    if low is not None:
        value = maximum(value, low)
    return value if high is None else minimum(value, high)
