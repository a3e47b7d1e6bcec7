"""Throughput against the fastest peer of each case, with every result checked first."""

import math
import statistics
import sys
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.cases import Case
from benchmarks.floor import floor
from benchmarks.peers import PEERS, by_way_of_floats
from benchmarks.timing import HOPELESS_SECONDS, Call, Contest, Outcome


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
            np.array_equal(result, np.rint(expected))
            if ours
            else (abs(result - expected) <= 1).all()
        )
    # The rounding errors of a long sum add up as a random walk does.
    units = max(16, math.prod(case.kernel) ** 0.5 * abs(expected).max())
    return np.allclose(result, expected, rtol=0, atol=units * np.finfo(case.dtype).eps)


def contest(case: Case, threads: int, call: Callable[..., Any] = Case.poolsmith) -> Contest:
    """`call` sets poolsmith up for the case, its data and the threads."""
    x = case.data()
    ours, expected = call(case, x, threads), case.expected(x)
    results = ours() if isinstance(ours(), tuple | list) else (ours(),)
    # ONNX's indices count the planes before their own too.
    found = results[1] % math.prod(case.size) if case.op == "argmax" else results[0]
    if not is_right(case, found, expected, ours=True):
        raise SystemExit(f"poolsmith is wrong on {case}")
    # The gradient of an average does not read the input.
    read = case.upstream() if case.is_gradient and "avg" in case.op else x
    least = floor(read, sum(r.nbytes for r in results), threads)
    return Contest(str(case), ours, least, right_peers(case, x, expected, threads))


def right_peers(case: Case, x: np.ndarray, expected: np.ndarray, threads: int) -> dict[str, Call]:
    found = {}
    for name, set_up in PEERS.items():
        try:
            if not (runner := set_up(case, x, threads)):
                continue
            is_hopeless = timeit.timeit(runner.run, number=1) > HOPELESS_SECONDS
        except Exception as refusal:  # Each library has classes of its own.
            print(f"({name} refuses {case}: {str(refusal).splitlines()[0][:60]})", file=sys.stderr)
            continue
        if is_hopeless or is_right(case, runner.result(), expected, ours=False):
            found[name] = runner.run
        else:
            print(f"({name} is left out of {case}: its result is wrong)", file=sys.stderr)
    return found or {"torch": by_way_of_floats(case, x)}


def report(cases: Sequence[Case], threads: int) -> dict[Case, Outcome]:
    width = max(len(str(case)) for case in cases)
    print(f"\n{threads} thread(s), microseconds per call")
    columns = "".join(f"{name:>10}" for name in ("poolsmith", "floor", *PEERS))
    print(f"{'':{width}}{columns}{'speed-up':>10}{'/ floor':>9}")
    outcomes = {}
    for case in cases:
        outcome = outcomes[case] = contest(case, threads).settle(threads)
        times = [outcome.ours, outcome.floor, *map(outcome.peers.get, PEERS)]
        cells = "".join(f"{t * 1e6:10.1f}" if t else f"{'-':>10}" for t in times)
        speedup = f"{outcome.speedup:9.2f}x"
        print(f"{case!s:{width}}{cells}{speedup}{outcome.ours / outcome.floor:9.2f}", flush=True)
    for dtype in dict.fromkeys(case.dtype for case in outcomes):
        group = [outcome for case, outcome in outcomes.items() if case.dtype == dtype]
        mean = statistics.geometric_mean(outcome.speedup for outcome in group)
        allowed = statistics.geometric_mean(o.speedup * o.ours / o.floor for o in group)
        print(f"{dtype}: geometric mean {mean:.2f}x (the floor allows {allowed:.2f}x)")
    worst = min(outcomes.values(), key=lambda outcome: outcome.speedup)
    print(f"worst case: {worst.speedup:.2f}x ({worst.name})")
    met = sum(outcome.gap <= 1 for outcome in outcomes.values())
    print(f"at least 2x, or within 1.25x of the floor: {met} of {len(outcomes)}")
    return outcomes
