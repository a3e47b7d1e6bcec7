import numpy as np
import pytest
import torch

import poolsmith as ps
from tests import support


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_equals_torch(rank, channels_last):
    x, axes = support.sample((2, 5, *(9,) * rank), np.float32), range(2, 2 + rank)
    if channels_last:
        x = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    y, indices = ps.max_pool(x, 3, 2, 1, axes=axes, return_indices=True)
    unpool = getattr(torch.nn.functional, f"max_unpool{rank}d")
    expected = unpool(*(torch.tensor(a).contiguous() for a in (y, indices)), 3, 2, 1).numpy()
    for size in (9, x.shape[2:], x.shape):
        result = ps.max_unpool(y, indices, size, axes=axes)
        support.assert_same(result, expected)
        assert result.strides == x.strides


@pytest.mark.parametrize("pad_mode", ["ignore", *support.FILLS])
@pytest.mark.parametrize("axes", [(1, 2), (3, 0)])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64])
def test_window_indices_place_what_flat_ones_do(dtype, axes, pad_mode):
    x = support.sample((5, 6, 7, 8), dtype)
    options = {
        "kernel": (2, 3),
        "stride": 2,
        "padding": 4,
        "dilation": (2, 1),
        "axes": axes,
        "pad_mode": pad_mode,
    }
    y, flat = ps.max_pool(x, **options, return_indices=True)
    operator = ps.Pool("max", **options, return_indices="window")
    placed = operator.unpool(*operator(x), x.shape)
    support.assert_same(placed, ps.max_unpool(y, flat, [x.shape[a] for a in axes], axes=axes))
    assert placed.any()
    assert ((placed == x) | (placed == 0)).all()


@pytest.mark.parametrize(
    ("taps", "dtype"), [(255, np.uint8), (256, np.uint16), (70_000, np.uint32)]
)
def test_window_indices_are_as_narrow_as_a_sentinel_allows(taps, dtype):
    _, indices = ps.max_pool(np.arange(taps), taps, output_size=2, return_indices="window")
    support.assert_same(indices, np.array([taps - 1, np.iinfo(dtype).max], dtype))


def test_the_last_duplicate_wins_and_minus_one_is_skipped():
    assert ps.max_unpool([1, 2, 3, 4], [2, 2, -1, 0], 3).tolist() == [4, 0, 2]


def test_a_quantized_operator_fills_with_real_zero():
    operator = ps.Pool("max", (1, 1, 2), quant=ps.Quant(0.5, -100), return_indices=True)
    assert operator.unpool(*operator(np.int8([[[3, 4]]])), (1, 1, 2)).tolist() == [[[-100, 4]]]


def test_the_first_zero_wins_and_out_is_filled():
    out = np.empty(2)
    result, indices = ps.max_pool(np.array([-0.0, 0, 0, -0.0]), 2, return_indices=True, out=out)
    assert result is out
    assert (np.signbit(out).tolist(), indices.tolist()) == ([True, False], [0, 2])


@pytest.mark.parametrize(
    ("indices", "size", "message"),
    [
        ([0, 4], 4, r"indices=4: must be -1 or lie in \[0, 4\)"),
        ([-2, 0], 4, "indices=-2"),
        ([0, 2**62], 4, "must be -1"),
        ([0.0, 1.0], 4, "integer type"),
        ([0], 4, "shape of y"),
        (np.uint8([0, 1]), 4, "Pool.unpool"),
        ([0, 1], (4, 4), "input_size"),
        ([0, 1], 2**47, "memory"),
    ],
)
def test_bad_flat_indices(indices, size, message):
    with pytest.raises(ps.PoolError, match=message):
        ps.max_unpool([1.0, 2.0], indices, size)


@pytest.mark.parametrize(
    ("taps", "size", "message"),
    [([1, 2], 3, "only 2 taps"), ([0, 1], 3, "outside the input"), ([1, 1], 9, "5 windows")],
)
def test_bad_window_indices(taps, size, message):
    with pytest.raises(ps.PoolError, match=message):
        ps.Pool("max", 2, padding=[(1, 0)]).unpool([1.0, 2.0], np.uint8(taps), size)
