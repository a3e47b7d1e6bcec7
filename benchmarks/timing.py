"""Contenders take turns in one process, because a shared machine's speed drifts."""

import statistics
import time
import timeit
from collections.abc import Callable, Mapping

_TURN_SECONDS = 0.004
#: Long enough for the last contender's worker threads to stop spinning.
_REST_SECONDS = 0.05


def race(
    contenders: Mapping[str, Callable[[], object]], threads: int, rounds: int = 11
) -> dict[str, float]:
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
