"""Throughput against the fastest peer of each case, with every result checked first."""

import statistics
import timeit
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.cases import Case
from benchmarks.floor import floor
from benchmarks.peers import PEERS
from benchmarks.timing import race

#: A peer that takes longer than this is timed only once.
_HOPELESS_SECONDS = 0.5


class Outcome(NamedTuple):
    case: Case
    ours: float
    floor: float
    peers: dict[str, float]

    @property
    def speedup(self) -> float:
        return min(self.peers.values()) / self.ours


def is_right(case: Case, result: np.ndarray, expected: np.ndarray, ours: bool) -> bool:
    if result.shape != expected.shape:
        return False
    if case.op in ("max", "argmax", "adaptive_max"):
        return np.array_equal(result, expected)
    if not ours and case.op == "avg":
        # Peers round integers in their own ways, and OpenCV reflects the border instead.
        inner = tuple(slice(p, -p or None) for p in case.padding)
        result, expected = (case.channels_first(a)[(..., *inner)] for a in (result, expected))
    if "int" in case.dtype:
        return (
            np.array_equal(result, np.rint(expected)) if ours else abs(result - expected).max() <= 1
        )
    return np.allclose(result, expected, rtol=0, atol=16 * np.finfo(case.dtype).eps)


def measure(case: Case, threads: int) -> Outcome:
    x = case.data()
    ours, expected = case.poolsmith(x, threads), case.expected(x)
    results = ours() if case.op == "argmax" else (ours(),)
    if not is_right(case, results[-1], expected, ours=True):
        raise SystemExit(f"poolsmith is wrong on {case}")
    # The gradient of an average does not read the input.
    read, hopeless = case.upstream() if case.is_gradient and "avg" in case.op else x, {}
    contenders = {"ours": ours, "floor": floor(read, sum(r.nbytes for r in results), threads)}
    for name, set_up in PEERS.items():
        if runner := set_up(case, x, threads):
            if (once := timeit.timeit(runner.run, number=1)) > _HOPELESS_SECONDS:
                hopeless[name] = once
            elif is_right(case, runner.result(), expected, ours=False):
                contenders[name] = runner.run
            else:
                print(f"({name} is left out of {case}: its result is wrong)")
    times = race(contenders, threads) | hopeless
    return Outcome(case, times.pop("ours"), times.pop("floor"), times)


def report(cases: Sequence[Case], threads: int) -> None:
    width = max(len(str(case)) for case in cases)
    print(f"\n{threads} thread(s), microseconds per call")
    columns = "".join(f"{name:>10}" for name in ("poolsmith", "floor", *PEERS))
    print(f"{'':{width}}{columns}{'speed-up':>10}{'/ floor':>9}")
    outcomes = []
    for case in cases:
        outcome = measure(case, threads)
        times = [outcome.ours, outcome.floor, *map(outcome.peers.get, PEERS)]
        cells = "".join(f"{t * 1e6:10.1f}" if t else f"{'-':>10}" for t in times)
        speedup = f"{outcome.speedup:9.2f}x" if outcome.peers else f"{'-':>10}"
        print(f"{case!s:{width}}{cells}{speedup}{outcome.ours / outcome.floor:9.2f}", flush=True)
        if outcome.peers:
            outcomes.append(outcome)
    for dtype in dict.fromkeys(outcome.case.dtype for outcome in outcomes):
        group = [outcome for outcome in outcomes if outcome.case.dtype == dtype]
        mean = statistics.geometric_mean(outcome.speedup for outcome in group)
        allowed = statistics.geometric_mean(o.speedup * o.ours / o.floor for o in group)
        print(f"{dtype}: geometric mean {mean:.2f}x (the floor allows {allowed:.2f}x)")
    worst = min(outcomes, key=lambda outcome: outcome.speedup)
    print(f"worst case: {worst.speedup:.2f}x ({worst.case})")
    met = sum(o.speedup >= 2 or o.ours <= 1.25 * o.floor for o in outcomes)
    print(f"at least 2x, or within 1.25x of the floor: {met} of {len(outcomes)}")
