"""A stage is a pooling from a source to a sink; a strategy is one way to write its code."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from poolsmith.arithmetic.reducers import Reducer
from poolsmith.geometry.blocks import count_runs
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer
from poolsmith.ir.stmt import Variable
from poolsmith.problem.problem import Axis
from poolsmith.schedule.cost import Estimate, Weights
from poolsmith.schedule.lanes import Packing, count_vectors, power_of_two
from poolsmith.schedule.nest import Nest, Share, Tile
from poolsmith.schedule.sink import Sink
from poolsmith.schedule.source import Source
from poolsmith.target import Target


@dataclass(frozen=True)
class Task:
    """All that choosing a strategy needs to know of a stage."""

    axes: tuple[Axis, ...]
    #: The number of outputs along each axis, and their `Span.like`.
    sizes: tuple[int, ...]
    likes: tuple[int | None, ...]
    weights: Weights
    target: Target

    @property
    def windows(self) -> list[Window]:
        return [axis.window for axis in self.axes]

    @property
    def in_strides(self) -> list[int]:
        return [axis.in_stride for axis in self.axes]

    @property
    def out_strides(self) -> list[int]:
        return [axis.out_stride for axis in self.axes]

    @property
    def pooled(self) -> list[int]:
        return [i for i, axis in enumerate(self.axes) if axis.window.pools]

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
        inner = math.prod(self.sizes[axis + 1 :])
        return sorted(s for s in sides if 1 <= s <= size and s * inner <= most_vectors * lanes)

    def sides_from(self, axis: int, side: int) -> tuple[int, ...]:
        return (1,) * axis + (side, *self.sizes[axis + 1 :])


@dataclass(frozen=True)
class Stage:
    task: Task
    reducer: Reducer
    source: Source
    sink: Sink
    scratch: Buffer
    #: If the reducer's shortcut may be taken: the flag to clear when it was wrong to.
    all_ordinary: Variable | None


@dataclass(frozen=True)
class Strategy(ABC):
    #: The tile's size along each axis.
    sides: tuple[int, ...]
    #: Axes from this one inward share vectors.
    lane_axis: int
    lanes: int
    estimate: Estimate = field(compare=False)

    @abstractmethod
    def specialises(self, task: Task, axis: int) -> bool:
        """Whether a tile must know at compile time how it is clipped along an axis."""

    @abstractmethod
    def write_tile(self, b: Builder, stage: Stage, tile: Tile) -> None: ...

    @abstractmethod
    def describe(self, task: Task) -> str: ...

    def scratch_bytes(self, task: Task) -> int:
        return 0

    def write(self, b: Builder, stage: Stage, region: Tile, share: Share | None = None) -> None:
        task = stage.task
        specialised = [
            window if window.clipped and self.specialises(task, axis) else None
            for axis, window in enumerate(task.windows)
        ]
        nest = Nest(region, self.sides, specialised)
        nest.walk(b, lambda tile: self.write_tile(b, stage, tile), share)

    def packing(self, task: Task, box: Sequence[Sequence[int]], strides: Sequence[int]) -> Packing:
        return Packing(box, strides, self.lane_axis, self.lanes, overlap=not task.target.masks)

    def output_packing(self, task: Task, tile: Tile) -> Packing:
        return self.packing(task, [range(span.size) for span in tile], task.out_strides)
