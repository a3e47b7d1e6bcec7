"""Which cell of a tile sits in which lane, and the shuffles that move cells between vectors.

All of it is worked out at compile time, on arrays of coordinates.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from poolsmith.arithmetic.reducer import State
from poolsmith.geometry.window import ceil_div
from poolsmith.ir.expr import ANY_LANE, const, select, shuffle
from poolsmith.ir.types import BOOL

Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Cells:
    """The cells of one vector: a row of coordinates per lane, and which lanes matter."""

    coordinates: Ints
    live: Flags

    def key(self) -> bytes:
        return self.coordinates[self.live].tobytes() + self.live.tobytes()

    def offsets(self, strides: Sequence[int] | Ints) -> Ints:
        """Given rows of strides, a row for each."""
        return np.asarray(strides, np.int64) @ self.coordinates.T


def distinct(values: Ints) -> Ints:
    """In ascending order. `numpy.unique` aborts the process if a daemon thread exits inside it."""
    return np.array(sorted(set(values.tolist())), np.int64)


def power_of_two(at_least: int) -> int:
    return 1 << (max(at_least, 1) - 1).bit_length()


def outer_sum(steps: Iterable[Ints]) -> Ints:
    """Given what each side of a box adds, the offset of every cell, in row-major order."""
    return reduce(lambda a, b: np.add.outer(a, b).ravel(), steps, np.zeros(1, np.int64))


def addresses(indices: Sequence[Sequence[int]], strides: Sequence[int]) -> Ints:
    return outer_sum(
        np.array(i, np.int64) * stride for i, stride in zip(indices, strides, strict=True)
    )


def cover(ascending: Ints, lanes: int, overlap: bool) -> Iterator[slice]:
    """Cut offsets into groups that each fit one vector.

    With `overlap`, a group that ends a dense stretch reaches back to fill its vector.
    """
    start = 0
    while start < len(ascending):
        stop = int(np.searchsorted(ascending, ascending[start] + lanes))
        if overlap and stop >= lanes and ascending[stop - 1] - ascending[stop - lanes] < lanes:
            start = stop - lanes
        yield slice(start, stop)
        start = stop


def _nested_strides(reaches: Sequence[int], strides: Sequence[int], lanes: int) -> list[int]:
    """Strides that keep memory's gaps, up to a vector long, but never make two cells collide."""
    nested, span, real_span = [], 1, 1
    for reach, stride in zip(reversed(reaches), reversed(strides), strict=True):
        gap = max(abs(stride) - real_span, 0)
        nested.append(span + min(gap, lanes))
        span += (reach - 1) * nested[-1]
        real_span += (reach - 1) * (real_span + gap)
    return nested[::-1]


def count_vectors(counts: Sequence[int], strides: Sequence[int], lane_axis: int, lanes: int) -> int:
    """About how many vectors a `Packing` of a box with these sides has."""
    vectors, span = 1, 1
    for count, stride in zip(counts[lane_axis:][::-1], strides[::-1], strict=False):
        step = max(abs(stride), span)
        together = (lanes - span) // step + 1 if span <= lanes else 1
        span += (count - 1) * step
        vectors = min(ceil_div(count, together) * vectors, ceil_div(span, lanes))
    return vectors * math.prod(counts[:lane_axis])


class Packing:
    """A box of cells in vectors that mirror memory. Axes before `lane_axis` never share one."""

    def __init__(
        self,
        box: Sequence[Sequence[int]],
        strides: Sequence[int],
        lane_axis: int,
        lanes: int,
        overlap: bool,
    ) -> None:
        self._outer, inner = box[:lane_axis], box[lane_axis:]
        self._lane_axis = lane_axis
        reaches = [side[-1] - side[0] + 1 for side in inner]
        self._strides = np.array(_nested_strides(reaches, strides[lane_axis:], lanes), np.int64)
        offsets = addresses(inner, self._strides.tolist())
        grid = np.stack(np.meshgrid(*inner, indexing="ij"), axis=-1).reshape(-1, len(inner))
        groups = list(cover(offsets, lanes, overlap))
        self._starts = offsets[[group.start for group in groups]]
        self._ends = offsets[[group.stop - 1 for group in groups]]
        self._patterns = []
        for group, start in zip(groups, self._starts, strict=True):
            coordinates = np.tile(grid[group.start], (lanes, 1))
            live = np.zeros(lanes, np.bool_)
            coordinates[offsets[group] - start] = grid[group]
            live[offsets[group] - start] = True
            self._patterns.append((coordinates, live))

    def vector(self, outer: Sequence[int], number: int) -> Cells:
        inner, live = self._patterns[number]
        coordinates = np.empty((len(live), self._lane_axis + inner.shape[1]), np.int64)
        coordinates[:, : self._lane_axis] = outer
        coordinates[:, self._lane_axis :] = inner
        return Cells(coordinates, live)

    def vectors(self) -> list[Cells]:
        """All of them. The outermost axis varies fastest, which keeps shared values short-lived."""
        outers = [outer[::-1] for outer in itertools.product(*self._outer[::-1])]
        return [self.vector(outer, n) for n in range(len(self._patterns)) for outer in outers]

    def pick(self, cells: Cells, state_of: Callable[[Cells], State]) -> State:
        """The states of some cells, shuffled out of the states of this packing's vectors."""
        outer = cells.coordinates[0, : self._lane_axis].tolist()
        offsets = cells.coordinates[:, self._lane_axis :] @ self._strides
        numbers, lanes = locate(offsets, cells.live, self._starts, self._ends)
        return permute(lambda n: state_of(self.vector(outer, n)), numbers, lanes, cells.live)


def locate(offsets: Ints, live: Flags, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The vector and the lane that hold each offset. Of overlapping vectors, few are used."""
    numbers = np.searchsorted(ends, offsets).clip(max=len(ends) - 1)
    last = numbers[live].max()
    numbers[offsets >= starts[last]] = last
    return numbers, offsets - starts[numbers]


def permute(source: Callable[[int], State], numbers: Ints, lanes: Ints, live: Flags) -> State:
    """The vector whose lane i is lane `lanes[i]` of `source(numbers[i])`, where `live[i]`."""
    used = sorted(set(numbers[live].tolist()))
    if len(used) <= 2:
        states = [source(number) for number in used]
        picks = lanes + states[0][0].type.lanes * (numbers != used[0])
    else:
        upper = numbers >= used[(len(used) + 1) // 2]
        states = [permute(source, numbers, lanes, live & half) for half in (~upper, upper)]
        picks = np.arange(len(live)) + len(live) * upper
    chosen = np.where(live, picks, ANY_LANE).tolist()
    return tuple(shuffle(parts, chosen) for parts in zip(*states, strict=True))


def keep(state: State, kept: Flags, otherwise: State) -> State:
    """`state` in some lanes, and another in the rest."""
    if kept.all():
        return state
    test = const(kept.tolist(), BOOL)
    return tuple(select(test, a, b) for a, b in zip(state, otherwise, strict=True))


def spread(state: State, lanes: int) -> State:
    return tuple(part.spread(lanes) for part in state)
