"""What a call costs besides its kernel: compiling, dispatch and memory."""

import operator
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch

import poolsmith as ps
from benchmarks.cases import Case
from benchmarks.timing import peak_bytes, race
from poolsmith.arithmetic.rounding import ROUNDINGS
from poolsmith.schedule import choose
from poolsmith.schedule.overflow import watching_flag


def report_compiling(cases: Sequence[Case]) -> None:
    """Must run before anything else has compiled these cases, and on an empty disk cache."""
    start = time.perf_counter()
    ps.max_pool(np.zeros(2), 2)
    print(f"first call, with loading the engine: {(time.perf_counter() - start) * 1e3:.0f} ms")
    times = {}
    for case in cases:
        call, marks = case.poolsmith(case.data(), 1), [time.perf_counter()]
        for _ in range(5):  # A shape may first run on the indirect kernel, and compile later.
            call()
            marks.append(time.perf_counter())
        times[case] = np.ptp(np.diff(marks)) * 1e3
    worst = max(times, key=times.__getitem__)
    median = statistics.median(times.values())
    print(f"compiling: median {median:.0f} ms, worst {times[worst]:.0f} ms ({worst})")


def report_dispatch() -> None:
    x = np.ones((1, 2, 4, 4), np.float32)
    tensor, functional = torch.from_numpy(x), torch.nn.functional
    torch.set_num_threads(1)
    for op in ("max", "avg"):
        ours, theirs = getattr(ps, f"{op}_pool"), getattr(functional, f"{op}_pool2d")
        contenders = {
            "ours": lambda ours=ours: ours(x, 2, layout="NCHW"),
            "torch": lambda theirs=theirs: theirs(tensor, 2),
        }
        mine, torchs = race(contenders, threads=1, rounds=51).values()
        print(
            f"repeated {op} of a 1x2x4x4 array: {mine * 1e6:.2f} us, "
            f"{mine / torchs:.2f} of torch's {torchs * 1e6:.2f} us"
        )


def report_overflow_watch(cases: Sequence[Case]) -> None:
    """A float mean beside a twin that is not watched for overflow. The target is 1.03."""

    def unwatched(b: Any, reducer: Any, target: Any) -> Any:
        return watching_flag(b, replace(reducer, may_overflow=False), target)

    ratios = {}
    for case in (case for case in cases if case.op == "avg" and case.dtype == "float32"):
        geometry, x = ("avg", case.kernel, case.stride, case.padding), case.data()
        # Floats ignore `rounding`, which here gives the twin a kernel of its own.
        ours, twin = (ps.Pool(*geometry, layout=case.letters, rounding=r) for r in ROUNDINGS[:2])
        with mock.patch.object(choose, "watching_flag", unwatched):
            (out, *_) = (twin(x) for _ in range(5))
        calls = {"ours": partial(ours, x, out), "twin": partial(twin, x, out)}
        ratios[case] = operator.truediv(*race(calls, threads=1, rounds=51).values())
    if ratios:
        worst = max(ratios, key=ratios.__getitem__)
        print(f"a mean over one that may overflow: at worst {ratios[worst]:.3f} ({worst})")


def report_memory(cases: Sequence[Case]) -> None:
    """Kernels must be warm."""
    extra = {}
    for case in cases:
        peak, result = peak_bytes(case.poolsmith(case.data(), 1))
        extra[case] = peak - sum(r.nbytes for r in (result if case.op == "argmax" else [result]))
    worst = max(extra, key=extra.__getitem__)
    print(f"memory beyond input and output, per thread: at most {extra[worst]:,} bytes ({worst})")
