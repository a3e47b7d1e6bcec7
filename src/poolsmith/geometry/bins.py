"""Adaptive bins: windows whose bounds follow from the sizes of input and output alone."""

import math
from dataclasses import dataclass

from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.expr import Number


@dataclass(frozen=True)
class Bins(Window):
    """Bin j is [floor(j*size/count), ceil((j+1)*size/count)), of at most `kernel` cells.

    No two are taken to be alike, so none is interior, and `stride` is only a rough guide.
    """

    def position(self, output: Number, tap: int = 0) -> Number:
        return output * self.size // self.count + tap

    def taps(self, output: Number) -> tuple[Number, Number]:
        return output * 0, ceil_div((output + 1) * self.size, self.count) - self.position(output)

    def divisor(self, output: Number, include_pad: bool) -> Number:
        return self.taps(output)[1]

    def reach(self, count: int) -> int:
        return min(self.size, ceil_div((count - 1) * self.size, self.count) + self.kernel)

    @property
    def interior(self) -> range:
        return range(0)

    @property
    def overlaps(self) -> bool:
        return False

    @property
    def is_regular(self) -> bool:
        return False

    @property
    def greatest_number(self) -> int:
        return (self.count + 1) * (self.size + 1)

    def normalised(self) -> Window:
        return self


def adaptive(size: int, count: int) -> Window:
    """Their transpose, from cells to the bins that hold them, is `adaptive(count, size)`."""
    if size % count == 0:
        return Window(size, count, size // count, size // count)
    longest = ceil_div(size + count - math.gcd(size, count), count)
    return Bins(size, count, longest, max(1, size // count))
