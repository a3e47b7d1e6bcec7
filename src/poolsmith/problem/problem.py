"""A pooling in canonical form: layouts are only strides."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from poolsmith.arithmetic.convert import Encoding
from poolsmith.arithmetic.formats import Format
from poolsmith.arithmetic.reducer import Method, Numerics
from poolsmith.geometry.paths import Path
from poolsmith.geometry.window import Window
from poolsmith.ir.expr import Number
from poolsmith.ir.types import I32, Type
from poolsmith.problem.fusion import Fusion
from poolsmith.problem.positions import index_type


class Access(NamedTuple):
    """How an operand is read along an axis."""

    stride: int
    #: For cells in the window's margins, if it is padded.
    path: Path | None = None


@dataclass(frozen=True)
class Axis:
    """Strides count elements."""

    window: Window
    #: With a fusion, this only guides the order of the lanes.
    in_stride: int
    out_stride: int
    #: If positions are tracked, what a step along this axis adds to one. Weights fall in the order
    #: of the array's own axes, and an axis that has one is never merged away.
    weight: int = 0
    #: One for each of a fusion's operands of that name.
    at_taps: tuple[Access, ...] = ()
    at_outputs: tuple[int, ...] = ()

    @property
    def accesses(self) -> tuple[Access, ...]:
        """One for each stream of the input."""
        return self.at_taps or (Access(self.in_stride),)

    def locate(self, cell: Number) -> list[tuple[Number, Any]]:
        """For each stream, a cell's offset, and whether it is outside that one's constant pads."""
        cell, has_margins = self.window.source(cell), any(self.window.margins)
        ends = (
            a.path.follow(cell) if a.path and has_margins else (cell, True) for a in self.accesses
        )
        return [
            (at * a.stride, inside) for a, (at, inside) in zip(self.accesses, ends, strict=True)
        ]

    def stepping(self, window: Window, cells: int) -> "Axis":
        """With other windows, over one cell in every so many."""
        at_taps = tuple(Access(access.stride * cells) for access in self.at_taps)
        return replace(self, window=window, in_stride=self.in_stride * cells, at_taps=at_taps)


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
    fusion: Fusion | None = None
    #: Two neighbours along the innermost axis are read as one number of twice the width.
    in_pairs: bool = False

    @property
    def read_axes(self) -> tuple[Axis, ...]:
        """The axes over the numbers that are read."""
        if not self.in_pairs:
            return self.axes
        *outer, row = self.axes
        halved = (replace(axis, in_stride=axis.in_stride // 2) for axis in outer)
        return *halved, replace(row, window=row.window.over_pairs())

    @property
    def batch(self) -> int:
        return self.axes[0].window.count

    def with_batch(self, batch: int) -> "Problem":
        first = replace(self.axes[0], window=Window.unpooled(batch))
        return replace(self, axes=(first, *self.axes[1:]))

    def guarded(self) -> "Problem":
        return replace(self, method=replace(self.method, guarded=True))

    @property
    def sweeps(self) -> list[bool]:
        """Whether each stream moves along every axis, and so is as large as the input."""
        moving = [axis for axis in self.axes if axis.window.size > 1 and axis.in_stride]
        streams = range(len(self.axes[0].at_taps))
        return [all(axis.at_taps[i].stride for axis in moving) for i in streams]

    @property
    def index_type(self) -> Type:
        taps = math.prod(axis.window.kernel for axis in self.axes)
        return index_type(self.method.indices, taps, self.position)

    @property
    def numerics(self) -> Numerics:
        windows = [replace(axis.window, margins=(0, 0)) for axis in self.axes]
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
            is_global=all(
                w.is_global for w, a in zip(windows, self.axes, strict=True) if w.pools or a.weight
            ),
            position=self.position,
            in_pairs=self.in_pairs,
        )
