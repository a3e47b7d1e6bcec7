import numpy as np
import pytest

import poolsmith as ps
from poolsmith.schedule.doubling import passes
from tests import support


@pytest.mark.parametrize("idempotent", [False, True])
def test_doubling_takes_each_tap_once_or_for_extremes_at_least_once(idempotent):
    for kernel in [*range(1, 400), 4**7 - 1, 4**7, 10**5]:
        steps, last = passes(kernel, idempotent)
        group, taps = np.array([0]), []
        for step in steps:
            taps += [group + offset for offset in step.aside]
            group = np.add.outer(step.grouped, group).ravel()
        taps = np.concatenate([*taps, *(group + offset for offset in last)])
        assert (np.unique(taps) if idempotent else np.sort(taps)).tolist() == list(range(kernel))


def by_cumulative_sums(x, kernel, stride, padding):
    for axis in (0, 1):
        pads = [(padding + 1, padding) if i == axis else (0, 0) for i in range(x.ndim)]
        totals = np.moveaxis(np.pad(x, pads).cumsum(axis), axis, 0)
        x = np.moveaxis((totals[kernel:] - totals[:-kernel])[::stride], 0, axis)
    return x


@pytest.mark.kernels
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "geometry", [(64, 1, 0), (65, 1, 32), (128, 2, 64), (193, 1, 96), (90, 7, 100), (301, 1, 150)]
)
def test_long_windows(geometry, channels):
    x = support.sample((280, 1300, channels), np.int8)
    expected = by_cumulative_sums(x.astype(np.int64), *geometry)
    for dtype in (np.int8, np.float32):
        np.testing.assert_array_equal(
            ps.sum_pool(x.astype(dtype), *geometry, axes=(0, 1)), expected
        )
    rare = support.sample(x.shape, np.uint16) < 5
    touched = by_cumulative_sums(rare.astype(np.int64), *geometry) > 0
    np.testing.assert_array_equal(ps.max_pool(rare, *geometry, axes=(0, 1)), touched)
    spoiled = ps.min_pool(np.where(rare, np.nan, x), *geometry, axes=(0, 1))
    np.testing.assert_array_equal(np.isnan(spoiled), touched)


def test_a_window_of_a_million_cells():
    x = support.sample(2_000_000, np.uint8)
    totals = np.append(0, x.cumsum(dtype=np.int64))
    np.testing.assert_array_equal(ps.sum_pool(x, 10**6, 1), totals[10**6 :] - totals[: -(10**6)])
