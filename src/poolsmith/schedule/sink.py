"""Where a tile's states go: finished into the result, or as they are into scratch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.geometry.window import Window
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const
from poolsmith.ir.types import BOOL, I32, I64, Type
from poolsmith.problem.problem import Problem
from poolsmith.schedule.fused import Fused
from poolsmith.schedule.indices import index_of
from poolsmith.schedule.lanes import Cells
from poolsmith.schedule.nest import Tile, offset_of

#: Vectors of outputs. Coordinates count from the tile's corner, and lanes mirror memory.
Outputs = Sequence[tuple[Cells, State]]


class Sink(Protocol):
    def write(self, b: Builder, tile: Tile, outputs: Outputs) -> None: ...


def store_cells(
    b: Builder, buffer: Buffer, base: Expr, strides: Sequence[int], cells: Cells, value: Expr
) -> None:
    mask = None if cells.live.all() else tuple(cells.live.tolist())
    b.store(buffer, base + int(cells.offsets(strides)[0]), value.spread(len(cells.live)), mask)


@dataclass(frozen=True)
class Scratch:
    buffers: tuple[Buffer, ...]
    origin: Expr
    strides: tuple[int, ...]

    def write(self, b: Builder, tile: Tile, outputs: Outputs) -> None:
        base = self.origin + offset_of(tile, self.strides)
        for cells, state in outputs:
            for buffer, part in zip(self.buffers, state, strict=True):
                store_cells(b, buffer, base, self.strides, cells, part)


@dataclass(frozen=True)
class Result:
    buffer: Buffer
    problem: Problem
    reducer: Reducer
    #: Laid out as the result is.
    indices: Buffer | None = None
    #: Its epilogue gets the index in place of the value, if there is one.
    fused: Fused | None = None

    def anchors(self, tile: Tile, cells: Cells) -> State:
        return self.fused.anchors(tile, cells) if self.fused else ()

    def write(self, b: Builder, tile: Tile, outputs: Outputs) -> None:
        windows = [axis.window for axis in self.problem.axes]
        counted = self.reducer.divides and self.problem.divisor is None
        unknown = [
            i for i, span in enumerate(tile) if counted and windows[i].clipped and span.like is None
        ]
        if not unknown or not all(windows[i].interior for i in unknown):
            self.finish(b, tile, outputs)
            return
        # Most tiles lie in the interior, where the divisor is a constant.
        inside, settled = const(True, BOOL), list(tile)
        for i in unknown:
            span, interior = tile[i], windows[i].interior
            inside &= (span.start >= interior.start) & (span.start <= interior.stop - span.size)
            settled[i] = span._replace(like=interior.start)
        for _, state in outputs:
            for part in state:
                b.let(part)
        with b.when(inside):
            self.finish(b, tuple(settled), outputs)
        with b.otherwise():
            self.finish(b, tile, outputs)

    def finish(self, b: Builder, tile: Tile, outputs: Outputs) -> None:
        """As `write`, with no branch for the interior."""
        strides = [axis.out_stride for axis in self.problem.axes]
        base, problem = offset_of(tile, strides), self.problem
        for cells, state in outputs:
            value = index = self.reducer.finish(state, self._divisor(tile, cells))
            if problem.method.indices:
                index = index_of(problem, state[1], _output_numbers(tile, cells, problem.position))
            if self.fused:
                value = self.fused.epilogue(tile, cells, index)
            start = base + self.fused.result_start if self.fused else base
            store_cells(b, self.buffer, start, strides, cells, value)
            if self.indices:
                store_cells(b, self.indices, base, strides, cells, index)

    def _divisor(self, tile: Tile, cells: Cells) -> Expr:
        problem = self.problem
        if not self.reducer.divides or problem.divisor is not None:
            return const(problem.divisor or 1)
        type = _counting_type([axis.window for axis in problem.axes])
        divisor = const(1, type)
        numbers = _output_numbers(tile, cells, type)
        for axis, span, steps, output in zip(
            problem.axes, tile, cells.coordinates.T, numbers, strict=True
        ):
            window = axis.window
            if not window.clipped:
                divisor *= window.kernel
            elif span.like is not None:
                divisor *= const(
                    window.divisor(span.like + steps, problem.include_pad).tolist(), type
                )
            else:
                divisor *= window.divisor(output, problem.include_pad)
        return divisor


def _output_numbers(tile: Tile, cells: Cells, type: Type) -> list[Expr]:
    """Along each axis, the number of each lane's window."""
    return [
        span.start.cast(type) + const(steps[: 1 if span.size == 1 else None].tolist(), type)
        for span, steps in zip(tile, cells.coordinates.T, strict=True)
    ]


def _counting_type(windows: Sequence[Window]) -> Type:
    """Divisors are worked out lane by lane, so in 32 bits wherever positions allow it."""
    pooled = [window for window in windows if window.pools]
    most = max(
        [math.prod(window.kernel for window in pooled), *(w.greatest_number for w in pooled)]
    )
    return I32 if most <= I32.highest else I64
