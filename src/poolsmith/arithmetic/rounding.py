"""The rounding modes, for exact quotients and for floats."""

import math
from typing import Literal, get_args

from poolsmith.arithmetic.integers import Integer
from poolsmith.ir import floats
from poolsmith.ir.expr import Expr, const, select
from poolsmith.ir.types import BOOL, I32, Type

Rounding = Literal["half_even", "half_away", "half_up", "floor", "trunc"]
ROUNDINGS: tuple[Rounding, ...] = get_args(Rounding)
#: Fixed-point types have two more.
AnyRounding = Rounding | Literal["half_down", "half_trunc"]
_IN_FLOATS = {"half_even": floats.nearest, "floor": floats.floor, "trunc": floats.trunc}


def rounding_bias(mode: AnyRounding, divisor: Expr, negative: Expr, floor_is_odd: Expr) -> Expr:
    """What to add to a numerator so that floor division rounds as `mode` does."""
    match mode:
        case "half_even":
            return (divisor - 1 >> 1) + (floor_is_odd & (~divisor & 1))
        case "half_away":
            return select(negative, divisor - 1 >> 1, divisor >> 1)
        case "half_up":
            return divisor >> 1
        case "half_down":
            return divisor - 1 >> 1
        case "half_trunc":
            return select(negative, divisor >> 1, divisor - 1 >> 1)
        case "floor":
            return divisor * 0
        case "trunc":
            return select(negative, divisor - 1, 0)


def round_quotient(total: Integer, divisor: Expr, most: int, mode: Rounding) -> Integer:
    """total / divisor, rounded once, for a divisor in [1, most]."""
    divisor = divisor.cast(total.limb_type)
    negative = total.limbs[-1] < 0 if total.low < 0 else const(False, BOOL)
    bias = rounding_bias(mode, divisor, negative, total.floor_divide(divisor).limbs[0])
    return total.plus(bias, most - 1).floor_divide(divisor)


def _bounded(value: Expr, to: Type) -> tuple[Expr, float]:
    """A float within an integer type's range, with NaN as zero; and the greatest such float."""
    spare_bits = max(0, to.highest.bit_length() - floats.digits(value.type))
    highest = math.ldexp(to.highest >> spare_bits, spare_bits)
    number = select(value.eq(value), value, 0)
    above = select(number < to.lowest, to.lowest, number)
    return select(above > highest, highest, above), highest


def round_float(value: Expr, to: Type, mode: AnyRounding) -> Expr:
    """The integer for a float, saturated; NaN gives zero."""
    bounded, highest = _bounded(value, to)
    work = I32 if to.bits < 32 else to
    if mode in _IN_FLOATS:
        return select(value > highest, to.highest, _IN_FLOATS[mode](bounded).cast(work)).cast(to)
    truncated = bounded.cast(work)
    fraction = bounded - truncated.cast(value.type)

    # Any other mode needs only the floor and where the rest lies: at 0, below, at or above a half.
    below = fraction < 0
    floor = truncated - below.cast(work)
    half = select(below, const(-0.5, value.type), 0.5)
    quarters = sum(test.cast(work) for test in (fraction.ne(0), fraction >= half, fraction > half))
    carry = quarters + rounding_bias(mode, const(4, work), value < 0, floor) >> 2
    return select(value > highest, to.highest, floor + carry).cast(to)
