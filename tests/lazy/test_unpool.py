import numpy as np
import pytest

import poolsmith as ps
from tests import support

pytestmark = pytest.mark.kernels

GEOMETRIES = [(3, 2, 1), (2, 2, 0), (2, 3, 0), (3, 1, 1), (5, 4, 2)]


def window_by_window(x, upstream, kernel, stride, padding, ties):
    """For the max over the last two axes."""
    result = np.zeros_like(x)
    for *outer, i, j in np.ndindex(upstream.shape):
        cells = (
            *outer,
            *(slice(max(n * stride - padding, 0), n * stride - padding + kernel) for n in (i, j)),
        )
        wins = x[cells] == x[cells].max()
        result[cells] += upstream[*outer, i, j] * (
            wins if ties == "all" else wins & (wins.cumsum() == 1).reshape(wins.shape)
        )
    return result


@pytest.mark.parametrize("ties", ["first", "all"])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_gradient_of_an_expression_with_more_around_it(geometry, channels_last, ties):
    x = support.sample((19, 8, 37), np.float32) // 20
    x = np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0) if channels_last else x
    pooled = abs(ps.lazy(x)).pool("max", *geometry, layout="CHW")
    upstream = support.sample(pooled.shape, np.float32, seed=1)
    result = (pooled.unpool(ps.lazy(upstream) * 2, ties) * np.sign(ps.lazy(x)) + 1).eval()
    support.assert_same(
        result, window_by_window(abs(x), upstream * 2, *geometry, ties) * np.sign(x) + 1
    )
    assert result.strides == x.strides


@pytest.mark.parametrize("ties", ["first", "all"])
def test_pads_and_crops_on_every_side_of_it(ties):
    x, upstream = support.sample((9, 30), np.float64) // 20, support.sample((3, 13), np.float64)
    pooled = ps.lazy(x).pad(1).pool("max", 3, 2)
    expected = window_by_window(np.pad(x, 1), np.pad(upstream, 1, "edge"), 3, 2, 0, ties)
    gradient = pooled.unpool(ps.lazy(upstream).pad(1, mode="edge"), ties)
    support.assert_same(gradient.crop(x.shape).eval(), expected[1:-1, 1:-1])
    support.assert_same(gradient.pad(2).eval(), np.pad(expected, 2))


def test_ties_in_each_kind_of_extreme():
    def unpooled(x, op, **options):
        return ps.lazy(x).pool(op, len(x), **options).unpool([5.0], "all").eval().tolist()

    assert unpooled([1.0, 0.0, 0.0], "min") == [0, 5, 5]
    assert unpooled([2.0, -2.0, 1.0], "lp", p=np.inf) == [5, -5, 0]
    assert unpooled([np.nan, 3.0, np.nan], "max") == [5, 0, 5]
    assert unpooled([np.nan, 3.0, 3.0], "max", nan="skip") == [0, 5, 5]
    assert unpooled([3.0, 3.0], "max", padding=[(1, 0)], pad_mode="edge") == [10, 0]


@pytest.mark.parametrize("op", ["avg", "sum", "lp", "min"])
def test_it_is_the_gradient_of_the_operator(op):
    x, options = support.sample((6, 11, 23), np.float16), {"layout": "CHW", "ceil_mode": True}
    pooled = (ps.lazy(x) / 8).pool(op, 3, 2, 1, **options)
    expected = ps.Pool(op, 3, 2, 1, **options).grad(x / 8, pooled.eval())
    support.assert_same(pooled.unpool(pooled).eval(), expected)
