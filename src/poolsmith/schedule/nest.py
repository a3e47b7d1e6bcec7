"""The loops that carry a tile over a region of outputs, shared by every strategy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from poolsmith.geometry.blocks import Run, runs
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, const, maximum, minimum, select


class Span(NamedTuple):
    """Neighbouring outputs along one axis."""

    start: Expr
    size: int
    #: The start of a span that is clipped as this one is, if that is known at compile time.
    like: int | None


Tile: TypeAlias = tuple[Span, ...]


def offset_of(tile: Tile, strides: Sequence[int]) -> Expr:
    return sum((span.start * stride for span, stride in zip(tile, strides, strict=True)), const(0))


def _block_count(size: Expr | int, side: int, skew: Expr) -> Expr:
    return ceil_div(skew + size, side)


def _block_start(block: Expr, size: Expr, side: int, skew: Expr) -> Expr:
    """Where a block starts on a grid shifted back by `skew`.

    The first block and the last move inward to be whole, so one body serves them all.
    """
    start = block * side
    if skew.values != (0,):
        return minimum(maximum(start - skew, 0), size - side)
    fits = side == 1 or (size.values and size.values[0] % side == 0)
    return start if fits else minimum(start, size - side)


@dataclass(frozen=True)
class Share:
    """The part of a problem that one call does. Items number the tiles of the first `depth` axes
    in row-major order, and the first axis has `batch` outputs."""

    batch: Expr
    depth: int
    begin: Expr
    end: Expr


@dataclass(frozen=True)
class Nest:
    region: Tile
    #: The tile's size along each axis.
    sides: Sequence[int]
    #: Windows along the axes whose tiles must know how they are clipped; None for the others.
    specialised: Sequence[Window | None]
    #: Shifts the grid along the innermost axis, so that loads do not straddle cache lines.
    skew: Expr

    def steps(self, axis: int) -> int:
        return ceil_div(self.region[axis].size, self.sides[axis])

    def walk(self, b: Builder, body: Callable[[Tile], None], share: Share | None = None) -> None:
        self._walk(b, body, share, ())

    def _walk(
        self, b: Builder, body: Callable[[Tile], None], share: Share | None, tile: Tile
    ) -> None:
        axis = len(tile)
        if axis == len(self.region):
            body(tile)
            return
        region, side, window = self.region[axis], self.sides[axis], self.specialised[axis]
        is_batch = share is not None and axis == 0
        size = share.batch if share and is_batch else const(region.size)
        if share and axis >= share.depth:
            share = None
        items = math.prod(map(self.steps, range(axis + 1, share.depth))) if share else 0

        skew = self.skew if axis == len(self.region) - 1 else const(0)
        fixed = not is_batch and skew.values == (0,)

        for run, like in self._runs(axis):
            first = const(run.blocks.start)
            stop = const(run.blocks.stop) if fixed else _block_count(size, side, skew)
            if share and (is_batch or self.steps(axis) > 1):
                first = maximum(first, maximum(share.begin, 0) // items)
                limit = ceil_div(share.end, items)
                if skew.values != (0,):
                    # The block that skewing adds belongs to the last item.
                    limit = select(limit < _block_count(size, side, const(0)), limit, stop)
                stop = minimum(stop, limit)
            with b.loop(first, stop) as block:
                if fixed and len(run.blocks) == 1:
                    block = const(run.blocks.start)
                step = block * side if window else _block_start(block, size, side, skew)
                span = Span(b.let(region.start + step), run.size, like)
                inner = share and Share(
                    share.batch, share.depth, share.begin - block * items, share.end - block * items
                )
                self._walk(b, body, inner, (*tile, span))

    def _runs(self, axis: int) -> list[tuple[Run, int | None]]:
        region, side, window = self.region[axis], self.sides[axis], self.specialised[axis]
        if window is None or region.like is None:
            whole = side == region.size
            return [(Run(range(self.steps(axis)), side), region.like if whole else None)]
        outputs = range(region.like, region.like + region.size)
        return [(run, outputs[run.blocks.start * side]) for run in runs(window, outputs, side)]
