"""Pooling one window at a time, in exact arithmetic. It shares no code with the package."""

import itertools
import math
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)
ROUND = {
    "half_even": round,
    "half_away": lambda q: math.floor(q + HALF) if q >= 0 else math.ceil(q - HALF),
    "half_up": lambda q: math.floor(q + HALF),
    "floor": math.floor,
    "trunc": math.trunc,
}


def is_float(dtype):
    return "float" in np.dtype(dtype).name


def limits(dtype):
    if is_float(dtype):
        return -math.inf, math.inf
    return (0, 1) if dtype == np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def axis_windows(n, k, s, pads, d, ceil_mode, count):
    """For each window, the cells that it reads and the taps within the padded input."""
    extent = d * (k - 1) + 1
    if pads in ("same", "same_lower"):
        out = math.ceil(n / s)
        total = max(0, (out - 1) * s + extent - n)
        a = total // 2 if pads == "same" else math.ceil(total / 2)
        b = total - a
    else:
        a, b = (0, 0) if pads == "valid" else (pads, pads) if isinstance(pads, int) else pads
        steps = Fraction(n + a + b - extent, s)
        out = (math.ceil(steps) if ceil_mode else math.floor(steps)) + 1
        if ceil_mode and (out - 1) * s >= n + a:
            out -= 1
    windows = []
    for j in range(out if count is None else count):
        taps = [j * s - a + u * d for u in range(k)]
        windows.append(([t for t in taps if 0 <= t < n], sum(-a <= t < n + b for t in taps)))
    if not windows:
        raise ValueError("no window fits")
    return windows


def each(value, count):
    return list(value) if isinstance(value, list | tuple) else [value] * count


def exact_pool(
    x,
    op,
    kernel,
    stride=None,
    padding=0,
    dilation=1,
    *,
    axes,
    ceil_mode=False,
    output_size=None,
    count_include_pad=False,
    divisor=None,
):
    """An object array of unrounded results: Python ints and Fractions, or float64 for floats."""
    floats = is_float(x.dtype)
    settings = (kernel, kernel if stride is None else stride, padding, dilation, ceil_mode)
    per_axis = zip(*(each(value, len(axes)) for value in (*settings, output_size)), strict=True)
    windows = [axis_windows(x.shape[a], *row) for a, row in zip(axes, per_axis, strict=True)]
    with np.errstate(invalid="ignore"):
        values = x.astype(np.float64) if floats else x.astype(object) + 0
    values = np.moveaxis(values, axes, range(len(axes)))
    rest = values.shape[len(axes) :]
    result = np.empty((*map(len, windows), *rest), object)
    low, high = limits(x.dtype)
    for index in itertools.product(*(range(len(w)) for w in windows)):
        cells, padded = zip(*(w[j] for w, j in zip(windows, index, strict=True)), strict=True)
        taps = math.prod(map(len, cells))
        block = values[np.ix_(*(np.array(c, int) for c in cells))].reshape(taps, math.prod(rest))
        with np.errstate(all="ignore"):
            if op in ("max", "min"):
                value = getattr(block, op)(axis=0, initial=low if op == "max" else high)
            else:
                value = block.sum(axis=0)
            if op == "avg":
                n = divisor or (math.prod(padded) if count_include_pad else taps)
                value = value / n if floats else value * (Fraction(1, n) if n else math.nan)
        result[(*index, ...)] = value.reshape(rest)
    return np.moveaxis(result, range(len(axes)), axes)


def pool(x, op, *geometry, dtype=None, rounding="half_even", clamp=None, **options):
    if dtype is None:
        dtype = x[:0].sum().dtype if op == "sum" and not is_float(x.dtype) else x.dtype
    dtype = np.dtype(dtype)
    dtype = dtype if dtype.isnative else dtype.newbyteorder()
    exact = exact_pool(x, op, *geometry, **options)
    low, high = limits(dtype)

    def to_integer(value):
        if value != value:
            return 0
        return ROUND[rounding](Fraction(min(max(value, low), high)))

    with np.errstate(over="ignore", invalid="ignore"):
        if is_float(dtype):
            result = exact.astype(np.float64).astype(dtype)
        else:
            result = np.array([to_integer(v) for v in exact.flat], dtype).reshape(exact.shape)
        for bound, limit in zip(clamp or (), (np.maximum, np.minimum), strict=False):
            if bound is not None:
                result = limit(result, np.array(bound).astype(dtype))
    return result
