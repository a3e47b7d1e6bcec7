"""Rough prices in cycles and in instructions: enough to rank tilings and to bound compile time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from poolsmith.schedule.task import Task

#: Code that is longer compiles too slowly to be worth any speed.
MOST_INSTRUCTIONS = 2400
CACHE_LINE = 64

P = dict(load=0.6, aligned=0.5, arith=0.35, shuffle=0.5, store=1.2, loop=1.5, spill=0.7, line=2.4, linear=1.4, far=0.6, outline=1.5, halo=1.0, mix=0.3, code=0.15, sweep=1.0, consts=0.5, src=0.75, tile=1.5, l1=32768, stream=0.02)


class Estimate(NamedTuple):
    cycles: float
    instructions: float

    @property
    def score(self) -> float:
        """Lower is better. Longer code has to earn its compile time."""
        return self.cycles * (1 + P["code"] * self.instructions / MOST_INSTRUCTIONS)


class Tally:
    """Adds up the work of one tile: `count` instructions in the code, each run `times` times."""

    def __init__(self, task: Task, sides: Sequence[int]) -> None:
        self._task, self._sides, self._weights = task, sides, task.weights
        self._skewed = task.skews(sides, task.weights.lanes)
        self._computing, self._waiting, self._instructions = P["tile"], 0.0, 6.0

    def _add(self, count: float, cycles: float, times: float) -> None:
        self._instructions += count
        self._computing += count * cycles * times

    def loads(self, count: float, times: float = 1) -> None:
        self._add(count, P["aligned"] if self._skewed else P["load"], times)
        self._add(count * self._weights.lift, P["arith"], times)

    def combines(self, count: float, times: float = 1, quick: bool = False) -> None:
        each = self._weights.quick_combine if quick else self._weights.combine
        self._add(count * each, P["arith"], times)

    def shuffles(self, count: float, spread: float, times: float = 1) -> None:
        """Vectors whose lanes each come from a stretch of memory `spread` vectors long."""
        each = sum(
            1 if size >= self._task.target.permute_bytes else 2 if size >= 4 else 3
            for size in self._weights.part_bytes
        )
        sources = min(self._weights.lanes, spread + P["src"])
        self._add(count * max(1, sources - 1) * each, P["shuffle"], times)

    def masks(self, count: float) -> None:
        self._add(count, P["consts"], 1)

    def stores(self, count: float, times: float = 1) -> None:
        self._add(count, P["store"], times)
        self._add(count * self._weights.finish, P["arith"], times)

    def sweeps(self, times: float) -> None:
        self._add(8, P["sweep"] / 8, times)

    def loop(self, times: float) -> None:
        self._add(4, P["loop"] / 4, times)

    def spills(self, live_states: float, times: float = 1) -> None:
        excess = live_states * len(self._weights.part_bytes) + 4 - self._task.target.registers
        self._add(2 * max(0, excess), P["spill"], times)

    def traffic(self, streams: float | None = None, step: float | None = None) -> None:
        """The cache lines that come from beyond the first level, and go there."""
        task, sides, weights = self._task, self._sides, self._weights
        read = [
            min(w.size, w.reach(n), n * w.kernel) for w, n in zip(task.windows, sides, strict=True)
        ]
        # Cells that neighbouring tiles share stay in the cache if little is read in between.
        fresh, between, rows, run = 1.0, math.prod(read) * weights.in_bytes, 1.0, 1
        for i in reversed(range(len(sides))):
            window, steps = task.windows[i], task.sizes[i] / sides[i]
            new = min(read[i], sides[i] * window.stride) if steps > 1 else read[i]
            fresh *= new if between <= P["l1"] else new + P["halo"] * (read[i] - new)
            between *= 1 + (steps - 1) * new / max(read[i], 1)
            if abs(task.in_strides[i]) == run:
                run *= read[i]
            else:
                rows *= read[i]
            if step is None and steps > 1:
                step = sides[i] * window.stride * abs(task.in_strides[i]) * weights.in_bytes
        streams = rows if streams is None else streams
        price = P["linear"] if streams <= 1 else P["line"] + P["stream"] * min(streams, 64)
        if (step or 0) > 1024:
            price += P["far"]
        written = math.prod(sides) * weights.out_bytes
        self._waiting += (fresh * weights.in_bytes * price + written * P["outline"]) / CACHE_LINE

    def total(self, copies: float = 1) -> Estimate:
        slower, faster = sorted((self._computing, self._waiting), reverse=True)
        tiles = self._task.tiles(self._sides)
        if self._skewed:
            tiles += tiles * self._sides[-1] // self._task.sizes[-1]
        return Estimate((slower + P["mix"] * faster) * tiles, self._instructions * copies)
