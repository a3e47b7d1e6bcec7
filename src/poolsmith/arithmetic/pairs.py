"""Unevaluated sums of two float64s, which carry about twice the digits (Dekker's method)."""

from dataclasses import dataclass
from fractions import Fraction

from poolsmith.ir.expr import Expr, const
from poolsmith.ir.types import F64


@dataclass(frozen=True)
class Pair:
    high: Expr
    low: Expr

    @staticmethod
    def of(number: Fraction) -> "Pair":
        high = float(number)
        return Pair(const(high, F64), const(float(number - Fraction(high)), F64))

    def plus(self, other: "Pair") -> "Pair":
        leading = exact_sum(self.high, other.high)
        return Pair(leading.high, leading.low + (self.low + other.low))

    def times(self, other: "Pair") -> "Pair":
        leading = exact_product(self.high, other.high)
        return Pair(leading.high, leading.low + (self.high * other.low + self.low * other.high))

    def scaled(self, factor: Expr) -> "Pair":
        leading = exact_product(self.high, factor)
        return Pair(leading.high, leading.low + self.low * factor)


def exact_sum(a: Expr, b: Expr) -> Pair:
    total = a + b
    from_b = total - a
    return Pair(total, (a - (total - from_b)) + (b - from_b))


def exact_product(a: Expr, b: Expr) -> Pair:
    """For factors below 2**995."""
    product, (a1, a2), (b1, b2) = a * b, _halves(a), _halves(b)
    return Pair(product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2)


def _halves(x: Expr) -> tuple[Expr, Expr]:
    stretched = x * (2.0**27 + 1)
    upper = stretched - (stretched - x)
    return upper, x - upper
