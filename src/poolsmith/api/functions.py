"""The pooling functions.

Each passes its arguments straight on by position: on a small array, the call is most of the cost.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

from poolsmith.api import calls
from poolsmith.arrays.host import Array
from poolsmith.problem.options import Global

Op: TypeAlias = Literal["max", "min", "avg", "mean", "sum"]
Rounding: TypeAlias = Literal["half_even", "half_away", "half_up", "floor", "trunc"]
PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | Sequence[int]] | Literal["valid", "same", "same_lower"]
Clamp: TypeAlias = tuple[float | None, float | None]


def pool(
    x: Any,
    op: Op,
    kernel: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    *,
    axes: PerAxis | None = None,
    layout: str | None = None,
    ceil_mode: bool = False,
    output_size: PerAxis | None = None,
    count_include_pad: bool = False,
    divisor: int | None = None,
    rounding: Rounding = "half_even",
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """Reduce sliding windows of an array.

    A per-axis argument is one value for all pooled axes, or a sequence with one for each.

    Args:
        x: Anything that `numpy.asarray` or DLPack accepts, with any strides. It is never written.
        op: "max", "min", "avg" (or "mean") or "sum".
        kernel: Taps in a window, per axis.
        stride: Cells between windows, per axis. It defaults to `kernel`.
        padding: Cells around the input, per axis, each an int or a (before, after) pair; or
            "valid", "same" or "same_lower". Pads hold no data and take no part.
        dilation: Cells between taps, per axis.
        axes: The axes to pool.
        layout: Instead of `axes`, a letter per axis, such as "NCHW" or "HWC". D, H, W, L, X, Y and
            Z are pooled; N, C and T are not. With neither, every axis is pooled, which needs a 1-D
            or 2-D array, or a kernel with one entry per dimension.
        ceil_mode: Keep a last, partial window, unless it would start beyond the input.
        output_size: The number of windows, per axis, in place of the number that fit.
        count_include_pad: Count pads in an average's divisor.
        divisor: Divide an average by this, whatever the window holds.
        rounding: How an integer result is rounded, once.
        clamp: (low, high) bounds, applied last. None leaves a side open.
        dtype: The result's dtype. It defaults to that of `x`, but integer sums widen to 64 bits.
        out: Where to write the result. It may be strided, and may overlap `x`.
        threads: The most threads to use. It never changes the result.

    Returns:
        `out`, or a new NumPy array in the memory order of `x`.

    Raises:
        PoolError: An argument is bad. The error is also a `ValueError` or a `TypeError`.
    """
    return calls.call(
        x, out, op, kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads, count_include_pad, divisor,
    )  # fmt: skip


def max_pool(
    x: Any,
    kernel: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    *,
    axes: PerAxis | None = None,
    layout: str | None = None,
    ceil_mode: bool = False,
    output_size: PerAxis | None = None,
    rounding: Rounding = "half_even",
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """The greatest value of each window, or NaN if it holds one. See `pool` for the arguments."""
    return calls.call(
        x, out, "max", kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads,
    )  # fmt: skip


def min_pool(
    x: Any,
    kernel: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    *,
    axes: PerAxis | None = None,
    layout: str | None = None,
    ceil_mode: bool = False,
    output_size: PerAxis | None = None,
    rounding: Rounding = "half_even",
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """The least value of each window, or NaN if it holds one. See `pool` for the arguments."""
    return calls.call(
        x, out, "min", kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads,
    )  # fmt: skip


def avg_pool(
    x: Any,
    kernel: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    *,
    axes: PerAxis | None = None,
    layout: str | None = None,
    ceil_mode: bool = False,
    output_size: PerAxis | None = None,
    count_include_pad: bool = False,
    divisor: int | None = None,
    rounding: Rounding = "half_even",
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """The mean of each window; for integers, exact and rounded once. See `pool`."""
    return calls.call(
        x, out, "avg", kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads, count_include_pad, divisor,
    )  # fmt: skip


def sum_pool(
    x: Any,
    kernel: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    *,
    axes: PerAxis | None = None,
    layout: str | None = None,
    ceil_mode: bool = False,
    output_size: PerAxis | None = None,
    rounding: Rounding = "half_even",
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """The sum of each window; for integers, exact and saturated, never wrapped. See `pool`."""
    return calls.call(
        x, out, "sum", kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads,
    )  # fmt: skip


def global_pool(
    x: Any,
    op: Op,
    *,
    axes: PerAxis | None = None,
    layout: str | None = None,
    keepdims: bool = True,
    divisor: int | None = None,
    rounding: Rounding = "half_even",
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """Reduce the pooled axes whole, and drop them unless `keepdims`. See `pool` for the rest."""
    return calls.call(
        x, out, op, Global, None, 0, 1, axes, layout, False, None,
        rounding, clamp, dtype, threads, False, divisor, keepdims,
    )  # fmt: skip
