"""Contenders take turns in one process, because a shared machine's speed drifts."""

import statistics
import time
import timeit
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Call = Callable[[], Any]
#: A peer that takes longer than this is timed only once.
HOPELESS_SECONDS = 0.5
_TURN_SECONDS = 0.004
#: Long enough for the last contender's worker threads to stop spinning.
_REST_SECONDS = 0.05


class Outcome(NamedTuple):
    """In seconds."""

    name: str
    ours: float
    floor: float
    peers: dict[str, float]

    @property
    def speedup(self) -> float:
        return min(self.peers.values()) / self.ours

    @property
    def gap(self) -> float:
        """How much faster it must get to be twice the fastest peer, or within 1.25 of the floor."""
        return min(2 / self.speedup, self.ours / self.floor / 1.25)


class Contest(NamedTuple):
    name: str
    ours: Call
    floor: Call
    peers: Mapping[str, Call]

    def settle(self, threads: int, rounds: int = 11) -> Outcome:
        once = {name: timeit.timeit(call, number=1) for name, call in self.peers.items()}
        rivals = {name: call for name, call in self.peers.items() if once[name] < HOPELESS_SECONDS}
        times = once | race({"ours": self.ours, "floor": self.floor, **rivals}, threads, rounds)
        return Outcome(self.name, times.pop("ours"), times.pop("floor"), times)


def race(contenders: Mapping[str, Call], threads: int, rounds: int = 11) -> dict[str, float]:
    """The median seconds per call of each."""
    timers = {name: timeit.Timer(call) for name, call in contenders.items()}
    calls = {name: _calls_per_turn(timer) for name, timer in timers.items()}
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            if threads > 1:
                time.sleep(_REST_SECONDS)
            timer.timeit(max(1, calls[name] // 2))  # Warms the caches and wakes the workers.
            samples[name].append(timer.timeit(calls[name]) / calls[name])
    return {name: statistics.median(times) for name, times in samples.items()}


def _calls_per_turn(timer: timeit.Timer) -> int:
    return max(1, round(_TURN_SECONDS / min(timer.repeat(3, 1))))


def peak_bytes(call: Call) -> tuple[int, Any]:
    """With the result. Scratch comes from Python's raw allocator, so tracemalloc sees it too."""
    tracemalloc.start()
    result, peak = call(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result
