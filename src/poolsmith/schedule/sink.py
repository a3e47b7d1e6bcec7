"""Where a tile's states go: finished into the result, or as they are into scratch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from poolsmith.arithmetic.reducers import Reducer, State
from poolsmith.geometry.window import Window
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const
from poolsmith.ir.types import BOOL, I32, I64, Type
from poolsmith.problem.problem import Problem
from poolsmith.schedule.lanes import Cells, Ints
from poolsmith.schedule.nest import Tile, offset_of

#: Vectors of outputs. Coordinates count from the tile's corner, and lanes mirror memory.
Outputs = Sequence[tuple[Cells, State]]


class Sink(Protocol):
    def write(self, b: Builder, tile: Tile, outputs: Outputs) -> None: ...


def _store(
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
                _store(b, buffer, base, self.strides, cells, part)


@dataclass(frozen=True)
class Result:
    buffer: Buffer
    problem: Problem
    reducer: Reducer

    def write(self, b: Builder, tile: Tile, outputs: Outputs) -> None:
        windows = [axis.window for axis in self.problem.axes]
        counted = self.reducer.divides and self.problem.divisor is None
        unknown = [
            i for i, span in enumerate(tile) if counted and windows[i].clipped and span.like is None
        ]
        if not unknown or not all(windows[i].interior for i in unknown):
            self._finish(b, tile, outputs)
            return
        # Most tiles lie in the interior, where the divisor is a constant.
        inside, settled = const(True, BOOL), list(tile)
        for i in unknown:
            span, interior = tile[i], windows[i].interior
            inside &= (span.start >= interior.start) & (span.start + span.size <= interior.stop)
            settled[i] = span._replace(like=interior.start)
        for _, state in outputs:
            for part in state:
                b.let(part)
        with b.when(inside):
            self._finish(b, tuple(settled), outputs)
        with b.otherwise():
            self._finish(b, tile, outputs)

    def _finish(self, b: Builder, tile: Tile, outputs: Outputs) -> None:
        strides = [axis.out_stride for axis in self.problem.axes]
        base = offset_of(tile, strides)
        for cells, state in outputs:
            value = self.reducer.finish(state, self._divisor(tile, cells))
            _store(b, self.buffer, base, strides, cells, value)

    def _divisor(self, tile: Tile, cells: Cells) -> Expr:
        problem = self.problem
        if not self.reducer.divides or problem.divisor is not None:
            return const(problem.divisor or 1)
        type = _counting_type([axis.window for axis in problem.axes])
        divisor = const(1, type)
        for axis, span, steps in zip(problem.axes, tile, cells.coordinates.T, strict=True):
            window = axis.window
            if not window.clipped:
                divisor *= window.kernel
            elif span.like is not None:
                divisor *= self._known_factors(window, span.like + steps, type)
            else:
                steps = steps[:1] if span.size == 1 else steps
                output = span.start.cast(type) + const(steps.tolist(), type)
                divisor *= window.divisor(output, problem.include_pad)
        return divisor

    def _known_factors(self, window: Window, outputs: Ints, type: Type) -> Expr:
        include_pad = self.problem.include_pad
        factors = {j: window.divisor(j, include_pad) for j in set(outputs.tolist())}
        return const([factors[j] for j in outputs.tolist()], type)


def _counting_type(windows: Sequence[Window]) -> Type:
    """Divisors are worked out lane by lane, so in 32 bits wherever positions allow it."""
    pooled = [window for window in windows if window.pools]
    spans = [w.reach(w.count) + w.size + w.before + w.after + w.dilation for w in pooled]
    most = max([math.prod(window.kernel for window in pooled), *spans])
    return I32 if most <= I32.highest else I64
