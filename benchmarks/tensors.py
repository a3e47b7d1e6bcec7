"""`poolsmith.torch` beside `torch.nn.functional`, forward and with the backward pass."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

import poolsmith.torch
from benchmarks.cases import Case
from benchmarks.timing import race

_SLOW_SECONDS = 50e-6


def _trained(function: Any, x: torch.Tensor, upstream: torch.Tensor) -> torch.Tensor:
    y = function(x)
    return torch.autograd.grad(y[0] if isinstance(y, tuple) else y, x, upstream)[0]


def _times(case: Case, threads: int) -> list[dict[str, float]]:
    x, upstream = (
        torch.from_numpy(case.channels_first(each)) for each in (case.data(), case.upstream())
    )
    functions = {"ours": case.torch_function(poolsmith.torch), "torch": case.torch_function()}
    forward = {name: partial(function, x) for name, function in functions.items()}
    leaf, upstream = x.detach().requires_grad_(), upstream.to(x.dtype)
    both = {
        name: partial(_trained, function, leaf, upstream) for name, function in functions.items()
    }
    for calls in (forward, both):
        torch.testing.assert_close(
            *(call() for call in calls.values()),
            **{"atol": 1e-2, "rtol": 1e-2} if x.element_size() == 2 else {},
        )
    return [race(calls, threads) for calls in (forward, both)]


def report_calls(cases: Sequence[Case], threads: int) -> None:
    torch.set_num_threads(threads)
    cases = [replace(case, op=case.forward) for case in cases if "float" in case.dtype]
    width, speedups, slow = max(len(str(case)) for case in cases), [], []
    print(f"\n{threads} thread(s); torch's microseconds, and the speed-up")
    print(f"{'':{width}}{'forward':>20}{'and backward':>20}")
    for case in cases:
        times = _times(case, threads)
        speedups.append([each["torch"] / each["ours"] for each in times])
        slow += (each["torch"] / each["ours"] for each in times if each["torch"] > _SLOW_SECONDS)
        cells = (
            f"{each['torch'] * 1e6:12.1f}{each['torch'] / each['ours']:7.2f}x" for each in times
        )
        print(f"{case!s:{width}}{''.join(cells)}", flush=True)
    means = (f"{statistics.geometric_mean(each):19.2f}x" for each in zip(*speedups, strict=True))
    print(f"{'geometric mean':{width}}{''.join(means)}")
    print(f"the worst of those that take torch over 50 microseconds: {min(slow, default=0):.2f}x")
