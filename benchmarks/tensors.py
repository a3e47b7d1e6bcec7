"""`poolsmith.torch` beside `torch.nn.functional`, forward and with the backward pass."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

import poolsmith.torch
from benchmarks.cases import Case
from benchmarks.floor import floor
from benchmarks.timing import Contest

_SLOW_SECONDS = 50e-6


def _trained(function: Any, x: torch.Tensor, upstream: torch.Tensor) -> torch.Tensor:
    y = function(x)
    return torch.autograd.grad(y[0] if isinstance(y, tuple) else y, x, upstream)[0]


def contest(case: Case, trains: bool) -> Contest:
    x, upstream = (
        torch.from_numpy(case.channels_first(each)) for each in (case.data(), case.upstream())
    )
    ours, theirs = (
        partial(_trained, function, x.detach().requires_grad_(), upstream)
        if trains
        else partial(function, x)
        for function in (case.torch_function(poolsmith.torch), case.torch_function())
    )
    tolerance = 1e-2 if x.element_size() == 2 else 1e-4
    torch.testing.assert_close(ours(), theirs(), atol=tolerance, rtol=tolerance)
    written = upstream.nbytes + trains * (upstream.nbytes + x.nbytes)
    least = floor(case.data(), written, torch.get_num_threads())
    return Contest(f"{case}{' and backward' * trains}", ours, least, {"torch": theirs})


def report_calls(cases: Sequence[Case], threads: int) -> None:
    torch.set_num_threads(threads)
    cases = [replace(case, op=case.forward) for case in cases if "float" in case.dtype]
    width, speedups, slow = max(len(str(case)) for case in cases), [], []
    print(f"\n{threads} thread(s); torch's microseconds, and the speed-up")
    print(f"{'':{width}}{'forward':>20}{'and backward':>20}")
    for case in cases:
        both = [contest(case, trains).settle(threads) for trains in (False, True)]
        speedups.append([each.speedup for each in both])
        slow += (each.speedup for each in both if each.peers["torch"] > _SLOW_SECONDS)
        cells = (f"{each.peers['torch'] * 1e6:12.1f}{each.speedup:7.2f}x" for each in both)
        print(f"{case!s:{width}}{''.join(cells)}", flush=True)
    means = (f"{statistics.geometric_mean(each):19.2f}x" for each in zip(*speedups, strict=True))
    print(f"{'geometric mean':{width}}{''.join(means)}")
    print(f"the worst of those that take torch over 50 microseconds: {min(slow, default=0):.2f}x")
