import math

import numpy as np
import pytest

import poolsmith as ps
from tests import oracle, support

pytestmark = pytest.mark.kernels

HALVES = support.FLOATS[:2]


def every_value(half):
    return np.arange(1 << 16, dtype=np.uint16).view(half)


def widened(x):
    with np.errstate(invalid="ignore"):
        return x.astype(np.float64)


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_every_half_widens_exactly(half):
    x = every_value(half)
    np.testing.assert_array_equal(ps.sum_pool(x, 1, dtype=np.float64), widened(x))


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("half", HALVES, ids=str)
def test_halves_round_to_nearest_even(half, source):
    values = widened(every_value(half)[: 1 << 15])
    finite = values[np.isfinite(values)]
    # Infinity takes the place of the number after the greatest.
    steps = np.append(finite, 2 * finite[-1] - finite[-2])
    ties, below = ((steps[:-1] + steps[1:]) / 2).astype(source), np.arange(len(finite))
    x = np.stack([finite, np.nextafter(ties, -1), ties, np.nextafter(ties, np.inf)], dtype=source)
    expected = np.stack([below, below, below + below % 2, below + 1])
    for sign, bit in ((1, 0), (-1, 1 << 15)):
        result = ps.max_pool(sign * x, 1, dtype=half)
        np.testing.assert_array_equal(result.view(np.uint16), expected | bit)
    special = np.array([np.nan, np.inf, -np.inf, np.finfo(source).max], source)
    rounded = widened(ps.max_pool(special, 1, dtype=half))
    np.testing.assert_array_equal(rounded, [np.nan, np.inf, -np.inf, np.inf])


@pytest.mark.parametrize("op", ["max", "min"])
@pytest.mark.parametrize("dtype", support.FLOATS, ids=str)
def test_extremes_return_the_bits_of_an_input(dtype, op):
    bits = support.sample((1 << 16, 3), f"u{dtype.itemsize}")
    result = ps.pool(bits.view(dtype), op, (1, 3))
    np.testing.assert_array_equal(widened(result)[:, 0], getattr(widened(bits.view(dtype)), op)(1))
    returned = (result.view(bits.dtype) == bits).any(axis=1)
    assert (returned | np.isnan(widened(result)[:, 0])).all()


@pytest.mark.parametrize("op", ["max", "min"])
@pytest.mark.parametrize(
    "geometry", [(3, 1, 1), (3, 2, 1), (2, 2, 0), (5, 1, 2), (9, 1, 4), (7, 7, 0)]
)
@pytest.mark.parametrize("shape", [(3, 9, 21, 1), (1, 14, 21, 3), (1, 14, 14, 16)])
def test_a_single_nan_is_found_wherever_it_lies(shape, geometry, op):
    clean = support.sample(shape, np.float32)
    expected = oracle.pool(clean, op, *geometry, axes=(1, 2))
    for position in range(0, clean.size, shape[-1] + (shape[-1] > 1)):
        x = clean.copy()
        x.flat[position] = np.nan
        touched = ps.max_pool(np.isnan(x), *geometry, axes=(1, 2))
        np.testing.assert_array_equal(
            ps.pool(x, op, *geometry, axes=(1, 2)), np.where(touched, np.nan, expected)
        )
        # After a NaN, some calls are made with care. These use them up, so each NaN is a surprise.
        for _ in range(40):
            result = ps.pool(clean, op, *geometry, axes=(1, 2))
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("rounding", oracle.ROUND)
@pytest.mark.parametrize("result", [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_floats_round_and_saturate_to_integers(source, result, rounding):
    marks = np.concatenate([np.arange(0, 4, 0.25), 2.0 ** np.arange(66), [127.5, 255.5]]).astype(
        source
    )
    near = np.concatenate(
        [marks, np.nextafter(marks, -1), np.nextafter(marks, np.inf), [np.inf, np.nan]]
    )
    x = np.concatenate([near, -near], dtype=source)
    support.assert_pools_right(x, "max", 1, axes=[0], dtype=result, rounding=rounding)


@pytest.mark.parametrize(
    ("shape", "kernel", "stride"),
    [
        ((1 << 22, 1), 1 << 22, 1),
        ((1 << 18, 16), 1 << 18, 1),
        ((100_100, 1), 100_000, 1),
        ((1 << 14, 512), 1 << 14, 1),
    ],
)
def test_long_sums_keep_their_digits(shape, kernel, stride):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(ps.avg_pool(x, kernel, stride, axes=0), x[0, 0], rtol=2e-6)


@pytest.mark.parametrize("kernel", [3, 25, 101])
@pytest.mark.parametrize("outlier", [np.nan, np.inf, 1e30])
def test_an_outlier_leaves_no_trace_outside_its_windows(outlier, kernel):
    x = np.ones((150, 400), np.float32)
    x[60, 200] = outlier
    result, reach = ps.avg_pool(x, kernel, 1, "same"), kernel // 2
    assert (result != 1).sum() == kernel**2
    assert (result[60 - reach : 61 + reach, 200 - reach : 201 + reach] != 1).all()


@pytest.mark.parametrize("dtype", support.FLOATS, ids=str)
def test_clamp_keeps_nan_and_rounds_its_bounds(dtype):
    x = np.array([np.nan, -math.inf, 0.05, 0.5, 7], dtype)
    expected = np.array([np.nan, 0.1, 0.1, 0.5, 6], dtype)
    for op in ("max", "avg"):
        support.assert_same(ps.pool(x, op, 1, clamp=(0.1, 6)), expected)
