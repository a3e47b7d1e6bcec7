"""A mean is finite when its inputs are, wherever it runs. Devices and exports have their own."""

import dask.array as da
import ml_dtypes
import numpy as np
import pytest

import poolsmith as ps
from poolsmith.image import pyramid
from poolsmith.runtime import launch
from tests import support

pytestmark = pytest.mark.kernels

#: One for each strategy: the shape, the kernel, the stride and the padding.
PROBLEMS = [
    ((9, 7, 7, 1), 3, 1, 1),
    ((2, 6, 7, 33), 3, 2, 1),
    ((1, 40, 300, 1), 7, 1, 3),
    ((1, 40, 900, 1), (21, 33), 1, (10, 16)),
    ((1, 200, 300, 1), (71, 13), 1, (35, 6)),
    ((1, 1, 5000, 1), (1, 91), 1, 0),
    ((3, 13, 700, 1), (4, 100), (4, 100), 0),
    ((37, 7, 7, 1), 7, 1, 0),
    ((2, 40, 40, 1200), 40, 1, 0),
    ((1, 90, 9, 16), (40, 3), (25, 3), 0),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16])
def test_by_hand(dtype):
    most = ml_dtypes.finfo(dtype).max
    x = np.array([[most] * 4, [-most] * 4, [most, most, -most, -most], [1, 2, 3, 6]], dtype)
    support.assert_same(ps.avg_pool(x, 4, axes=1)[:, 0], np.array([most, -most, 0, 3], dtype))
    x[:, 3] = [np.inf, np.inf, np.nan, -np.inf]
    expected = np.array([np.inf, np.inf, np.nan, -np.inf], dtype)
    support.assert_same(ps.avg_pool(x, 4, axes=1)[:, 0], expected)


def test_with_each_option():
    x, huge = np.float32([3e38, 3e38, np.nan, -3e38, -3e38]), np.float32(3e38)
    assert ps.avg_pool(x[:3], 3, nan="skip") == huge
    assert ps.avg_pool(x, 5, nan="skip", clamp=(-1, 6)) == 0
    assert ps.avg_pool(x[:2], 2, divisor=4) == huge / 2
    assert ps.avg_pool(x[:2], 2, divisor=1) == np.inf
    assert ps.avg_pool(x[:2], 4, padding=1, count_include_pad=True) == huge / 2
    assert ps.adaptive_pool(x[3:], "avg", 1) == -huge
    assert (ps.lazy(x[:2] / 2) * 2).pool("avg", 2).eval() == huge
    assert ps.avg_pool(np.float64([1e308, 1e308, -1e308, -1e308]), 4, dtype=np.int8) == 0
    assert ps.Pool("avg", 2, 1).grad(x[:3], x[:2]).tolist() == [huge / 2, huge, huge / 2]


def test_of_more_of_the_greatest_floats_than_a_float_can_count():
    lowest = np.finfo(np.float32).min
    for cells in (2**24 + 1, 2**25 + 2, 2**25 - 1):
        mean = ps.global_pool(np.broadcast_to(lowest, cells), "avg")
        np.testing.assert_allclose(mean, lowest, rtol=1e-5)


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_huge_values_leave_no_trace_and_others_cost_nothing(problem, monkeypatch):
    shape, *window = problem
    x, made, make = support.noise(shape), [], launch.make_record
    monkeypatch.setattr(launch, "make_record", lambda *given: made.append(1) or make(*given))

    def mean(x):
        return ps.avg_pool(x, *window, layout="NHWC", threads=2)

    x[0, 0, :2, 0], x[0, -1, -1, -1] = (np.inf, np.nan), 1e-45
    before = mean(x)
    ps.sum_pool(np.float32([3e38, 3e38]), 2)  # This leaves the CPU's flag raised.
    assert mean(x).tobytes() == before.tobytes()
    assert not made

    x[-1, -3:, -9:] = 3e38
    after, touched = mean(x), ps.max_pool(x == np.float32(3e38), *window, layout="NHWC")
    assert made
    support.assert_same(after[~touched], before[~touched])
    np.testing.assert_allclose(after, mean(x.astype(np.float64)), rtol=1e-5, atol=1e-6)


@pytest.mark.indirect
def test_on_sizes_that_never_repeat():
    for side in range(90, 100):
        x = np.full((side, side), 3e38, np.float32)
        assert (ps.avg_pool(x, 2, 1, (0, 1)) == x[0, 0]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", [2, 100])
def test_of_sparse_pixels(dtype, kernel):
    most = np.finfo(dtype).max
    coords = [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1], [0, 150, 150]]
    pixels = ps.sparse.Pixels(coords, np.array([most] * 4 + [3], dtype), (1, 200, 200, 1))
    assert ps.sparse.pool(pixels, "avg", kernel, empty="skip").features.tolist() == [[most], [3]]


@pytest.mark.parametrize("value", [np.finfo(float).max, -1e308, 1.0, 2.0**-1060])
@pytest.mark.parametrize("chunks", [None, 16])
def test_where_totals_are_carried_between_poolings(value, chunks):
    x = np.full((67, 90), value)
    x = da.from_array(x, chunks) if chunks else x
    for level in (*pyramid(x), ps.global_pool(x, "avg")):
        np.testing.assert_allclose(level, value, rtol=1e-14 if abs(value) >= 1 else 2.0**-12)
