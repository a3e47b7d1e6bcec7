"""Rough prices in cycles and in instructions: enough to rank tilings and to bound compile time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poolsmith.schedule.lanes import outer_sum
from poolsmith.schedule.task import Task
from poolsmith.target import CACHE_LINE

#: Code that is longer compiles too slowly to be worth any speed.
MOST_INSTRUCTIONS = 4800

# Cycles, fitted to the timings of some 8,000 AVX-512 and AVX2 kernels on CNN-like shapes.
_TILE, _LOOP, _SWEEP = 1.0, 1.7, 0.7
_LOAD, _ALIGNED_LOAD, _STORE, _SPILL = 0.65, 0.38, 0.9, 0.06
_ARITHMETIC, _MASK, _SHUFFLE = 0.17, 0.25, 0.24
#: On top of a shuffle, for each source beyond two: every such step loads indices of its own.
_IRREGULAR_SHUFFLE = 0.55
#: For each cache line: read as one stream, read among several, and written.
_LINE_IN_ORDER, _LINE, _LINE_WRITTEN = 0.7, 1.3, 0.75
#: On top of that, when a loop's step is longer than prefetchers follow.
_LONG_STEP, _LONG_STEP_BYTES = 1.25, 1024
#: And for each halving of the runs in which a tile reads.
_SHORT_RUN, _SHORT_RUN_BYTES = 0.27, 128
#: From main memory, so many lines and rows of a tile come at full speed; then each doubling of the
#: lines, and each further row, adds to the price.
_LINES_IN_FLIGHT, _ROWS_IN_FLIGHT = 32, 8
_CROWDED, _SCATTERED = 1.0, 0.1
_FIRST_LEVEL_BYTES = 36 << 10
#: The share of shared cells that come again from afar once a sweep has outgrown that cache.
_REFETCHED = 0.75
#: The share of the lesser of computing and waiting that the greater does not hide.
_NOT_HIDDEN = 0.45
#: The longest code has to be this much faster than the shortest.
_COMPILE_TIME_PENALTY = 0.37
#: Lines a page apart share a set of that cache. Each doubling beyond its ways adds to a price.
_PAGE, _WAYS, _EVICTED = 4096, 9, 0.5


class Estimate(NamedTuple):
    cycles: float
    instructions: float

    def score(self, other_cycles: float) -> float:
        """Lower is better. Longer code has to earn its compile time, beside other costs."""
        return (self.cycles + other_cycles) * (
            1 + _COMPILE_TIME_PENALTY * self.instructions / MOST_INSTRUCTIONS
        )


class Tally:
    """Adds up the work of one tile: `count` instructions in the code, each run `times` times."""

    def __init__(self, task: Task, sides: Sequence[int]) -> None:
        self._task, self._sides, self._weights = task, sides, task.weights
        self._skewed = task.skews(sides, task.weights.lanes)
        self._computing, self._waiting, self._instructions = _TILE, 0.0, 6.0

    def _add(self, count: float, cycles: float, times: float) -> None:
        self._instructions += count
        self._computing += count * cycles * times

    def loads(self, count: float, times: float = 1) -> None:
        self._add(count * self._weights.loads, _ALIGNED_LOAD if self._skewed else _LOAD, times)
        self._add(count * self._weights.lift, _ARITHMETIC, times)

    def combines(self, count: float, times: float = 1, quick: bool = False) -> None:
        each = self._weights.quick_combine if quick else self._weights.combine
        self._add(count * each, _ARITHMETIC, times)

    def shuffles(self, count: float, spread: float, times: float = 1) -> None:
        """Vectors whose lanes each come from a stretch of memory `spread` vectors long."""
        each = sum(
            1 if size >= self._task.target.permute_bytes else 2 if size >= 4 else 3
            for size in self._weights.part_bytes
        )
        sources = min(self._weights.lanes, spread + 1)
        self._add(count * max(1, sources - 1) * each, _SHUFFLE, times)
        if min(self._weights.part_bytes) < min(4, self._task.target.permute_bytes):
            # LLVM searches long for ways to piece these together.
            self._instructions += 2 * count * max(1, sources - 1) * each
        self._computing += count * max(0, sources - 2) * each * _IRREGULAR_SHUFFLE * times

    def masks(self, count: float) -> None:
        self._add(count, _MASK, 1)

    def stores(self, count: float, times: float = 1) -> None:
        self._add(count, _STORE, times)
        self._add(count * self._weights.finish, _ARITHMETIC, times)

    def sweeps(self, times: float) -> None:
        self._add(8, _SWEEP / 8, times)

    def loop(self, times: float) -> None:
        self._add(4, _LOOP / 4, times)

    def spills(self, live_states: float, times: float = 1) -> None:
        excess = live_states * len(self._weights.part_bytes) + 4 - self._task.target.registers
        self._add(2 * max(0, excess), _SPILL, times)

    def traffic(
        self, streams: float | None = None, step: float | None = None, paced: bool = False
    ) -> None:
        """The cache lines that come from beyond the first level, and go there.

        If `paced`, a band of rows is prefetched a little at a time.
        """
        task, sides, weights = self._task, self._sides, self._weights
        read = [
            min(w.size, w.reach(n), n * w.kernel) for w, n in zip(task.windows, sides, strict=True)
        ]
        # Cells that neighbouring tiles share stay in the cache if little is read in between.
        fresh, between, rows, run = 1.0, float(math.prod(read) * weights.in_bytes), 1.0, 1
        for i in reversed(range(len(sides))):
            window, steps = task.windows[i], task.sizes[i] / sides[i]
            new = min(read[i], sides[i] * window.stride) if steps > 1 else read[i]
            fresh *= new if between <= _FIRST_LEVEL_BYTES else new + _REFETCHED * (read[i] - new)
            between *= 1 + (steps - 1) * new / max(read[i], 1)
            if abs(task.in_strides[i]) == run:
                run *= read[i]
            else:
                rows *= read[i]
            if step is None and steps > 1:
                step = sides[i] * window.stride * abs(task.in_strides[i]) * weights.in_bytes
        price = _LINE_IN_ORDER if (streams or rows) <= 1 else _LINE
        if (step or 0) > _LONG_STEP_BYTES:
            price += _LONG_STEP
        if rows > 1 and weights.in_bytes:
            price += _SHORT_RUN * math.log2(
                max(1, _SHORT_RUN_BYTES / max(1, run * weights.in_bytes))
            )
        lines = fresh * weights.in_bytes / CACHE_LINE
        if step and task.is_far and not (paced and task.band_rows(sides)):
            price += self._crowding()
        written = math.prod(sides) * weights.out_bytes
        self._waiting += lines * price + written * _LINE_WRITTEN / CACHE_LINE

    def conflicts(self, lane_axis: int) -> None:
        """For a tile that reads all of its rows side by side."""
        task, itemsize = self._task, self._weights.in_bytes // max(1, self._weights.sweeps)
        axes = zip(task.windows, self._sides, task.in_strides[:lane_axis], strict=False)
        # Offsets within a page repeat, so a long side need not be listed.
        steps = [
            np.arange(min(w.size, w.reach(n), 64)) * (s * itemsize % _PAGE) for w, n, s in axes
        ]
        sharing = np.bincount(outer_sum(steps) % _PAGE // CACHE_LINE).max(initial=0)
        evicted = 1 + _EVICTED * math.log2(max(1, sharing / _WAYS))
        self._waiting, self._computing = self._waiting * evicted, self._computing * evicted

    def _crowding(self) -> float:
        """What a line from main memory costs more, when a tile asks for many at once."""
        task, weights = self._task, self._weights
        new = [
            min(w.size, n * min(w.stride, w.kernel))
            for w, n in zip(task.windows, self._sides, strict=True)
        ]
        run, rows = 1, weights.sweeps
        for cells, stride in zip(new[::-1], map(abs, task.in_strides[::-1]), strict=True):
            if (stride - run) * weights.in_bytes <= _LONG_STEP_BYTES:
                run += (cells - 1) * stride
            else:
                rows *= cells
        # However long a tile is, only so much of it is ever in flight.
        lines = min(math.prod(new) * weights.in_bytes / CACHE_LINE, 16 * _LINES_IN_FLIGHT)
        return _CROWDED * math.log2(max(1, lines / _LINES_IN_FLIGHT)) + _SCATTERED * min(
            max(0, rows - _ROWS_IN_FLIGHT), _LINES_IN_FLIGHT
        )

    def total(self, copies: float = 1) -> Estimate:
        slower, faster = sorted((self._computing, self._waiting), reverse=True)
        tiles = self._task.tiles(self._sides)
        if self._skewed:
            tiles += tiles * self._sides[-1] // self._task.sizes[-1]
        return Estimate((slower + _NOT_HIDDEN * faster) * tiles, self._instructions * copies)
