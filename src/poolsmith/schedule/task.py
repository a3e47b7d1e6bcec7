"""What a strategy is chosen for: axes, the size of a region, and the price of its arithmetic."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from poolsmith.arithmetic.reducer import Numerics, Reducer, State
from poolsmith.geometry.blocks import count_runs
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.expr import Expr, const
from poolsmith.problem.problem import Axis
from poolsmith.schedule.lanes import count_vectors, power_of_two
from poolsmith.target import Target

#: Skewing adds one block and leaves two unaligned, so it takes this many to pay.
_BLOCKS_TO_SKEW = 8


@dataclass(frozen=True)
class Weights:
    """The instructions that one vector of a stage's arithmetic takes."""

    lanes: int
    #: The bytes of an input and of an output, or zero for ones in scratch.
    in_bytes: int
    out_bytes: int
    #: The bytes of each part of a state.
    part_bytes: tuple[int, ...]
    lift: int
    combine: int
    #: Those of the reducer's shortcut, or else those of `combine`.
    quick_combine: int
    finish: int
    exact: bool
    ordered: bool
    divides: bool
    #: Positions are those of outputs, not of the cells that are read.
    routes: bool

    @staticmethod
    def of(reducer: Reducer, numerics: Numerics, target: Target) -> "Weights":
        stored, divisor, method = numerics.source.storage, numerics.most_divisor, numerics.method
        operands = [stored, *[numerics.position] * (2 if method.routes else bool(method.indices))]
        part_bytes = tuple(part.type.itemsize for part in reducer.identity)
        lanes = target.vector_bytes // max(*(type.itemsize for type in operands), *part_bytes)

        def symbols() -> tuple[Expr, ...]:
            return tuple(Expr("symbol", part.type.times(lanes)) for part in reducer.identity)

        result = reducer.finish(symbols(), const(divisor))
        combine = _instructions(reducer.combine(symbols(), symbols()), target)
        return Weights(
            lanes,
            stored.itemsize,
            result.type.itemsize,
            part_bytes,
            _instructions(
                reducer.lift(*(Expr("symbol", t.times(lanes)) for t in operands)), target
            ),
            combine,
            _quick_instructions(reducer, symbols(), symbols(), target) or combine,
            _instructions([result], target),
            reducer.exact,
            reducer.ordered,
            reducer.divides,
            method.routes,
        )


def _quick_instructions(reducer: Reducer, a: State, b: State, target: Target) -> int:
    # A comparison fuses with the selection that it makes.
    return _instructions(reducer.shortcut.combine(a, b), target) // 2 if reducer.shortcut else 0


def _instructions(roots: Iterable[Expr], target: Target) -> int:
    seen, pending, total = set(), list(roots), 0
    while pending:
        expr = pending.pop()
        if expr in seen or expr.op in ("symbol", "const"):
            continue
        seen.add(expr)
        pending += expr.args
        type = expr.type
        if expr.op == "div" and type.bits == 64 and not type.is_float:
            total += 8 * type.lanes  # No vector unit divides these.
        elif expr.op in ("min", "max") and type.is_float and not target.max_keeps_nan:
            total += 2 if target.masks else 3
        elif expr.op == "div":
            total += 6
        elif expr.op != "bitcast":
            total += max(1, type.lanes * type.itemsize // target.vector_bytes)
    return total


@dataclass(frozen=True)
class Task:
    """All that choosing a strategy needs to know of a stage."""

    axes: tuple[Axis, ...]
    #: The number of outputs along each axis, and their `Span.like`.
    sizes: tuple[int, ...]
    likes: tuple[int | None, ...]
    weights: Weights
    target: Target
    #: The most vectors of outputs that a tile may have along its lanes.
    most_vectors: int = 32

    @staticmethod
    def whole(axes: tuple[Axis, ...], weights: Weights, target: Target) -> "Task":
        sizes = tuple(axis.window.count for axis in axes)
        return Task(axes, sizes, (0,) * len(sizes), weights, target)

    @cached_property
    def windows(self) -> list[Window]:
        return [axis.window for axis in self.axes]

    @cached_property
    def in_strides(self) -> list[int]:
        return [axis.in_stride for axis in self.axes]

    @cached_property
    def out_strides(self) -> list[int]:
        return [axis.out_stride for axis in self.axes]

    @cached_property
    def pooled(self) -> list[int]:
        return [i for i, axis in enumerate(self.axes) if axis.window.pools]

    @cached_property
    def position_steps(self) -> list[int]:
        """What moving on by one output adds to a position, along each axis."""
        return [a.weight * (1 if self.weights.routes else a.window.stride) for a in self.axes]

    @cached_property
    def has_weights(self) -> bool:
        return any(axis.weight for axis in self.axes)

    @cached_property
    def has_channels(self) -> bool:
        """Whether the innermost axis is unpooled, and dense in both input and output."""
        last = self.axes[-1]
        return not last.window.pools and last.in_stride == last.out_stride == 1

    @cached_property
    def keeps_phase(self) -> bool:
        """Whether the channels of every pixel start equally far into an aligned vector."""
        return all(stride % self.weights.lanes == 0 for stride in self.in_strides[:-1])

    def skews(self, sides: Sequence[int], lanes: int) -> bool:
        """Whether tiles are laid on the input's alignment rather than from the first channel."""
        many = sides[-1] % lanes == 0 and self.sizes[-1] >= _BLOCKS_TO_SKEW * sides[-1]
        return many and self.has_channels and self.keeps_phase and bool(self.weights.in_bytes)

    def tiles(self, sides: Sequence[int]) -> int:
        return math.prod(map(ceil_div, self.sizes, sides))

    def variants(self, axis: int, side: int) -> float:
        """How many copies of a tile's code it takes to know how each is clipped along an axis."""
        window, like = self.axes[axis].window, self.likes[axis]
        if not window.clipped:
            return 1
        if like is None:
            return math.inf
        return count_runs(window, range(like, like + self.sizes[axis]), side)

    def output_vectors(self, sides: Sequence[int], lane_axis: int, lanes: int) -> int:
        return count_vectors(sides, self.out_strides, lane_axis, lanes)

    def lanes_for(self, reaches: Sequence[int], strides: Sequence[int]) -> int:
        """The full vector, or a narrower one if that holds the whole of a small box."""
        span = 1 + sum((n - 1) * max(abs(s), 1) for n, s in zip(reaches, strides, strict=True))
        return min(self.weights.lanes, power_of_two(span))

    def lane_sides(self, axis: int, most_vectors: int) -> list[int]:
        """Tile sides worth trying along `axis` when the axes inside it are whole."""
        size, lanes = self.sizes[axis], self.weights.lanes
        step = self.axes[axis].out_stride
        # Sides that fill a number of vectors exactly, or as nearly as can be.
        sides = {size, 1, lanes // math.gcd(lanes, step)}
        sides |= {vectors * lanes // step for vectors in (1, 2, 3, 4, 6, 8, 12, 16)}
        inner, room = (
            math.prod(self.sizes[axis + 1 :]),
            min(most_vectors, self.most_vectors) * lanes,
        )
        return sorted(s for s in sides if 1 <= s <= size and s * inner <= room)

    def sides_from(self, axis: int, side: int) -> tuple[int, ...]:
        return (1,) * axis + (side, *self.sizes[axis + 1 :])
