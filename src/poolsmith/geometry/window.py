"""The windows along one axis: where they start, which taps hold data, and what they divide by."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poolsmith.ir.expr import Expr, Number, maximum, minimum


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
    #: What the pads hold: nothing, or data as the mode of `numpy.pad` with this name makes it.
    fill: str = "ignore"
    #: Cells at either end that lie in a pad of the expression being pooled, for some of its arrays.
    margins: tuple[int, int] = (0, 0)

    @staticmethod
    def unpooled(size: int) -> "Window":
        return Window(size, size)

    @property
    def pools(self) -> bool:
        return self != Window.unpooled(self.size)

    @property
    def is_regular(self) -> bool:
        """Whether windows start `stride` apart."""
        return True

    @property
    def filled(self) -> bool:
        return self.fill != "ignore"

    @property
    def is_plain(self) -> bool:
        """Whether every cell of `data` lies where its number and a stride say."""
        return not self.filled and not any(self.margins)

    @property
    def plain(self) -> range:
        """The cells that do."""
        return range(self.margins[0], self.size - self.margins[1])

    @property
    def data(self) -> range:
        """The cells that hold data: those of the input, and of pads that are filled."""
        return range(-self.before, self.size + self.after) if self.filled else range(self.size)

    @property
    def greatest_number(self) -> int:
        """A bound on every number in the formulas here."""
        return self.reach(self.count) + 4 * self.size + 2 * self.before + self.after + self.dilation

    @property
    def period(self) -> int:
        """That of pads which wrap or mirror."""
        return {"wrap": self.size, "symmetric": 2 * self.size}.get(self.fill, 2 * self.size - 2)

    def source(self, cell: Number) -> Number:
        """The input cell that a cell of `data` repeats. For a constant pad, it is the nearest."""
        if not self.filled:
            return cell
        if self.fill in ("edge", "constant") or self.size == 1:
            return maximum(minimum(cell, self.size - 1), 0)
        period = self.period
        ahead = cell + ceil_div(self.before, period) * period
        turn = ahead - ahead // period * period
        return (
            turn
            if self.fill == "wrap"
            else minimum(turn, period - (self.fill == "symmetric") - turn)
        )

    def straight_runs(self, cells: range) -> Iterator[tuple[range, int]]:
        """Cuts cells of a pad into runs whose `source` moves evenly, each with its step."""
        sources, start = self.source(np.arange(cells.start, cells.stop)), 0
        while start < len(cells):
            steps = np.diff(sources[start:])
            step = int(steps[0]) if steps.size else 0
            stop = start + 1 + int(np.append(steps != step, True).argmax())
            yield cells[start:stop], step
            start = stop

    def is_real(self, cell: Number) -> Any:
        """Whether a cell of `data` lies outside the constant pads."""
        return (cell >= 0) & (cell < self.size) if self.fill == "constant" else True

    def tap_source(self, output: Number, tap: Number) -> tuple[Number, Any]:
        """The input cell that a tap reads, and whether it reads one."""
        (first, stop), cell = self.taps(output), self.position(output) + tap * self.dilation
        return self.source(cell), (tap >= first) & (tap < stop) & self.is_real(cell)

    def cellwise(self) -> "Window":
        """A window of one tap on each cell of `data`."""
        pads = -self.data.start, self.data.stop - self.size
        return Window(self.size, len(self.data), 1, 1, 1, *pads, self.fill, self.margins)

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
        return self._taps_before(output, self.data.start), self._taps_before(output, self.data.stop)

    def divisor(self, output: Number, include_pad: bool) -> Number:
        """This axis's factor in the divisor of an average."""
        if include_pad:
            return self._taps_before(output, self.size + self.after)
        first, stop = self.taps(output)
        return stop - first

    def inside(self, first: int, count: int) -> range:
        """The cells of `data` between the first tap and the last of neighbouring windows."""
        start = self.position(first)
        return range(max(start, self.data.start), min(start + self.reach(count), self.data.stop))

    def cells(self, first: int, count: int) -> list[int]:
        """The cells of `data` that neighbouring windows read, in order."""
        outputs = range(first, first + count)
        return sorted({self.position(j, u) for j in outputs for u in range(*self.taps(j))})

    @property
    def interior(self) -> range:
        """The outputs whose every tap is a `plain` cell."""
        start = min(ceil_div(self.plain.start + self.before, self.stride), self.count)
        stop = (self.plain.stop + self.before - self.extent) // self.stride + 1
        return range(start, max(start, min(stop, self.count)))

    def divisors(self, include_pad: bool) -> NDArray[np.int64]:
        return self.divisor(np.arange(self.count), include_pad)

    @property
    def clipped(self) -> bool:
        return len(self.interior) < self.count

    @property
    def always_has_data(self) -> bool:
        """Whether no window that is undilated lies wholly outside the input."""
        return self.size > 0 and len(self.touching(range(self.size))) == self.count

    @property
    def overlaps(self) -> bool:
        return self.count > 1 and self.extent > self.stride and self.kernel > 1

    @property
    def most_taps(self) -> int:
        """A bound on the taps of one window that hold data."""
        return min(self.kernel, ceil_div(len(self.data), self.dilation))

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
            fill=self.fill if self.clipped else "ignore",
            margins=self.margins if self.clipped else (0, 0),
        )

    def cropped(self, outputs: range) -> "tuple[int, Window] | None":
        """Some of these windows alone, over the cells from a first one on, if that can be."""
        first = self.position(outputs.start)
        if len(outputs) == self.count:
            return 0, self
        if not self.pools:
            return first, Window.unpooled(len(outputs))
        cells = self.inside(outputs.start, len(outputs))
        if self.filled or not self.is_regular or not cells:
            return None
        return cells.start, replace(
            self, size=len(cells), count=len(outputs), before=cells.start - first
        )

    def holders(self, cell: Number) -> tuple[Number, Number]:
        """The first regular window that spans a cell, and the one after the last."""
        reached = cell + self.before
        last = reached // self.stride
        first = (
            last
            if self.extent == self.stride
            else ceil_div(maximum(reached - (self.extent - 1), 0), self.stride)
        )
        return first, minimum(last + 1, self.count)

    def holder(self, cell: Expr, tap: int) -> tuple[Expr, Expr]:
        """The regular window that has a cell as that tap, and whether there is one."""
        distance = cell - self.position(0, tap)
        output = distance // self.stride
        return output, (distance >= 0) & (output < self.count) & distance.eq(output * self.stride)

    @property
    def most_holders(self) -> int:
        return min(ceil_div(self.extent, self.stride), self.count)

    def touching(self, cells: range) -> range:
        """The regular windows that span some of these cells, of which there must be one."""
        return range(self.holders(cells[0])[0], self.holders(cells[-1])[1])

    def over_pairs(self) -> "Window":
        """These undilated windows, none of which splits a pair of cells, with a cell for each."""
        size, kernel, stride = self.size // 2, self.kernel // 2, self.stride // 2
        return Window(size, self.count, kernel, stride, 1, self.before // 2, self.after // 2)

    def absorbing(self, inner: int) -> "Window":
        """These undilated windows, with each cell standing for `inner` neighbouring ones."""
        size, kernel, stride = self.size * inner, self.kernel * inner, self.stride * inner
        return Window(size, self.count, kernel, stride, 1, self.before * inner, self.after * inner)
