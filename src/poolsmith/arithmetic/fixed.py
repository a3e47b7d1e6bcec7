"""Fixed-point numbers. Each is held exactly, in an integer type that its range decides."""

from dataclasses import dataclass, replace

from poolsmith.arithmetic.integers import divide
from poolsmith.arithmetic.rounding import AnyRounding, round_float, rounding_bias
from poolsmith.errors import PoolValueError
from poolsmith.fixed import MOST_INTEGER, MOST_WIDTH, Fixed
from poolsmith.ir import floats
from poolsmith.ir.expr import Expr, const, maximum, minimum, select
from poolsmith.ir.types import BOOL, F64, I32, I64, Type
from poolsmith.target import Target

MODES: dict[str, AnyRounding] = {
    "AP_TRN": "floor",
    "AP_TRN_ZERO": "trunc",
    "AP_RND": "half_up",
    "AP_RND_ZERO": "half_trunc",
    "AP_RND_MIN_INF": "half_down",
    "AP_RND_INF": "half_away",
    "AP_RND_CONV": "half_even",
}
_MOST_BITS = 63


def integer_type(low: int, high: int, target: Target) -> Type:
    signed = low < 0 or not target.any_width
    bits = max(1, max(high, ~low, 0).bit_length() + signed)
    if bits > _MOST_BITS:
        raise PoolValueError(
            f"these fixed-point types need {bits} bits on the way, and at most {_MOST_BITS} are "
            "computed exactly; narrow the types, or bring their binary points closer"
        )
    if target.any_width:
        return Type("int" if signed else "uint", bits)
    return I32 if bits <= 32 else I64


@dataclass(frozen=True)
class Scaled:
    """The number `code / 2**fraction`, whose code lies in [low, high]."""

    code: Expr
    fraction: int
    low: int
    high: int
    target: Target

    @staticmethod
    def of(code: Expr, type: Fixed, target: Target) -> "Scaled":
        return Scaled(code, type.fraction, *type.codes, target)

    @staticmethod
    def from_float(value: Expr, type: Fixed, target: Target) -> "Scaled":
        """NaN gives zero, and infinity is like any number far out of range."""
        scaled = value * 2.0**type.fraction
        if type.fraction < 0:
            # What underflows must still round as a little more or less than zero.
            scaled = select(scaled.eq(0), value, scaled)
        if type.overflow == "AP_WRAP":
            turn = 2.0 ** (type.width + 1)
            scaled -= floats.trunc(scaled * (1 / turn)) * turn
        holder = I32 if type.width <= 29 else I64
        code = round_float(scaled, holder, MODES[type.rounding])
        # Near enough to stay within what is computed exactly, and far enough to overflow.
        far = 1 << type.width + 1
        code = (
            code
            if type.overflow == "AP_WRAP" or holder == I32
            else minimum(maximum(code, -far), far)
        )
        bounds = (I32.lowest, I32.highest) if holder == I32 else (-far, far)
        return Scaled(code, type.fraction, *bounds, target).limited(type)

    def to_float(self) -> Expr:
        return self.code.cast(F64) * 2.0**-self.fraction

    def holding(self, low: int, high: int) -> Expr:
        """The code, in a type that holds these numbers as well."""
        return self.code.cast(integer_type(min(low, self.low), max(high, self.high), self.target))

    def _made(self, code: Expr, low: int, high: int, fraction: int | None = None) -> "Scaled":
        code = code.cast(integer_type(low, high, self.target))
        return Scaled(code, self.fraction if fraction is None else fraction, low, high, self.target)

    def times(self, factor: int, fraction: int) -> "Scaled":
        """By `factor / 2**fraction`, which is not negative."""
        low, high = self.low * factor, self.high * factor
        code = self.holding(low, max(high, factor))
        product = code << factor.bit_length() - 1 if factor.bit_count() == 1 else code * factor
        return self._made(product, low, high, self.fraction + fraction)

    def plus(self, other: "Scaled") -> "Scaled":
        a, b = (x.rounded(max(self.fraction, other.fraction), "floor") for x in (self, other))
        low, high = a.low + b.low, a.high + b.high
        bounds = min(low, a.low, b.low), max(high, a.high, b.high)
        return a._made(a.holding(*bounds) + b.holding(*bounds), low, high)

    def over(self, divisor: Expr, most: int) -> "Scaled":
        """Toward zero and at the same resolution, by a divisor in [1, most]."""
        bound = max(self.high, -self.low)
        code = self.holding(0, max(bound, most))
        size, by = maximum(code, 0 - code) if self.low < 0 else code, divisor.cast(code.type)
        is_shift = len(by.values) == 1 and by.values[0].bit_count() == 1
        quotient = size // by if self.target.any_width and not is_shift else divide(size, by, bound)
        signed = select(code < 0, 0 - quotient, quotient) if self.low < 0 else quotient
        return self._made(signed, min(self.low, 0), max(self.high, 0))

    def rounded(self, fraction: int, mode: AnyRounding) -> "Scaled":
        dropped = self.fraction - fraction
        if dropped <= 0:
            return self.times(1 << -dropped, -dropped)
        # Dropping more bits than there are changes nothing further.
        dropped = min(dropped, max(self.high, -self.low).bit_length() + 2)
        most_bias = 0 if mode == "floor" else 1 << dropped
        code = self.holding(0, self.high + most_bias + (1 << dropped))
        negative = code < 0 if self.low < 0 else const(False, BOOL)
        bias = rounding_bias(
            mode, const(1 << dropped, code.type.element), negative, code >> dropped
        )
        high = self.high + max(most_bias - 1, 0) >> dropped
        return self._made(code + bias >> dropped, self.low >> dropped, high, fraction)

    def overflows(self, type: Fixed) -> Expr:
        """For a number that is rounded to the type already."""
        (low, high), outside = type.codes, const(False, BOOL)
        code = self.holding(low, high)
        if self.low < low:
            outside |= code < low
        return outside | (code > high) if self.high > high else outside

    def fits(self, type: Fixed) -> bool:
        return type.codes[0] <= self.low and self.high <= type.codes[1]

    def limited(self, type: Fixed) -> "Scaled":
        """For a number that is rounded to the type already."""
        if self.fits(type):
            return self
        low, high = type.codes
        code = self.holding(low, high)
        if type.overflow == "AP_SAT_ZERO":
            code = select(self.overflows(type), 0, code)
        elif type.overflow != "AP_WRAP":
            code = maximum(code, low) if self.low < low else code
            code = minimum(code, high) if self.high > high else code
        elif not self.target.any_width:
            spare = code.type.bits - type.width
            code = code << spare >> spare if type.signed else code & high
        return self._made(code, low, high)

    def converted(self, type: Fixed) -> "Scaled":
        """As by an assignment."""
        return self.rounded(type.fraction, MODES[type.rounding]).limited(type)

    def like(self, code: Expr) -> "Scaled":
        return replace(self, code=code)


def quantized(value: Expr, type: Fixed, target: Target) -> Expr:
    return Scaled.from_float(value, type, target).to_float()


def narrowest_type(low: int, high: int, fraction: int) -> Fixed | None:
    """For codes in [low, high], unless `Fixed` has no such type."""
    width = max(1, max(high, ~low, 0).bit_length() + (low < 0))
    width = max(width, fraction - MOST_INTEGER)
    fits = width <= MOST_WIDTH and width - fraction <= MOST_INTEGER
    return Fixed(width, width - fraction, low < 0) if fits else None
