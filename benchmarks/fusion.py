"""Lazy expressions beside NumPy and torch.compile, and custom reducers beside the built-in ones."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

import poolsmith as ps
from benchmarks.cases import Case
from benchmarks.floor import floor
from benchmarks.timing import peak_bytes, race
from examples.reducers import local_response_norm


class Chain(NamedTuple):
    """Each function takes `a` and `b` of one shape, and `c` with a value for each channel."""

    #: Given `ps.lazy` and the method, it is fused; given `np.asarray` and `ps.pool`, stepwise.
    ours: Callable[..., Any]
    torch: Callable[..., torch.Tensor]
    arrays_read: int = 1


def _stepwise_norm(a: np.ndarray, pool: Callable[..., Any]) -> Any:
    if isinstance(a, ps.Expression):
        return local_response_norm(a, 5)
    return a / (1 + 1e-4 * ps.avg_pool(a * a, 5, 1, 2, axes=1, count_include_pad=True)) ** 0.75


def _pad(a: Any) -> Any:
    pads = [(0, 0), (0, 0), (1, 1), (1, 1)]
    return a.pad(pads) if isinstance(a, ps.Expression) else np.pad(a, pads)


CHAINS = {
    "scale+add+relu+max3/2": Chain(
        lambda a, b, c, pool: pool(np.maximum(a * 0.5 + b, 0), "max", 3, 2),
        lambda a, b, c: functional.max_pool2d(torch.relu(a * 0.5 + b), 3, 2),
        arrays_read=2,
    ),
    "norm+relu+pad+max3/2": Chain(
        lambda a, b, c, pool: pool(_pad(np.maximum(a * c + c, 0)), "max", 3, 2) * 0.5,
        lambda a, b, c: (
            functional.max_pool2d(functional.pad(torch.relu(a * c + c), [1] * 4), 3, 2) * 0.5
        ),
    ),
    "product+avg2/2": Chain(
        lambda a, b, c, pool: pool(a * b, "avg", 2, 2),
        lambda a, b, c: functional.avg_pool2d(a * b, 2, 2),
        arrays_read=2,
    ),
    "peaks max3/1": Chain(
        lambda a, b, c, pool: np.where(pool(a, "max", 3, 1, 1) == a, a, 0),
        lambda a, b, c: torch.where(functional.max_pool2d(a, 3, 1, 1) == a, a, 0),
    ),
    "local rms 15/1": Chain(
        lambda a, b, c, pool: np.sqrt(pool(a * a, "avg", 15, 1, 7)),
        lambda a, b, c: functional.avg_pool2d(a * a, 15, 1, 7, count_include_pad=False).sqrt(),
    ),
    "global error": Chain(
        lambda a, b, c, pool: pool(abs(a - b), "avg", a.shape[2:]),
        lambda a, b, c: (a - b).abs().mean((2, 3), keepdim=True),
        arrays_read=2,
    ),
    "response norm": Chain(
        lambda a, b, c, pool: _stepwise_norm(a, pool),
        lambda a, b, c: functional.local_response_norm(a, 5),
    ),
    "scale+add+relu": Chain(
        lambda a, b, c, pool: np.maximum(a * 0.5 + b, 0),
        lambda a, b, c: torch.relu(a * 0.5 + b),
        arrays_read=2,
    ),
}
#: The first has 26 MB in each input, and the second fits in a core's cache.
SHAPES = (8, 64, 112, 112), (1, 48, 37, 45)


def contenders_for(
    chain: Chain, shape: tuple[int, ...], last: bool, threads: int
) -> dict[str, Any]:
    both = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    a, b = np.moveaxis(np.moveaxis(both, 2, -1).copy(), -1, 2) if last else both
    arrays = a, b, np.linspace(-1, 2, shape[1], dtype=np.float32)[:, None, None]
    fused_pool, pool = (
        partial(f, axes=(2, 3), threads=threads) for f in (ps.Expression.pool, ps.pool)
    )
    torch.compiler.reset()
    compiled = partial(torch.compile(chain.torch, dynamic=False), *map(torch.from_numpy, arrays))
    contenders = {
        "lazy": lambda: chain.ours(*map(ps.lazy, arrays), fused_pool).eval(threads=threads),
        "NumPy": partial(chain.ours, *arrays, pool),
        "torch.compile": compiled,
    }
    results = [call() for call in contenders.values()]
    for theirs in results[1:]:
        np.testing.assert_allclose(results[0], theirs, rtol=1e-4, atol=1e-6)
    read = both[: chain.arrays_read]
    return contenders | {"floor": floor(read, results[0].nbytes, threads)}


def _extra_bytes(call: Callable[[], np.ndarray]) -> int:
    peak, result = peak_bytes(call)
    return peak - result.nbytes


def report_chains(threads: int, only: str) -> None:
    """The lazy time includes building the expression."""
    torch.set_num_threads(threads)
    print(f"\n{threads} thread(s), float32; microseconds, then how many times as long others take")
    print(f"{'':46}{'lazy':>9}{'NumPy':>9}{'compile':>9}{'/ floor':>9}{'extra bytes':>13}")
    for shape in SHAPES:
        for name, chain in CHAINS.items():
            for layout in ("first", "last") if only in name else ():
                contenders = contenders_for(chain, shape, layout == "last", threads)
                ours, numpy, compiled, least = race(contenders, threads).values()
                ratios = f"{numpy / ours:8.2f}x{compiled / ours:8.2f}x{ours / least:9.2f}"
                label = f"{name} {'x'.join(map(str, shape))} {layout}"
                print(
                    f"{label:46}{ours * 1e6:9.1f}{ratios}{_extra_bytes(contenders['lazy']):13,}",
                    flush=True,
                )


def report_reducers(cases: list[Case]) -> None:
    twins = {
        "max": ps.Reducer(-np.inf, np.maximum),
        "sum": ps.Reducer(0, lambda a, b: a + b),
        "avg": ps.Reducer(0, lambda a, b: a + b, finish=lambda total, count: total / count),
    }
    print("\ntime of a custom reducer over that of the built-in that it equals, on one thread")
    ratios = {}
    for case in cases:
        x, layout = case.data(), "NHWC" if case.last else "NCHW"
        # A mean of integers that is rounded once is no function that a user would write.
        op = "sum" if case.op == "avg" and "int" in case.dtype else case.op
        geometry = case.kernel, case.stride, case.padding
        calls = {
            each: partial(ps.pool, x, each, *geometry, layout=layout, threads=1)
            for each in (twins[op], op)
        }
        for _ in range(5):  # A shape gets a kernel of its own once it has come back.
            np.testing.assert_array_equal(*(call() for call in calls.values()))
        custom, built_in = race(calls, threads=1, rounds=21).values()
        ratios[f"{case} {op}"] = custom / built_in
    ranked = sorted(ratios, key=ratios.__getitem__)
    print(f"median {ratios[ranked[len(ranked) // 2]]:.2f} over {len(ranked)} cases; the worst:")
    for name in ranked[:-4:-1]:
        print(f"  {ratios[name]:.2f} {name}")
