"""What is fused, what is compiled, and what is allocated."""

import re
import tracemalloc

import numpy as np
import pytest

import poolsmith as ps
from poolsmith.plan import kernels
from tests import support

X = support.sample((4, 200, 210), np.float32)
CHW = {"layout": "CHW"}


def pooled(e, op="max"):
    return e.pool(op, 3, 2, 1, **CHW)


@pytest.mark.parametrize(
    ("build", "passes"),
    [
        (lambda e: pooled((e * 2 + X).maximum(0).pad(1, **CHW)) * 0.5, 1),
        (
            lambda e: pooled(
                e.pad([(1, 0), 0], **CHW) - e.pad([(0, 1), 0], mode="edge", **CHW) * 2
            ),
            1,
        ),
        (lambda e: pooled(e.crop(150, **CHW)).crop(20, **CHW) + 1, 1),
        (lambda e: pooled(e, "avg").pad(2, value=3, **CHW) * 2, 1),
        (lambda e: e / (e * e).pool("avg", 3, 1, 1, axes=0), 1),
        (lambda e: pooled(e) * pooled(e), 1),
        (lambda e: pooled(e * 2, "avg").unpool(X[:, ::2, ::2] * 3) * (e > 0), 1),
        (lambda e: pooled(e * 2).unpool(X[:, ::2, ::2], "all") * (e > 0), 2),
        (lambda e: pooled(pooled(e * 2).sqrt().pad(1, **CHW), "avg") + 1, 2),
        (lambda e: pooled(e) - pooled(e, "min"), 2),
        (lambda e: e - e.global_pool("avg", **CHW), 2),
        (lambda e: pooled(pooled(pooled(e))), 3),
    ],
)
def test_only_what_lies_between_poolings_is_stored(build, passes):
    e = build(ps.lazy(X))
    summary = e.explain().splitlines()[0]
    assert summary.startswith(f"{passes} pass")
    stored = int(re.sub(r"\D", "", summary.partition("with")[2]) or 0)
    assert (stored == 0) == (passes == 1)
    assert stored < X.nbytes / 3
    e.eval(threads=1)
    tracemalloc.start()
    result = e.eval(threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes - stored < 40 * X.strides[1]


def test_explain_says_what_each_pass_fused():
    e = pooled((pooled(ps.lazy(X) * 2 + X[0], "avg") - 1).pad(1, **CHW)).astype(np.float16)
    lines = [line.strip() for line in e.explain().splitlines() if "Schedule" not in line]
    assert lines == [
        "2 passes, with 168,000 bytes of temporaries.",
        "Pass 1 writes a temporary, float32 (4, 100, 105).",
        "Reads: 2 arrays, 1 scalar",
        "Fused before: multiply, add",
        "Pooling: avg over axes (1, 2), kernel 3x3, stride 2x2",
        "Fused after: nothing",
        "Pass 2 writes the result, float16 (4, 51, 54).",
        "Reads: 2 scalars, pass 1",
        "Fused before: subtract, pad",
        "Pooling: max over axes (1, 2), kernel 3x3, stride 2x2",
        "Fused after: astype(float16)",
    ]


def test_scalars_offsets_and_new_arrays_compile_nothing():
    def run(x, scale, low, value, offset):
        e = (ps.lazy(x) * scale + low).clip(low, scale).crop(90, offset, **CHW)
        result = (pooled(e.pad(1, value=value, **CHW)) / scale).eval()
        kept = np.clip(x * scale + low, low, scale)[:, offset : offset + 90, offset : offset + 90]
        padded = np.pad(kept, [(0, 0), (1, 1), (1, 1)], constant_values=value)
        return result, padded, scale

    run(X, 2.0, 0, 1, 0)
    before = kernels._library.cache_info().misses
    runs = [
        run(X * n, *given)
        for n, given in enumerate([(1, 1, 1, 1), (7.5, -3, 0, 40), (0.5, 0.5, -np.inf, 9)])
    ]
    assert kernels._library.cache_info().misses == before
    for result, padded, scale in runs:
        support.assert_same(result, ps.max_pool(padded, 3, 2, 1, **CHW) / scale)


def test_building_and_explaining_compile_nothing(python, tmp_path):
    script = "print((ps.lazy([1.0, 2.0]) * 2).pool(ps.Reducer(0, np.add), 2).explain()[:6])"
    assert python(script, POOLSMITH_CACHE_DIR=tmp_path) == "1 pass"
    assert not list(tmp_path.rglob("*"))


def test_a_long_expression_is_cut_into_passes():
    arrays = support.sample((1500, 37), np.int32)
    total = sum(map(ps.lazy, arrays))
    support.assert_same(total.pool("max", 2).eval(), ps.max_pool(arrays.sum(0, np.int32), 2))


def test_shared_operands_are_not_multiplied_out():
    e, x = ps.lazy(np.arange(300)), np.arange(300)
    for _ in range(100):
        e, x = e * e + e, x * x + x
    for _ in range(40):
        e, x = e.pad([(1, 0)]) + e.pad([(0, 1)]), np.pad(x, (1, 0)) + np.pad(x, (0, 1))
    support.assert_same(e.eval(), x)


def test_a_long_chain_of_poolings_frees_what_it_is_done_with():
    e = ps.lazy(np.eye(1, 50_000, dtype=np.uint8)[0])
    for _ in range(1200):
        e = e.pool("max", 3, 1, 1)
    assert e.eval().sum() == 1201
    tracemalloc.start()
    e.eval()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 50_000


def test_a_deep_formula_needs_no_deep_stack():
    e, x = ps.lazy(X[0, 0]), X[0, 0]
    for divisor in range(40, 20, -1):
        e, x = e % divisor, x % divisor
    support.assert_same(e.eval(), x)
