"""Every small 1-D geometry, through real kernels."""

import itertools

import numpy as np
import pytest

import poolsmith as ps
from tests import oracle


@pytest.mark.parametrize("kernel", [1, 2, 3, 4])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 6])
def test_every_small_geometry(size, kernel):
    # Powers of two name their taps in a sum, so an average shows the taps and the divisor at once.
    x = np.ldexp(np.float32(1), np.arange(size))
    paddings = ["same", "same_lower", *([pair] for pair in itertools.product(range(4), repeat=2))]
    for *geometry, ceil_mode, include_pad in itertools.product(
        (1, 2, 3), paddings, (1, 2), (False, True), (False, True)
    ):
        call = x, "avg", kernel, *geometry
        options = {"axes": [0], "ceil_mode": ceil_mode, "count_include_pad": include_pad}
        try:
            expected = oracle.pool(*call, **options)
        except ValueError:
            with pytest.raises(ps.PoolError, match="no window fits"):
                ps.pool(*call, **options)
        else:
            np.testing.assert_array_equal(ps.pool(*call, **options), expected, str((call, options)))
