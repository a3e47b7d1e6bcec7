"""A pooling in canonical form: layouts are only strides."""

import math
from dataclasses import dataclass, replace

from poolsmith.arithmetic.convert import Encoding
from poolsmith.arithmetic.formats import Format
from poolsmith.arithmetic.reducers import Numerics
from poolsmith.geometry.window import Window


@dataclass(frozen=True)
class Axis:
    """Strides count elements."""

    window: Window
    in_stride: int
    out_stride: int


@dataclass(frozen=True)
class Problem:
    """Axes run from the outermost in memory. The first is the batch: it is never pooled, and a
    kernel learns its length at run time."""

    op: str
    source: Format
    byte_swapped: bool
    result: Encoding
    axes: tuple[Axis, ...]
    include_pad: bool = False
    divisor: int | None = None

    @property
    def batch(self) -> int:
        return self.axes[0].window.count

    def with_batch(self, batch: int) -> "Problem":
        first = replace(self.axes[0], window=Window.unpooled(batch))
        return replace(self, axes=(first, *self.axes[1:]))

    @property
    def numerics(self) -> Numerics:
        windows = [axis.window for axis in self.axes]
        taps = max(1, math.prod(window.most_taps for window in windows))
        counted = math.prod(window.kernel for window in windows) if self.include_pad else taps
        true_mean = self.divisor is None or self.divisor >= taps
        return Numerics(self.source, self.result, taps, self.divisor or counted, true_mean)
