import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import poolsmith as ps
from tests import support

pytestmark = pytest.mark.kernels


@settings(max_examples=100)
@given(
    st.data(),
    st.integers(1, 3),
    st.sampled_from(["max", "avg", "lp", "adaptive_max", "adaptive_avg"]),
)
def test_equals_torch(data, rank, op):
    def per_axis(low, highs):
        return [data.draw(st.integers(low, high)) for high in highs]

    layout, size = "NC" + "DHW"[-rank:], per_axis(9, [40 // rank] * rank)
    kernel, stride = per_axis(1, [4] * rank), per_axis(1, [4 - rank // 3 * 2] * rank)
    arguments, options = [kernel, stride, per_axis(0, [k // 2 for k in kernel])], {}
    if op == "max":
        options = {"dilation": per_axis(1, [2] * rank), "ceil_mode": data.draw(st.booleans())}
    elif op == "avg":
        options = {name: data.draw(st.booleans()) for name in ("ceil_mode", "count_include_pad")}
    if op.startswith("adaptive"):
        arguments = [per_axis(1, [15] * rank)]
        operator = ps.Pool.adaptive(op[-3:], *arguments, layout=layout)
    elif op == "lp":
        operator = ps.Pool("lp", kernel, stride, layout=layout)
        arguments = [2, *((kernel, stride) if rank > 1 else (*kernel, *stride))]
    else:
        operator = ps.Pool(op, *arguments, layout=layout, **options)

    x = torch.randn(2, data.draw(st.integers(1, 20)), *size, generator=torch.manual_seed(0))
    x = x.round() if "max" in op else x  # Ties go to the first.
    y = getattr(functional, f"{op}_pool{rank}d")(x.requires_grad_(), *arguments, **options)
    upstream = torch.randn_like(y)
    y.backward(upstream)
    ours = (
        x.detach().movedim(1, -1).contiguous().movedim(-1, 1)
        if data.draw(st.booleans())
        else x.detach()
    )
    np.testing.assert_allclose(operator.grad(ours, upstream), x.grad, rtol=0, atol=1e-5)


OPERATORS = [
    ps.Pool("min", 3, 2, 1),
    ps.Pool("max", (2, 3), (3, 1), [(3, 0), 1], (2, 3), ceil_mode=True),
    ps.Pool("min", 5, 1, 2),
    ps.Pool("lp", (6, 3), 1, 1),
    ps.Pool("max", 5, 2, 4, 2, pad_mode="wrap"),
    ps.Pool("sum", 3, 4, "same", 2),
    ps.Pool("sum", 2, output_size=(2, 6)),
    ps.Pool("avg", 4, 3, 2, divisor=7),
    ps.Pool("avg", 3, 2, clamp=(-0.1, 0.2)),
    ps.Pool("avg", 3, 2, 1, nan="skip"),
    ps.Pool("max", 3, 2, 1, nan="skip"),
    ps.Pool("lp", 3, 2, 1, nan="skip"),
    *(ps.Pool("lp", 3, 2, 1, p=p) for p in (0.5, 1, 3, 40, math.inf)),
    *(ps.Pool(op, 4, 3, 9, pad_mode=mode) for op in ("avg", "max") for mode in support.FILLS),
    *(ps.Pool.adaptive(op, (3, 11)) for op in ("min", "sum", "lp")),
]


@pytest.mark.parametrize("operator", OPERATORS, ids=repr)
def test_equals_finite_differences(operator):
    rng, step = np.random.default_rng(0), 1e-7
    x = rng.standard_normal((7, 8))
    if "skip" in repr(operator):
        x[2, 3] = np.nan
    upstream = rng.standard_normal(operator.output_shape(x.shape))
    expected = np.zeros_like(x)
    for cell in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[cell] = step
        above, below = (np.nan_to_num(operator(x + s * nudge), neginf=0) for s in (1, -1))
        expected[cell] = ((above - below) * upstream).sum() / (2 * step)
    np.testing.assert_allclose(operator.grad(x, upstream), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("op", ["max", "avg", "lp"])
@pytest.mark.parametrize("dtype", support.FLOATS[:2], ids=str)
def test_halves_are_summed_in_float32(dtype, op):
    operator, x = ps.Pool(op, 3, 1, 1), support.sample((20, 50), dtype)
    wide = x.astype(np.float32)
    support.assert_same(operator.grad(x, x), operator.grad(wide, wide).astype(dtype))


def test_threads_do_not_change_the_bits():
    x = np.random.default_rng(0).standard_normal((16, 90, 90), np.float32)
    for op in ("max", "avg"):
        results = [ps.Pool(op, 3, 1, 1, layout="CHW", threads=n).grad(x, x) for n in (1, 5)]
        assert results[0].tobytes() == results[1].tobytes()


@pytest.mark.parametrize("p", [0.5, 2, 3, 200])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_gradient_of_a_norm_ignores_scale(dtype, p):
    limits, operator = np.finfo(dtype), ps.Pool("lp", 2, p=p, axes=1)
    x = np.ldexp(dtype([3, -4]), np.arange(limits.minexp, limits.maxexp - 5, 7)[:, None])
    expected = [1, -1] * (np.array([3, 4]) / (3.0**p + 4.0**p) ** (1 / p)) ** (p - 1)
    result = operator.grad(x, np.full((len(x), 1), 1e10))
    np.testing.assert_allclose(result / 1e10, np.tile(expected, (len(x), 1)), rtol=1e-6)
    assert operator.grad(dtype([[0, 1]]), [[np.inf]]).tolist() == [[0, np.inf]]


def test_pads_and_bounds_are_as_the_dtype_holds_them():
    tie = ps.Pool("max", 2, padding=1, pad_mode="constant", pad_value=0.1)
    assert tie.grad(np.float16([0.1, 0.1]), [1.0, 1.0]).tolist() == [0, 1]
    assert (
        ps.Pool("avg", 4, clamp=(0, 1)).grad(np.float16([1, 1, 1, 1.001]), [4.0]).tolist()
        == [1] * 4
    )


def test_a_long_window_is_planned_at_once():
    x = np.broadcast_to(np.float32(1), 2**25)
    assert (ps.Pool("avg", 2**24).grad(x, [2.0**24, 2.0**25])[2**24 - 1 :][:2] == [1, 2]).all()
    with pytest.raises(ps.PoolError, match="at most 1024"):
        ps.Pool("sum", 2**20, dilation=3, output_size=2).grad(x, [1.0, 1.0])


def test_a_norm_of_zeros_and_an_empty_batch():
    assert ps.Pool("lp", 2).grad(np.zeros(4), np.ones(2)).tolist() == [0] * 4
    assert ps.Pool("lp", 1, 2).grad([1, np.nan, 3], [1.0, 1.0]).tolist() == [1, 0, 1]
    assert ps.Pool("max", 2, axes=1).grad(np.zeros((0, 4)), np.zeros((0, 2))).shape == (0, 4)


@pytest.mark.parametrize(
    ("x", "upstream", "message"),
    [
        (np.zeros(4, int), np.zeros(2), "only floats"),
        (np.zeros(4), np.zeros(3), "result's shape"),
        (np.zeros(4), np.zeros(2, complex), "grad_output.dtype"),
    ],
)
def test_bad_arguments(x, upstream, message):
    with pytest.raises(ps.PoolError, match=message):
        ps.Pool("max", 2).grad(x, upstream)


@pytest.mark.parametrize("kernel", [4, 5])
def test_a_gradient_that_overflows_is_infinite_and_silent(kernel):
    x, operator = np.eye(1, 81, 40, np.float16).reshape(9, 9), ps.Pool("max", kernel, 1)
    assert operator.grad(x, np.full(operator.output_shape(x.shape), 6e4, x.dtype))[4, 4] == np.inf
