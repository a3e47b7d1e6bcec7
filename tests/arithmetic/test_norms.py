import math

import numpy as np
import pytest

import poolsmith as ps
from tests import oracle, support

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("nan", ["propagate", "skip"])
@pytest.mark.parametrize("p", [0.3, 1, 2, 3, 2.5, 100, math.inf])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.uint64])
def test_equals_the_oracle(dtype, p, nan):
    x = support.sample((12, 40), dtype, special=0.02)
    expected = oracle.pool(x, "lp", 3, 2, 3, axes=(0, 1), p=p, nan=nan)
    result = ps.lp_pool(x, 3, 2, 3, p=p, nan=nan)
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(result, expected, rtol=max(1e-13, np.finfo(result.dtype).eps))


@pytest.mark.parametrize("p", [0.7, 2, 7.5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neither_huge_nor_tiny_values_are_lost(dtype, p):
    limits = np.finfo(dtype)
    x = np.repeat(np.geomspace(limits.tiny, limits.max / 4, 300, dtype=dtype), 2)
    np.testing.assert_allclose(
        ps.lp_pool(x, 2, p=p), x[::2] * 2 ** (1 / p), rtol=max(1e-12, 2 * limits.eps)
    )
    assert ps.lp_pool(np.array([limits.smallest_subnormal, 0]), 2, p=p) == limits.smallest_subnormal


@pytest.mark.parametrize("p", [1e-20, 0.01, 0.3, 3, 7.7])
def test_the_norm_of_one_number_is_that_number(p):
    x = np.stack([np.arange(256), np.zeros(256)], axis=1).astype(np.uint8)
    assert (ps.lp_pool(x, (1, 2), p=p, dtype=np.uint8, rounding="floor") == x[:, :1]).all()
    np.testing.assert_allclose(ps.lp_pool(x, (1, 2), p=p), x[:, :1], rtol=1e-14)
