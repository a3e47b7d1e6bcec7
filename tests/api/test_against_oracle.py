"""Random problems on guarded inputs and poisoned outputs."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import poolsmith as ps
from tests import oracle, support

pytestmark = pytest.mark.kernels

COMMON = [np.dtype(np.float32), np.dtype(np.uint8)]


@st.composite
def geometries(draw, sizes):
    kernel = [draw(st.integers(1, 5) | st.integers(1, size + 1) | st.just(size)) for size in sizes]
    pads = st.tuples(*(st.tuples(st.integers(0, k + 1), st.integers(0, k + 1)) for k in kernel))
    stride = [draw(st.integers(1, 3) | st.just(k) | st.integers(1, k + 2)) for k in kernel]
    padding = draw(st.sampled_from([0, "same", "same_lower", [k // 2 for k in kernel]]) | pads)
    dilation = [draw(st.sampled_from([1, 1, 1, 2, 3])) for _ in sizes]
    counts = st.tuples(*(st.integers(1, size + 2) for size in sizes))
    output_size = draw(counts) if draw(st.integers(0, 9)) == 9 else None
    options = {"ceil_mode": draw(st.booleans()), "output_size": output_size}
    return (kernel, stride, padding, dilation), options


@st.composite
def numerics(draw, dtype):
    op = draw(st.sampled_from(["max", "min", "sum"] + ["avg", "avg"] * (dtype.kind != "b")))
    options = {"rounding": draw(st.sampled_from(list(oracle.ROUND)))}
    if op == "avg":
        options["count_include_pad"] = draw(st.booleans())
        options["divisor"] = draw(st.sampled_from([None] * 5 + [1, 6, 70_001]))
    if draw(st.integers(0, 4)) == 4:
        # Wide integers reach a float through two roundings, which the oracle does not model.
        wide = not oracle.is_float(dtype) and dtype.itemsize > 2
        options["dtype"] = draw(st.sampled_from(support.INTEGERS + support.FLOATS * (not wide)))
    options["pad_mode"] = draw(st.sampled_from(["ignore"] * 5 + support.FILLS))
    if options["pad_mode"] == "constant":
        options["pad_value"] = draw(
            st.sampled_from([0, 1, np.nan if oracle.is_float(dtype) else 1])
        )
    if oracle.is_float(dtype):
        options["nan"] = draw(st.sampled_from(["propagate", "propagate", "skip"]))
    if dtype.kind != "b":
        options["clamp"] = draw(st.sampled_from([None] * 4 + [(3, None), (None, 9), (3, 20)]))
    return op, options


@st.composite
def inputs(draw, shape, dtype, strided):
    layout = {}
    if strided:
        each_axis = {"min_size": len(shape), "max_size": len(shape)}
        layout["order"] = draw(st.permutations(range(len(shape))))
        layout["steps"] = draw(st.lists(st.sampled_from([1, 1, -1, 2, -3]), **each_axis))
        layout["gaps"] = draw(st.lists(st.sampled_from([0, 0, 1, 70]), **each_axis))
        assume(math.prod(3 * n + gap for n, gap in zip(shape, layout["gaps"], strict=True)) < 1e7)
    swapped = strided and dtype.kind != "V" and draw(st.booleans())
    x, _ = support.laid_out(shape, dtype.newbyteorder() if swapped else dtype, **layout)
    x[...] = support.sample(shape, dtype, special=draw(st.sampled_from([0, 0.01, 0.5])))
    return x


def check(data, shape, axes, dtypes, strided=False, indexed=False):
    dtype = data.draw(st.sampled_from(dtypes), label="dtype")
    sizes = [shape[axis] for axis in axes]
    geometry, options = data.draw(geometries(sizes), label="geometry")
    settings = zip(
        *(oracle.each(v, len(axes)) for v in (*geometry, *options.values())), strict=True
    )
    try:
        counts = [len(oracle.axis_windows(n, *row)) for n, row in zip(sizes, settings, strict=True)]
    except ValueError:
        with pytest.raises(ps.PoolError, match="no window fits"):
            ps.pool(np.zeros(shape), "max", *geometry, axes=axes, **options)
        return
    taps = math.prod(counts) * math.prod(geometry[0]) * math.prod(shape) / math.prod(sizes)
    assume(math.prod(counts) < 3000 and taps < 1e6)
    op, numbers = data.draw(numerics(dtype), label="numerics")
    x = data.draw(inputs(shape, dtype, strided), label="x")
    if indexed:
        shared = {k: v for k, v in numbers.items() if k in ("pad_mode", "pad_value", "nan")}
        op, kind = data.draw(
            st.tuples(st.sampled_from(["max", "min"]), st.sampled_from([True, "window"]))
        )
        support.assert_indices_right(x, op, *geometry, kind=kind, axes=axes, **options, **shared)
        return
    gaps = [data.draw(st.sampled_from([0, 3])) for _ in shape] if strided else None
    support.assert_pools_right(x, op, *geometry, axes=axes, out_gaps=gaps, **options, **numbers)


@settings(max_examples=150)
@given(st.data(), st.integers(1, 20), st.integers(1, 24), st.integers(1, 80))
def test_channels_first(data, channels, height, width):
    check(data, (channels, height, width), (1, 2), COMMON)


@settings(max_examples=150)
@given(st.data(), st.integers(1, 12), st.integers(1, 40), st.integers(1, 9) | st.integers(1, 200))
def test_channels_last(data, height, width, channels):
    check(data, (2, height, width, channels), (1, 2), COMMON)


@settings(max_examples=80)
@given(st.data(), st.integers(1, 3), st.integers(100, 1500), st.sampled_from([1, 1, 2, 3, 40]))
def test_long_rows(data, batch, length, channels):
    check(data, (batch, length, channels), (1,), support.DTYPES)


@settings(max_examples=250)
@given(st.data(), st.lists(st.integers(1, 7) | st.integers(1, 40), min_size=1, max_size=5))
def test_any_axes_dtype_and_strides(data, shape):
    assume(math.prod(shape) < 20_000)
    axes = data.draw(
        st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True), label="axes"
    )
    check(data, tuple(shape), axes, support.DTYPES, strided=data.draw(st.booleans()))


@settings(max_examples=200)
@given(st.data(), st.lists(st.integers(1, 6) | st.integers(1, 40), min_size=1, max_size=4))
def test_indices(data, shape):
    assume(math.prod(shape) < 3000)
    axes = data.draw(
        st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True), label="axes"
    )
    check(
        data,
        tuple(shape),
        axes,
        support.DTYPES + COMMON * 4,
        data.draw(st.booleans()),
        indexed=True,
    )


@settings(max_examples=120)
@given(st.data(), st.lists(st.integers(1, 20) | st.integers(1, 150), min_size=1, max_size=4))
def test_adaptive(data, shape):
    assume(math.prod(shape) < 20_000)
    axes = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, max_size=3, unique=True))
    counts = [data.draw(st.integers(1, 8) | st.integers(1, 2 * shape[axis])) for axis in axes]
    assume(math.prod(counts) < 500)
    op = data.draw(st.sampled_from(["max", "avg", "sum"]))
    x = data.draw(inputs(shape, data.draw(st.sampled_from(COMMON)), data.draw(st.booleans())))
    geometry = {"axes": axes, "output_size": counts}
    support.assert_same(
        ps.adaptive_pool(x, op, **geometry), oracle.pool(x, op, "adaptive", **geometry)
    )
    if op == "max":
        _, indices = ps.adaptive_pool(x, op, **geometry, return_indices=True)
        support.assert_same(indices, oracle.indices(x, op, "adaptive", **geometry))
