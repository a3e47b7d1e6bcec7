"""The windows along one axis: where they start, which taps hold data, and what they divide by."""

from dataclasses import dataclass, replace

from poolsmith.ir.expr import Number, maximum, minimum


def ceil_div(a: Number, b: int) -> Number:
    return (a + (b - 1)) // b


@dataclass(frozen=True)
class Window:
    """`count` windows over `size` cells. Window j has taps j*stride - before + u*dilation."""

    size: int
    count: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @staticmethod
    def unpooled(size: int) -> "Window":
        return Window(size, size)

    @property
    def pools(self) -> bool:
        return self != Window.unpooled(self.size)

    @property
    def extent(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def reach(self, count: int) -> int:
        """Cells from the first tap to the last of `count` neighbouring windows."""
        return (count - 1) * self.stride + self.extent

    def position(self, output: Number, tap: int = 0) -> Number:
        return output * self.stride + (tap * self.dilation - self.before)

    def _taps_before(self, output: Number, cell: int) -> Number:
        distance = maximum(cell - self.position(output), 0)
        return minimum(ceil_div(distance, self.dilation), self.kernel)

    def taps(self, output: Number) -> tuple[Number, Number]:
        """The first tap that holds data, and the one after the last."""
        return self._taps_before(output, 0), self._taps_before(output, self.size)

    def divisor(self, output: Number, include_pad: bool) -> Number:
        """This axis's factor in the divisor of an average."""
        if include_pad:
            return self._taps_before(output, self.size + self.after)
        first, stop = self.taps(output)
        return stop - first

    def inside(self, first: int, count: int) -> range:
        """The input cells between the first tap and the last of neighbouring windows."""
        start = self.position(first)
        return range(max(start, 0), max(min(start + self.reach(count), self.size), 0))

    def cells(self, first: int, count: int) -> list[int]:
        """The input cells that neighbouring windows read, in order."""
        outputs = range(first, first + count)
        return sorted({self.position(j, u) for j in outputs for u in range(*self.taps(j))})

    @property
    def interior(self) -> range:
        """The outputs whose every tap holds data."""
        start = min(ceil_div(self.before, self.stride), self.count)
        stop = (self.size + self.before - self.extent) // self.stride + 1
        return range(start, max(start, min(stop, self.count)))

    @property
    def clipped(self) -> bool:
        return len(self.interior) < self.count

    @property
    def overlaps(self) -> bool:
        return self.count > 1 and self.extent > self.stride and self.kernel > 1

    @property
    def most_taps(self) -> int:
        """A bound on the taps of one window that hold data."""
        return min(self.kernel, ceil_div(self.size, self.dilation))

    @property
    def is_global(self) -> bool:
        return self == Window(self.size, 1, self.size, self.size)

    def normalised(self) -> "Window":
        """The same taps and divisors, with what cannot matter set to one value."""
        overhang = max(0, self.position(self.count - 1, self.kernel - 1) + 1 - self.size)
        return replace(
            self,
            stride=self.stride if self.count > 1 else self.extent,
            dilation=self.dilation if self.kernel > 1 else 1,
            after=min(self.after, overhang),
        )

    def absorbing(self, inner: int) -> "Window":
        """These undilated windows, with each cell standing for `inner` neighbouring ones."""
        size, kernel, stride = self.size * inner, self.kernel * inner, self.stride * inner
        return Window(size, self.count, kernel, stride, 1, self.before * inner, self.after * inner)
