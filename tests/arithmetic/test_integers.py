import numpy as np
import pytest

import poolsmith as ps
from tests import oracle, support

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("rounding", oracle.ROUND)
@pytest.mark.parametrize("dtype", support.INTEGERS, ids=str)
def test_averages_are_exact_at_the_extremes(dtype, rounding):
    x = support.sample((40, 14), dtype, special=0.6)
    x[:8] = support.sample((8, 14), np.int8).astype(dtype) >> 5
    support.assert_pools_right(x, "avg", 6, 1, 5, axes=[1], rounding=rounding)


@pytest.mark.parametrize("taps", [2, 3, 4, 6, 9, 25, 49, 82, 169, 256, 257, 1000])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_every_sum_of_bytes_is_divided_exactly(dtype, taps):
    totals = np.arange(255 * taps + 1)[:: 1 if taps < 1000 else 37]
    lowest = np.iinfo(dtype).min
    x = ((totals + np.arange(taps)[:, None]) // taps + lowest).astype(dtype)
    # Ties are exact in float64, and nothing else comes within its error of one.
    expected = np.rint(totals / taps + lowest).astype(dtype)
    support.assert_same(ps.global_pool(x, "avg", axes=0, keepdims=False), expected)


@pytest.mark.parametrize("result", support.INTEGERS, ids=str)
@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
def test_sums_saturate(dtype, result):
    x = support.sample(300, dtype, special=0.4)
    x[:100] >>= np.iinfo(dtype).bits - 7
    support.assert_pools_right(x, "sum", 3, 1, axes=[0], dtype=result)


@pytest.mark.parametrize("dtype", [bool, *support.INTEGERS], ids=str)
def test_sums_widen_as_numpy_does(dtype):
    x = np.ones(4, dtype)
    assert ps.sum_pool(x, 2).dtype == x.sum().dtype


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64, np.uint64])
def test_accumulators_grow_with_the_window(dtype):
    for value in oracle.limits(dtype):
        x = np.broadcast_to(np.full(4099, value, dtype), (4099, 4099))
        assert ps.global_pool(x, "avg").item() == value


@pytest.mark.parametrize("divisor", [1, 3, 2**31, 2**48])
@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_any_divisor(dtype, divisor):
    x = support.sample(50, dtype, special=0.3)
    support.assert_pools_right(x, "avg", 4, 1, axes=[0], divisor=divisor)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_wide_integers_average_to_floats(dtype):
    x = support.sample(200, dtype, special=0.3)
    x[:100] >>= np.iinfo(dtype).bits - 4
    expected = oracle.pool(x, "avg", 3, 1, axes=[0], dtype=np.float64)
    np.testing.assert_allclose(ps.avg_pool(x, 3, 1, dtype=np.float64), expected, rtol=2**-51)


@pytest.mark.parametrize("dtype", support.DTYPES, ids=str)
def test_empty_windows(dtype):
    x, (low, high) = np.ones(1, dtype), oracle.limits(dtype)
    expected = {"max": low, "min": high, "sum": 0, "avg": np.nan if oracle.is_float(dtype) else 0}
    for op, value in expected.items():
        if (op, dtype) != ("avg", bool):
            np.testing.assert_array_equal(ps.pool(x, op, 1, 1, 1).tolist(), [value, 1, value])
