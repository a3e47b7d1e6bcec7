import dask.array
import numpy as np
import pytest

import poolsmith as ps
from poolsmith.image import pyramid
from tests import oracle, support


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32])
@pytest.mark.parametrize("op", ["avg", "max", "sum"])
def test_each_level_is_one_pooling_of_the_original(op, dtype):
    x = support.sample((37, 16, 2), dtype, special=0.001)
    windows = [(2, 2), (4, 4), (8, 8), (16, 16), (32, 16), (64, 16)]
    for given in (x, dask.array.from_array(x, (10, 7, 2)))[: 1 + (op == "avg")]:
        for level, window in zip(pyramid(given, op, layout="HWC"), windows, strict=True):
            assert isinstance(level, type(given))
            counts = [-(-size // n) for size, n in zip(x.shape, window, strict=False)]
            support.assert_same(
                np.asarray(level), oracle.pool(x, op, window, axes=(0, 1), output_size=counts)
            )


def test_edges_are_not_darkened_and_small_values_are_not_rounded_away():
    assert all((level == 255).all() for level in pyramid(np.full((45, 27), 255, np.uint8)))
    assert pyramid(np.uint8([1, 0, 1, 1, 0, 1, 1, 1] * 8))[-1].item() == 1


def test_factors_by_axis_and_by_level():
    def shapes(*given, **options):
        return [level.shape for level in pyramid(np.zeros((9, 8, 4)), "avg", *given, **options)]

    assert shapes((3, 2, 1)) == [(3, 4, 4), (1, 2, 4), (1, 1, 4)]
    assert shapes([(2, 2, 1), (2, 2, 2)]) == [(5, 4, 4), (3, 2, 2)]
    assert shapes([(2, 1)], 5, axes=(2, 0)) == [(9, 8, 2), *[(9, 8, 1)] * 4]
    assert shapes(2, 0, layout="HWC") == shapes(1, layout="HWC") == []
    with pytest.raises(ps.PoolError, match="channels could be first or last"):
        shapes()
