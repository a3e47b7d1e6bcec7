import numpy as np
import pytest

import poolsmith as ps
from poolsmith.schedule.doubling import passes
from tests import oracle, support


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


@pytest.mark.parametrize("fill", support.FILLS)
@pytest.mark.parametrize("size", [(30, 150), (9, 14), (20, 70, 3)])
def test_filled_pads_that_turn_once_or_many_times(fill, size):
    x, options = support.sample(size, np.int16), {"axes": (0, 1), "pad_mode": fill}
    options |= {"pad_value": 9000} if fill == "constant" else {}
    support.assert_pools_right(x, "sum", (5, 41), 1, [2, (33, 20)], **options)
    support.assert_indices_right(x, "max", (3, 41), 1, [1, (33, 20)], **options)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.float64])
@pytest.mark.parametrize(
    ("shape", "bins"), [((3, 1000, 1), 7), ((2, 5003, 3), 4), ((1, 250, 1), 23), ((2, 257, 2), 2)]
)
def test_long_adaptive_bins(dtype, shape, bins):
    x = support.sample(shape, dtype, special=0.0005)
    for op in ("max", "avg"):
        expected = oracle.pool(x, op, "adaptive", output_size=[bins], axes=[1])
        guarded, _ = support.laid_out(shape, dtype, at_end=op == "max")
        guarded[...] = x
        support.assert_same(ps.adaptive_pool(guarded, op, bins, axes=1), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize(
    "window", [(2, 2, 0), (4, 2, 2), ((3, 6), (1, 4), 0), ((18, 70), 70, 0), (16, 2, 8)]
)
def test_integers_summed_in_pairs(dtype, window):
    x = support.sample((2, 18, 70), dtype, special=0.5)
    support.assert_pools_right(x, "avg", *window, axes=(1, 2), ceil_mode=True)
    support.assert_pools_right(x[..., 1:], "sum", 2, axes=(1, 2))
    support.assert_pools_right(x[0, 0, :62], "avg", 4, 2, 2, axes=[0])
    quant = None if dtype is np.uint16 else ps.Quant(0.5, 100)
    as_pairs, one_by_one = (
        ps.avg_pool(each, *window, axes=(1, 2), quant=quant, count_include_pad=True)
        for each in (x, np.asfortranarray(x))
    )
    support.assert_same(as_pairs, one_by_one)


@pytest.mark.parametrize("block", [2, 3, 16])
def test_blocks_of_an_image_beyond_the_caches(block):
    x = np.random.default_rng(0).integers(0, 99, (2112, 2064)).astype(np.float32)
    expected = x.reshape(-1, block, 2064).sum(1).reshape(2112 // block, -1, block).sum(2)
    support.assert_same(ps.sum_pool(x, block), expected)
