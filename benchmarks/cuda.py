"""The CUDA back end, beside torch eager, torch.compile, and a copy of as many bytes."""

import argparse
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
import torch._functorch.config

from benchmarks.cases import WORKLOADS, Case, read_cases

_BATCH, _CALLS, _ROUNDS = 256, 20, 7
_TOLERANCES = {"float32": (1e-5, 0), "float16": (1e-3, 1e-7), "uint8": (0, 0.501)}
Call = Callable[[], torch.Tensor]


def _cases() -> Iterator[Case]:
    for case in read_cases(WORKLOADS, "cnn"):
        if case.batch == 1:
            for dtype in ("uint8",) if case.dtype == "uint8" else ("float32", "float16"):
                yield replace(case, batch=_BATCH, dtype=dtype)
                if dtype != "uint8":
                    yield replace(case, batch=_BATCH, dtype=dtype, op=f"grad_{case.op}")


def _torch_call(case: Case, x: torch.Tensor, upstream: torch.Tensor, compiles: bool) -> Call:
    pool = case.torch_function()
    if case.is_global:
        pool = torch.nn.AdaptiveAvgPool2d(1) if case.forward == "avg" else pool

    def forward(given: torch.Tensor) -> torch.Tensor:
        # torch pools no integers on CUDA, and float16 holds bytes exactly.
        return pool(given) if given.is_floating_point() else pool(given.half()).round().byte()

    run = torch.compile(forward, dynamic=False) if compiles else forward
    if not case.is_gradient:
        return lambda: run(x)
    x = x.detach().requires_grad_()
    if case.forward == "max":  # `Pool.grad` finds the indices afresh, so torch does too.
        return lambda: torch.autograd.grad(run(x), x, upstream)[0]
    y = run(x)
    return lambda: torch.autograd.grad(y, x, upstream, retain_graph=True)[0]


def _seconds(call: Callable[[], object]) -> float:
    """Of calls queued one after another, so that the host's share counts if it is the greater."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    start.record()
    for _ in range(_CALLS):
        call()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / 1e3 / _CALLS


def _measure(case: Case) -> dict[str, float]:
    dtype, shape = (
        getattr(torch, case.dtype),
        (case.batch, *replace(case, batch=1).data().shape[1:]),
    )
    x, upstream = ((torch.rand(s, device="cuda") * 255).to(dtype) for s in (shape, case.out_shape))
    first = (lambda t: t.movedim(-1, 1)) if case.last else (lambda t: t)
    torch.compiler.reset()
    torch._functorch.config.donated_buffer = False  # A compiled backward pass then runs again.
    calls = {"ours": case.poolsmith(x, None, upstream)}
    for name in ("eager", "compile"):
        calls[name] = _torch_call(case, first(x), first(upstream), name == "compile")
    # In other layouts and dtypes, torch's own results are not always right.
    some = (first(each)[:4].float().contiguous() for each in (x, upstream))
    result, expected = calls["ours"](), _torch_call(case, *some, compiles=False)()
    if not torch.allclose(first(result)[:4].float(), expected, *_TOLERANCES[case.dtype]):
        print(f"(poolsmith is WRONG on {case.op} {case})")
    read = {"grad_avg": [upstream], "grad_max": [x, upstream]}.get(case.op, [x])
    half = torch.empty(
        sum(t.nbytes for t in (*read, result)) // 2, dtype=torch.uint8, device="cuda"
    )
    other = torch.empty_like(half)
    calls["copy"] = lambda: other.copy_(half)
    rounds = [{name: _seconds(call) for name, call in calls.items()} for _ in range(_ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in calls}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda")
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    only, speedups, met = parser.parse_args().only, dict[str, list[float]](), []
    print(f"{torch.cuda.get_device_name()}, batch {_BATCH}")
    print(f"{'':40}{'poolsmith, us':>14}{'over eager':>12}{'over compile':>14}{'of copy':>9}")
    for case in _cases():
        if only in (name := f"{case.op} {case}"):
            ours, eager, compiled, copy = _measure(case).values()
            ratios = f"{eager / ours:11.2f}x{compiled / ours:13.2f}x{copy / ours:9.0%}"
            print(f"{name:40}{ours * 1e6:14.1f}{ratios}", flush=True)
            group = f"{case.dtype} {'backward' if case.is_gradient else 'forward'}"
            speedups.setdefault(group, []).append(eager / ours)
            met.append(eager >= 2 * ours or copy >= 0.85 * ours)
    for group, each in speedups.items():
        print(f"{group}: geometric mean {statistics.geometric_mean(each):.2f}x torch eager")
    print(f"at least 2x torch eager, or 85% of a copy's bandwidth: {sum(met)} of {len(met)}")


if __name__ == "__main__":
    main()
