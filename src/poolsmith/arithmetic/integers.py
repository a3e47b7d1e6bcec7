"""Exact integers of any size: sums that never wrap, floor division and saturation."""

from __future__ import annotations

from dataclasses import dataclass, replace

from poolsmith.geometry.window import ceil_div
from poolsmith.ir import floats
from poolsmith.ir.expr import Expr, const, maximum, minimum, multiply_high, select, small_quotient
from poolsmith.ir.types import F32, F64, I16, I32, I64, U16, U32, U64, Type


@dataclass(frozen=True)
class Integer:
    """A number known to lie in [low, high], as limbs of `width` bits, least significant first.

    Nearly always there is one limb. When 64 bits cannot hold the number there are several, each an
    int64 with enough spare bits that a whole window adds up limb by limb with no carries.
    """

    limbs: tuple[Expr, ...]
    low: int
    high: int
    width: int = 64

    @property
    def limb_type(self) -> Type:
        return self.limbs[0].type.element

    def carried(self) -> Integer:
        """The same number, with every limb but the top one in [0, 2**width)."""
        limbs = list(self.limbs)
        for i in range(len(limbs) - 1):
            limbs[i + 1] += limbs[i] >> self.width
            limbs[i] &= (1 << self.width) - 1
        return replace(self, limbs=tuple(limbs))

    def plus(self, amount: Expr, most: int) -> Integer:
        """Add an amount in [0, most]."""
        limbs = (self.limbs[0] + amount, *self.limbs[1:])
        return replace(self, limbs=limbs, high=self.high + most).carried()

    def shifted(self, amount: int) -> Integer:
        limbs = (self.limbs[0] + amount, *self.limbs[1:])
        return Integer(limbs, self.low + amount, self.high + amount, self.width).carried()

    def floor_divide(self, divisor: Expr) -> Integer:
        """Long division of a carried number by a positive divisor of the limbs' type."""
        *lower, top = self.limbs
        bound = I64.highest if lower else max(self.high, -self.low)
        if self.low < 0 and not _is_power_of_two(divisor):
            # Complementing maps floor division of negatives onto that of their mirror images.
            sign = top >> top.type.bits - 1
            quotients = [divide(top ^ sign, divisor, bound) ^ sign]
        else:
            quotients = [divide(top, divisor, bound)]
        for limb in reversed(lower):
            top = (top - quotients[0] * divisor) << self.width | limb
            quotients.insert(0, divide(top, divisor, bound))
        return replace(self, limbs=tuple(quotients))

    def saturate(self, to: Type) -> Expr:
        """The nearest value of an integer type to a carried number."""
        if len(self.limbs) > 1:
            wide = U64 if to == U64 else I64
            value = self._saturate_limbs(wide)
            return Integer((value,), wide.lowest, wide.highest).saturate(to)
        value = self.limbs[0]
        if self.low < to.lowest:
            value = maximum(value, to.lowest)
        if self.high > to.highest:
            value = minimum(value, to.highest)
        return value.cast(to)

    def _saturate_limbs(self, to: Type) -> Expr:
        value = top = self.limbs[-1]
        for limb in reversed(self.limbs[:-1]):
            value = value << self.width | limb
        shift = self.width * (len(self.limbs) - 1)
        value = select(top > to.highest >> shift, to.highest, value.cast(to))
        return select(top < to.lowest >> shift, to.lowest, value)

    def to_float(self, at_least: Type) -> Expr:
        """A carried number as a float32 if that is asked for and exact, or else as a float64."""
        *lower, top = self.limbs
        bound = max(self.high, -self.low)
        value = floats.of_integer(top, F32 if at_least == F32 and bound <= 1 << 24 else F64, bound)
        for limb in reversed(lower):
            value = value * float(1 << self.width) + limb.cast(F64)
        return value


@dataclass(frozen=True)
class Accumulator:
    """Holds any sum in [low, high], with room to add and divide by a divisor."""

    low: int
    high: int
    limb_type: Type
    limb_count: int = 1
    width: int = 64

    @staticmethod
    def sized_for(bounds: tuple[int, int], terms: int, divisor: int, shift: int = 0) -> Accumulator:
        """There is also room to add `shift` at the end."""
        low, high = bounds[0] * terms, bounds[1] * terms
        for type in (I16, I32, I64) if min(low, shift) < 0 else (U16, U32, U64):
            if (
                type.lowest <= low + min(shift, 0)
                and high + divisor + max(shift, 0) <= type.highest
            ):
                return Accumulator(low, high, type)
        width = min(32, 62 - max(terms, divisor).bit_length())
        bits = (bounds[1] - bounds[0]).bit_length()
        return Accumulator(low, high, I64, max(2, ceil_div(bits, width)), width)

    def split(self, value: Expr) -> tuple[Expr, ...]:
        if self.limb_count == 1:
            return (value.cast(self.limb_type),)
        value = value.cast(Type(value.type.kind, 64))
        *lower, top = ((value >> i * self.width).cast(I64) for i in range(self.limb_count))
        return (*(limb & (1 << self.width) - 1 for limb in lower), top)

    def total(self, limbs: tuple[Expr, ...]) -> Integer:
        return Integer(limbs, self.low, self.high, self.width).carried()


def _is_power_of_two(divisor: Expr) -> bool:
    """A shift by which is floor division, whatever the sign."""
    return len(divisor.values) == 1 and divisor.values[0].bit_count() == 1


def divide(value: Expr, divisor: Expr, bound: int) -> Expr:
    """value // divisor for a value in [0, bound], by the cheapest exact route."""
    type, known = value.type, divisor.values
    unsigned = Type("uint", type.bits)
    if _is_power_of_two(divisor):
        return value >> int(known[0]).bit_length() - 1
    if known and type.bits == 16:
        # The high half of a product by ceil(2**16 / n) is exact while the excess stays below one.
        factors = [ceil_div(1 << 16, n) for n in known]
        if all(n > 1 and (-(1 << 16) % n) * bound < 1 << 16 for n in known):
            return multiply_high(value.cast(U16), const(factors, U16)).cast(type)
    if bound < 1 << 53 and not (known and type.bits <= 32):
        return small_quotient(value, divisor.cast(type), bound)
    return (value.cast(unsigned) // divisor.cast(unsigned)).cast(type)
