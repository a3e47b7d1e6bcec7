"""A pooling in canonical form: layouts are only strides."""

import math
from dataclasses import dataclass, replace

from poolsmith.arithmetic.convert import Encoding
from poolsmith.arithmetic.formats import Format
from poolsmith.arithmetic.reducer import Method, Numerics
from poolsmith.geometry.window import Window
from poolsmith.ir.types import I32, I64, U8, U16, U32, U64, Type


@dataclass(frozen=True)
class Axis:
    """Strides count elements."""

    window: Window
    in_stride: int
    out_stride: int
    #: If positions are tracked, what a step along this axis adds to one. Weights fall in the order
    #: of the array's own axes, and an axis that has one is never merged away.
    weight: int = 0


@dataclass(frozen=True)
class Problem:
    """Axes run from the outermost in memory. The first is the batch: it is never pooled, and a
    kernel learns its length at run time."""

    method: Method
    source: Format
    byte_swapped: bool
    result: Encoding
    axes: tuple[Axis, ...]
    include_pad: bool = False
    divisor: int | None = None
    #: The stored bits of a constant pad.
    pad_bits: int = 0
    position: Type = I32
    #: For one piece of a larger pooling: where it starts in the input and in the result, and the
    #: position of its first output.
    in_start: int = 0
    out_start: int = 0
    origin: int = 0

    @property
    def batch(self) -> int:
        return self.axes[0].window.count

    def with_batch(self, batch: int) -> "Problem":
        first = replace(self.axes[0], window=Window.unpooled(batch))
        return replace(self, axes=(first, *self.axes[1:]))

    @property
    def index_type(self) -> Type:
        taps = math.prod(axis.window.kernel for axis in self.axes)
        if self.method.indices == "window":
            return tap_number_type(taps)
        return self.position if self.method.indices == "narrow" else I64

    @property
    def numerics(self) -> Numerics:
        windows = [axis.window for axis in self.axes]
        taps = max(1, math.prod(window.most_taps for window in windows))
        counted = math.prod(window.kernel for window in windows) if self.include_pad else taps
        return Numerics(
            self.method,
            self.source,
            self.result,
            most_taps=taps,
            most_divisor=self.divisor or counted,
            fixed_divisor=self.divisor is not None,
            plain_divisor=self.divisor is None and not self.include_pad,
            is_global=all(a.window.is_global for a in self.axes if a.window.pools or a.weight),
            position=self.position,
        )


def tap_number_type(taps: int) -> Type:
    """The narrowest that holds every tap's number, and its own maximum as a sentinel."""
    return next(type for type in (U8, U16, U32, U64) if taps <= type.highest)
