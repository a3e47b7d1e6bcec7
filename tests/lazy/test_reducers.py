import collections
import functools
import math
import operator
import pickle

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

import poolsmith as ps
from examples.reducers import local_response_norm, product, value_range, variance
from tests import oracle, support

pytestmark = pytest.mark.kernels

MAX = ps.Reducer(-np.inf, np.maximum)
SUM = ps.Reducer(0, operator.add)
MEAN = ps.Reducer(0, operator.add, finish=operator.truediv)
#: Between them, these meet every strategy.
WINDOWS = [
    ((9, 40, 1), 3, 2),
    ((6, 7, 70), 3, 1),
    ((30, 200, 1), 13, 1),
    ((14, 21, 1), 7, 7),
    ((9, 9, 300), 9, 9),
]


def windows_of(x, kernel, stride):
    return sliding_window_view(x, (kernel, kernel), (0, 1))[::stride, ::stride]


@pytest.mark.parametrize(("shape", "kernel", "stride"), WINDOWS)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_the_examples(dtype, shape, kernel, stride):
    def pooled(x, reducer):
        return ps.pool(x, reducer, kernel, stride, layout="HWC")

    x = support.sample(shape, dtype, special=0.001)
    wide = windows_of(x.astype(np.int64 if dtype == np.int8 else dtype), kernel, stride)
    with np.errstate(invalid="ignore"):
        support.assert_same(pooled(x, value_range), np.ptp(wide, (3, 4)))
        expected = wide.astype(float).var((3, 4))
        np.testing.assert_allclose(pooled(x + x * 0, variance), expected, rtol=1e-5)
    factors = np.random.default_rng(0).choice(dtype([-1, 1, 1, 1, 1, 2]), shape)
    support.assert_same(pooled(factors, product), windows_of(factors, kernel, stride).prod((3, 4)))


def test_a_large_mean_does_not_spoil_the_variance():
    x = np.float32([10_000, 10_001, 10_002, 10_003])
    assert ps.pool(x, variance, 4, 1, padding=[(3, 0)]) == pytest.approx([0, 1 / 4, 2 / 3, 5 / 4])


@pytest.mark.parametrize("size", [2, 5])
def test_local_response_norm_equals_torch_in_one_pass(size):
    x = support.sample((2, 13, 9, 11), np.float32)
    expected = torch.nn.functional.local_response_norm(torch.from_numpy(x), size, 0.01, 0.6, 2)
    e = local_response_norm(x, size, 0.01, 0.6, 2)
    np.testing.assert_allclose(e.eval(), expected, rtol=1e-6)
    assert e.explain().startswith("1 pass, with no temporaries")


@pytest.mark.parametrize("dtype", support.DTYPES, ids=str)
def test_twins_of_the_built_in_reducers(dtype):
    x = support.sample((11, 70), dtype, special=0.02)
    for options in ({}, {"nan": "skip"}, {"pad_mode": "reflect"}):
        support.assert_same(
            ps.pool(x, MAX, 3, 2, 1, **options),
            oracle.pool(x, "max", 3, 2, 1, axes=(0, 1), **options),
        )
    if dtype.itemsize < 8 or oracle.is_float(dtype):
        expected = oracle.pool(x, "sum", (5, 40), 3, 2, axes=(0, 1))
        np.testing.assert_array_equal(
            ps.pool(x, SUM, (5, 40), 3, 2).astype(float), expected.astype(float)
        )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"count_include_pad": True},
        {"divisor": 7},
        {"nan": "skip"},
        {"clamp": (-3, 4)},
        {"dtype": np.int8, "rounding": "floor"},
    ],
)
def test_finish_may_take_the_divisor(options):
    x = support.sample((9, 50), np.float64, special=0.02)
    support.assert_same(ps.pool(x, MEAN, 3, 2, 1, **options), ps.avg_pool(x, 3, 2, 1, **options))


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("choices", [(1, 0), (0.5, 0), (2**40, -1)])
def test_where_may_choose_between_plain_numbers(dtype, choices):
    x, count = dtype([1, 2, -9, 4]), ps.Reducer(0, np.add, lambda x: np.where(x != -9, *choices))
    assert ps.pool(x, count, 2).tolist() == [2 * choices[0], sum(choices)]


def test_it_serves_every_kind_of_call():
    x = support.sample((6, 10), np.float32)
    support.assert_same(ps.global_pool(x, MEAN), ps.global_pool(x, "avg"))
    support.assert_same(ps.adaptive_pool(x, MEAN, (4, 3)), ps.adaptive_pool(x, "avg", (4, 3)))
    restored = pickle.loads(pickle.dumps(ps.Pool(MEAN, 2)))
    support.assert_same(restored(x), ps.avg_pool(x, 2))
    support.assert_same(((ps.lazy(x) + 1).pool(MAX, 2) * 2).eval(), (ps.max_pool(x, 2) + 1) * 2)
    assert "a custom reducer" in restored.explain(x)


@pytest.mark.indirect
def test_it_serves_shapes_that_never_repeat():
    for size in range(150, 160):
        x = support.sample((9, size), np.uint8)
        np.testing.assert_array_equal(ps.pool(x, SUM, 3, 2, 1), ps.sum_pool(x, 3, 2, 1))


@pytest.mark.parametrize(
    ("reducer", "expected"),
    [
        (ps.Reducer(0, operator.add, lambda x: x * x), lambda w: (w * w).sum(1)),
        (ps.Reducer(0, operator.add, lambda x: -(x**3) // 7), lambda w: (-(w**3) // 7).sum(1)),
        (ps.Reducer(0, operator.add, lambda x: x > 100), lambda w: (w > 100).sum(1)),
        (ps.Reducer(0, operator.add, lambda x: 1), lambda w: (w * 0 + 1).sum(1)),
        (
            ps.Reducer(0, np.maximum, lambda x: abs(x - 200) << 9),
            lambda w: abs(w - 200).max(1) << 9,
        ),
        (ps.Reducer(0, operator.xor, lambda x: x * -3), lambda w: np.bitwise_xor.reduce(w * -3, 1)),
        (
            ps.Reducer(0, operator.add, finish=lambda s, n: s * s // n - 10**6),
            lambda w: w.sum(1) ** 2 // w.shape[1] - 10**6,
        ),
        (
            ps.Reducer(-1, np.maximum, lambda x: np.where(x % 2 == 0, x, -1)),
            lambda w: np.where(w % 2 == 0, w, -1).max(1, initial=-1),
        ),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_integers_never_wrap_within_64_bits(dtype, reducer, expected):
    for taps in (2, 129, 258):
        x = support.sample((40, taps), dtype, special=0.5)
        x[0], x[1] = oracle.limits(dtype)
        np.testing.assert_array_equal(
            ps.pool(x, reducer, taps, axes=1)[:, 0], expected(x.astype(np.int64))
        )


@pytest.mark.parametrize(
    ("reducer", "source", "result"),
    [
        (MAX, np.uint8, np.uint8),
        (SUM, np.uint8, np.int64),
        (SUM, np.uint64, np.uint64),
        (SUM, np.float16, np.float16),
        (MEAN, np.uint8, np.float64),
        (ps.Reducer(np.float64(0), operator.add), np.float32, np.float32),
        (ps.Reducer(1.0, operator.mul), np.int8, np.float64),
        (ps.Reducer(False, operator.or_, np.isnan), np.float32, bool),
        (ps.Reducer(0, operator.add, np.square, np.sqrt), np.uint8, np.float64),
    ],
)
def test_the_dtype_of_the_result(reducer, source, result):
    assert ps.pool(np.ones(4, source), reducer, 2).dtype == result


def log_add(a, b):
    most = np.maximum(a, b)
    return most + np.log(np.exp(a - most) + np.exp(b - most))


@pytest.mark.parametrize(
    "reducer",
    [
        ps.Reducer(1, lambda a, b: a * 0.5 + b, ordered=True),
        # These break a law that they claim, and so are folded in order too.
        ps.Reducer(0, lambda a, b: np.where(a != 0, a, b)),
        ps.Reducer(5, operator.add),
        ps.Reducer(-20, np.maximum),
        ps.Reducer(-np.inf, log_add),
    ],
)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("kernel", "nan"), [(3, "propagate"), (40, "skip")])
def test_an_ordered_fold_is_that_of_python(kernel, nan, order, reducer):
    x = np.asarray(support.sample((5, 60), np.float64) - 30, order=order)
    x[2, ::3] = np.nan if nan == "skip" else 0
    result = ps.pool(x, reducer, (2, kernel), 1, 1, nan=nan)
    for i, j in np.ndindex(result.shape):
        taps = x[max(i - 1, 0) : i + 1, max(j - 1, 0) : j + kernel - 1].ravel()
        expected = functools.reduce(reducer.combine, taps[taps == taps], reducer.identity)
        assert result[i, j] == pytest.approx(expected, rel=1e-13)
    assert "tap by tap" in ps.Pool(reducer, 2).explain(x)


def test_a_lawful_reducer_is_regrouped():
    for reducer in (MAX, SUM, product, value_range, variance):
        assert "tap by tap" not in ps.Pool(reducer, 2).explain(np.ones(4))


def test_nan_that_a_lift_makes_is_not_skipped():
    roots = ps.Reducer(-np.inf, np.maximum, np.sqrt)
    result = ps.pool([4, np.nan, -1, 9, 9, -1], roots, 2, nan="skip")
    support.assert_same(result, np.array([2, np.nan, np.nan]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            (0, lambda a, b: a if a > b else b),
            r"in a Reducer's combine: .*numpy.where\(test, a, b\)",
        ),
        ((0, max), r"numpy.maximum\(a, b\)"),
        ((0, operator.add, math.sqrt), "in a Reducer's lift: .*numpy.sqrt"),
        ((0, operator.add, np.float32), "astype"),
        ((0, lambda a, b: np.array([a, b]).sum()), "cannot be put in an array"),
        ((0, lambda a, b: np.mean([a, b])), "cannot be put in an array"),
        ((0, operator.add, np.sum), "numpy.sum cannot be traced"),
        ((0, np.hypot), "numpy.hypot cannot be fused"),
        ((0, lambda a: a), r"combine\(<traced float64>, <traced float64>\) cannot be traced"),
        ((0, lambda a, b: None), "returned None: it must return one number"),
        ((0, lambda a, b: a + np.ones(2)), "must be one number"),
        (((0, 0), operator.add, lambda x: (x, x), sum), "a tuple of 2 numbers"),
        (((0, 0), operator.add), "needs both lift= and finish="),
        (("0", operator.add), "identity='0'"),
        ((np.complex64(0), operator.add), "identity.dtype"),
        ((0, None), "combine=None"),
        ((0, lambda a, b: sum([a] * 999, b)), "at most 256 operations"),
    ],
)
def test_what_cannot_be_traced_says_what_to_write(arguments, message):
    with pytest.raises(ps.PoolError, match=message):
        ps.pool(np.ones(4), ps.Reducer(*arguments), 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ps.pool(x, np.add, 2), "wrapped in a poolsmith.Reducer"),
        (lambda x: ps.pool(x, MAX, 2, return_indices=True), "applies to 'max' and 'min'"),
        (lambda x: ps.pool(x.astype(np.uint8), MAX, 2, quant=ps.Quant(1.0)), "stored codes"),
        (lambda x: ps.Pool(MAX, 2).grad(x, x[:2]), "only the built-in reducers"),
    ],
)
def test_what_a_custom_reducer_does_not_offer(call, message):
    with pytest.raises(ps.PoolError, match=message):
        call(np.ones(4))


def test_uint64_stays_exact():
    x = np.uint64([2**53 + 1] * 2)
    mean = ps.Reducer(0, np.add, finish=lambda total, n: total // n)
    pair = collections.namedtuple("Pair", "total count")
    counted = ps.Reducer(
        pair(0, 0),
        lambda a, b: (a.total + b.total, a.count + b.count),
        lambda x: (x, 1),
        lambda s: s.total // s.count,
    )
    for reducer in (mean, counted):
        support.assert_same(ps.pool(x, reducer, 2), x[:1])
    for identity in (-1, np.int64(0)):
        with pytest.raises(ps.PoolError, match="identity: no integer dtype holds both uint64 and"):
            ps.pool(x, ps.Reducer(identity, np.maximum), 2)


def test_a_saturating_sum_is_seen_to_need_its_order():
    saturating = ps.Reducer(0, lambda a, b: np.clip(a + b, -128, 127))
    assert ps.pool(np.int8([100, 100, -100, -100]), saturating, 4).tolist() == [-73]
