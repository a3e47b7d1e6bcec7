"""From the position that a reducer tracked to the index that the caller asked for."""

import math
from collections.abc import Sequence

from poolsmith.ir.expr import Expr, const, select
from poolsmith.ir.types import I64, U32, U64
from poolsmith.problem.positions import are_flat_indices
from poolsmith.problem.problem import Problem


def first_position(problem: Problem) -> int:
    """The position of the input's first cell."""
    if are_flat_indices([axis.window for axis in problem.axes], problem.method.indices):
        return 0
    return sum(axis.window.before * axis.weight for axis in problem.axes)


def index_of(problem: Problem, position: Expr, outputs: Sequence[Expr]) -> Expr:
    """`outputs` gives the window's number along each axis."""
    named = position.ne(problem.position.highest)
    index, kind = position, problem.method.indices
    weighted = [pair for pair in zip(problem.axes, outputs, strict=True) if pair[0].weight]
    cells = 1
    if not are_flat_indices([axis.window for axis in problem.axes], kind):
        index, rest = const(0, problem.position), position
        for axis, output in sorted(weighted, key=lambda pair: -pair[0].weight):
            window, bits = axis.window, axis.weight.bit_length() - 1
            cell, rest = (rest >> bits) - window.before, rest & axis.weight - 1
            named &= window.is_real(cell)
            if kind == "window":
                # Lanes that name no cell hold nonsense, which must not make a signed division trap.
                unsigned = U32 if cell.type.bits == 32 else U64
                distance = (cell - window.position(output)).cast(unsigned)
                index = index * window.kernel + (distance // window.dilation).cast(cell.type)
            elif kind == "columns":
                index, cells = index + window.source(cell) * cells, cells * window.size
            else:
                index = index * window.size + window.source(cell)
    if kind in ("planar", "columns"):
        plane = math.prod(axis.window.size for axis, _ in weighted)
        index = index.cast(I64) + outputs[0].cast(I64) * plane
    return select(named, index, -1).cast(problem.index_type)
