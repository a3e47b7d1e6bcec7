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


def axis_taps(n, k, s, pads, d, ceil_mode, count):
    """Each window's taps, and the pads."""
    if k == "adaptive":
        bounds = [(j * n // count, math.ceil(Fraction((j + 1) * n, count))) for j in range(count)]
        return [list(range(*pair)) for pair in bounds], 0, 0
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
    if (count or out) < 1:
        raise ValueError("no window fits")
    return [[j * s - a + u * d for u in range(k)] for j in range(count or out)], a, b


def axis_windows(n, *settings, pad_mode="ignore"):
    """For each window: the cells that it reads, the taps within the padded input, and tap numbers.

    A constant pad is cell `n`.
    """
    windows, a, b = axis_taps(n, *settings)
    cells = dict(enumerate(range(n)))
    if pad_mode != "ignore":
        constant = {"constant_values": n} if pad_mode == "constant" else {}
        cells = dict(enumerate(np.pad(np.arange(n), (a, b), pad_mode, **constant).tolist(), -a))
    return [
        (
            [cells[t] for t in taps if t in cells],
            sum(-a <= t < n + b for t in taps),
            [u for u, t in enumerate(taps) if t in cells],
        )
        for taps in windows
    ]


def each(value, count):
    return list(value) if isinstance(value, list | tuple) else [value] * count


class Windows:
    """The contents of every window: arrays of [taps, unpooled elements], in row-major order."""

    def __init__(
        self,
        x,
        kernel,
        stride=None,
        padding=0,
        dilation=1,
        *,
        axes,
        ceil_mode=False,
        output_size=None,
        pad_mode="ignore",
        pad_value=0,
    ):
        settings = (kernel, kernel if stride is None else stride, padding, dilation, ceil_mode)
        rows = sorted(
            zip(axes, *(each(v, len(axes)) for v in (*settings, output_size)), strict=True)
        )
        self.axes, self.kernels = [row[0] for row in rows], [row[1] for row in rows]
        self.sizes = [x.shape[axis] for axis in self.axes]
        self.along = [axis_windows(x.shape[a], *row, pad_mode=pad_mode) for a, *row in rows]
        grown = np.full([n + (a in axes) for a, n in enumerate(x.shape)], pad_value, x.dtype)
        grown[tuple(map(slice, x.shape))] = x
        with np.errstate(invalid="ignore"):
            values = grown.astype(np.float64) if is_float(x.dtype) else grown.astype(object) + 0
        self.values = np.moveaxis(values, self.axes, range(len(axes)))

    def map(self, function):
        """An object array of `function(block, cells, padded, taps)`, the last three per axis."""
        rest = self.values.shape[len(self.axes) :]
        result = np.empty((*map(len, self.along), *rest), object)
        for index in itertools.product(*(range(len(w)) for w in self.along)):
            cells, *more = zip(*(w[j] for w, j in zip(self.along, index, strict=True)), strict=True)
            block = self.values[np.ix_(*(np.array(c, int) for c in cells))]
            block = block.reshape(math.prod(map(len, cells)), math.prod(rest))
            with np.errstate(all="ignore"):
                result[(*index, ...)] = np.array(function(block, cells, *more), object).reshape(
                    rest
                )
        return np.moveaxis(result, range(len(self.axes)), self.axes)


def exact_pool(
    x, op, *geometry, count_include_pad=False, divisor=None, p=2, nan="propagate", zero=0, **options
):
    """An object array of unrounded results: Python ints and Fractions, or float64 for floats."""
    floats, (low, high) = is_float(x.dtype), limits(x.dtype)

    def reduce(block, cells, padded, taps):
        absent = (block != block) & (nan == "skip")
        only_nan = absent.all(axis=0) & (len(block) > 0)
        if op in ("max", "min"):
            worst = low if op == "max" else high
            value = getattr(np.where(absent, worst, block), op)(axis=0, initial=worst) - zero
            return np.where(only_nan, math.nan, value) if floats else value
        block = np.where(absent, 0, block - zero)
        if op == "lp":
            block = np.abs(block.astype(np.longdouble))
            norm = (
                block.max(0, initial=0)
                if p == math.inf
                else (block**p).sum(0) ** (1 / np.longdouble(p))
            )
            return norm.astype(np.float64)
        if op == "sum":
            return block.sum(axis=0)
        n = divisor or (math.prod(padded) if count_include_pad else len(block))
        if floats:
            return np.where(
                only_nan, math.nan, block.sum(axis=0) / (divisor or n - absent.sum(axis=0))
            )
        return block.sum(axis=0) * (Fraction(1, n) if n else math.nan)

    return Windows(x, *geometry, **options).map(reduce)


def indices(x, op, *geometry, kind=True, nan="propagate", **options):
    """-1 where no input cell is named."""
    windows = Windows(x, *geometry, **options)

    def locate(block, cells, padded, taps):
        places = list(zip(itertools.product(*cells), itertools.product(*taps), strict=True))
        found = []
        for column in block.T.tolist():
            nans = [i for i, value in enumerate(column) if value != value]
            numbers = [value for value in column if value == value]
            if nans and nan == "propagate":
                cell, tap = places[nans[-1]]
            elif numbers:
                cell, tap = places[column.index(max(numbers) if op == "max" else min(numbers))]
            else:
                cell, tap = windows.sizes, None
            if any(c == n for c, n in zip(cell, windows.sizes, strict=True)):
                found.append(-1)
            elif kind == "window":
                found.append(np.ravel_multi_index(tap, windows.kernels))
            else:
                found.append(np.ravel_multi_index(cell, windows.sizes))
        return found

    return windows.map(locate).astype(np.int64)


def pool(
    x,
    op,
    *geometry,
    dtype=None,
    rounding="half_even",
    clamp=None,
    quant=None,
    out_quant=None,
    **options,
):
    if dtype is None:
        widened = {"sum": x[:0].sum().dtype, "lp": np.float64}
        dtype = x.dtype if is_float(x.dtype) or quant else widened.get(op, x.dtype)
    dtype = np.dtype(dtype)
    dtype = dtype if dtype.isnative else dtype.newbyteorder()
    (scale, zero), (out_scale, out_zero) = quant or (1, 0), out_quant or quant or (1, 0)
    exact = exact_pool(x, op, *geometry, zero=zero, **options)
    ratio = Fraction(scale) / Fraction(out_scale)
    low, high = limits(dtype)

    def to_integer(value):
        if value != value:
            return out_zero
        steps = Fraction(min(max(value, -(2**70)), 2**70)) * ratio
        return min(max(ROUND[rounding](steps) + out_zero, low), high)

    with np.errstate(over="ignore", invalid="ignore"):
        if is_float(dtype):
            result = exact.astype(np.float64).astype(dtype)
        else:
            result = np.array([to_integer(v) for v in exact.flat], dtype).reshape(exact.shape)
        for bound, limit in zip(clamp or (), (np.maximum, np.minimum), strict=False):
            if bound is not None:
                result = limit(result, np.array(bound).astype(dtype))
    return result
