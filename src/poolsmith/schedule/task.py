"""What a strategy is chosen for: axes, the size of a region, and the price of its arithmetic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolsmith.geometry.blocks import count_runs
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.problem.problem import Axis
from poolsmith.schedule.lanes import Ints, count_vectors, power_of_two
from poolsmith.schedule.loads import AHEAD_BYTES
from poolsmith.schedule.weights import Weights
from poolsmith.target import Target

#: Skewing adds one block and leaves two unaligned, so it takes this many to pay.
_BLOCKS_TO_SKEW = 8
_BEYOND_CACHES_BYTES = 16 << 20
_LONG_ROW_BYTES, _MOST_BAND_BYTES = 2 << 10, 1 << 20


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
    def stream_strides(self) -> Ints:
        """A row for each stream."""
        return np.array([[a.stride for a in axis.accesses] for axis in self.axes], np.int64).T

    @cached_property
    def out_strides(self) -> list[int]:
        return [axis.out_stride for axis in self.axes]

    @cached_property
    def is_far(self) -> bool:
        """Whether the region reads too much for any cache to hold."""
        axes = zip(self.axes, self.sizes, strict=True)
        cells = (min(a.window.size, a.window.reach(n)) for a, n in axes if a.in_stride)
        return math.prod(cells) * self.weights.in_bytes >= _BEYOND_CACHES_BYTES

    @cached_property
    def pooled(self) -> list[int]:
        return [i for i, axis in enumerate(self.axes) if axis.window.pools]

    @cached_property
    def position_steps(self) -> list[int]:
        """What moving on by one output adds to a position, along each axis."""
        return [axis.weight * axis.window.stride for axis in self.axes]

    @cached_property
    def minds_order(self) -> bool:
        """Whether taps must be told apart, by their positions or by their order."""
        return self.weights.ordered or any(axis.weight for axis in self.axes)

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

    def band_rows(self, sides: Sequence[int]) -> int:
        """The rows that are new to a tile, if it pays to prefetch them as a band; or else zero."""
        if len(self.pooled) != 2 or self.pooled[1] != self.pooled[0] + 1 or not self.is_far:
            return 0
        down, along = self.pooled
        rows, pitch = sides[down] * self.windows[down].stride, self.in_strides[down]
        row = self.windows[along].size * self.in_strides[along]
        is_dense = 0 < row <= pitch <= 1.25 * row and all(
            w.kernel >= w.stride for w in self.windows
        )
        is_alike = all(
            s in (self.in_strides, [0] * len(sides)) for s in self.stream_strides.tolist()
        )
        is_part = (
            sides[along] < self.sizes[along]
            and tuple(sides[along + 1 :]) == self.sizes[along + 1 :]
        )
        pitch *= self.weights.in_bytes
        fits = _LONG_ROW_BYTES <= pitch <= _MOST_BAND_BYTES // rows
        return rows if rows > 1 and is_dense and is_alike and is_part and fits else 0

    def taps_ahead(self, elements: int) -> list[int]:
        """Where in each stream to prefetch, in a loop that reads so many elements at each tap."""
        taps = ceil_div(AHEAD_BYTES, elements * max(1, self.weights.in_bytes))
        axis = self.pooled[0]
        return [a.stride * self.windows[axis].dilation * taps for a in self.axes[axis].accesses]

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
