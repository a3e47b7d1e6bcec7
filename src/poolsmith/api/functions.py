"""The pooling functions.

Each passes its arguments straight on by position: on a small array, the call is most of the cost.
"""

from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from poolsmith.api import calls
from poolsmith.api.types import (
    Backend,
    Clamp,
    Compat,
    Indices,
    Nan,
    Op,
    Padding,
    PadMode,
    PerAxis,
    Rounding,
)
from poolsmith.lock import engine
from poolsmith.problem.options import Adaptive, Global, Options, plain
from poolsmith.quant import Quant

if TYPE_CHECKING:
    from poolsmith.api.expression import Expression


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
    pad_mode: PadMode = "ignore",
    pad_value: float = 0,
    count_include_pad: bool = False,
    divisor: int | None = None,
    p: float = 2,
    nan: Nan = "propagate",
    rounding: Rounding = "half_even",
    compat: Compat | None = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    return_indices: Indices = False,
    out: Any = None,
    threads: int | None = None,
    backend: Backend | None = None,
) -> Any:
    """Reduce sliding windows of an array.

    A per-axis argument is one value for all pooled axes, or a sequence with one for each.

    Args:
        x: Anything that `numpy.asarray` or DLPack accepts, with any strides. It is never written.
        op: "max", "min", "avg" (or "mean"), "sum", "lp" or a `Reducer`.
        kernel: Taps in a window, per axis.
        stride: Cells between windows, per axis. It defaults to `kernel`.
        padding: Cells around the input, per axis, each an int or a (before, after) pair; or
            "valid", "same" or "same_lower".
        dilation: Cells between taps, per axis.
        axes: The axes to pool.
        layout: Instead of `axes`, a letter per axis, such as "NCHW" or "HWC". D, H, W, L, X, Y and
            Z are pooled; N, C, T and S are not. Case does not matter. With neither, every axis is
            pooled, which needs a 1-D or 2-D array, or a kernel with one entry per dimension.
        ceil_mode: Keep a last, partial window, unless it would start beyond the input.
        output_size: The number of windows, per axis, in place of the number that fit.
        pad_mode: "ignore" for pads that take no part, or a mode of `numpy.pad` that fills them.
        pad_value: What "constant" pads hold.
        count_include_pad: Count pads in an average's divisor.
        divisor: Divide an average by this, whatever the window holds.
        p: The exponent of "lp": greater than zero, or inf.
        nan: "skip" leaves NaN out of values and divisors.
        rounding: How an integer result is rounded, once.
        compat: Average integers bit for bit as that runtime does.
        quant: What the codes in `x` stand for.
        out_quant: What those of the result stand for. It defaults to `quant`.
        clamp: (low, high) bounds, applied last. None leaves a side open.
        dtype: The result's dtype. It defaults to that of `x`, but integer sums widen to 64 bits.
        return_indices: Also return where each extreme lies: True for row-major positions within
            the pooled axes, "window" for tap numbers.
        out: Where to write the result. It may be strided, and may overlap `x`.
        threads: The most threads to use. It never changes the result.
        backend: "cpu", "opencl" or "cuda". It defaults to where `x` is. A host array is copied to
            the device, and its result back.

    Returns:
        `out`, or a new array in the memory order of `x`; with indices, a pair. It is a NumPy array,
        unless `x` is on a device.

    Raises:
        PoolError: An argument is bad. The error is also a `ValueError` or a `TypeError`.
    """
    return calls.call(
        x, out, op, kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads, backend, pad_mode, pad_value, nan, quant, out_quant,
        compat, return_indices, count_include_pad, divisor, p,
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
    pad_mode: PadMode = "ignore",
    pad_value: float = 0,
    nan: Nan = "propagate",
    rounding: Rounding = "half_even",
    compat: Compat | None = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    return_indices: Indices = False,
    out: Any = None,
    threads: int | None = None,
    backend: Backend | None = None,
) -> Any:
    """The greatest value of each window. See `pool` for the arguments."""
    return calls.call(
        x, out, "max", kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads, backend, pad_mode, pad_value, nan, quant, out_quant,
        compat, return_indices,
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
    pad_mode: PadMode = "ignore",
    pad_value: float = 0,
    nan: Nan = "propagate",
    rounding: Rounding = "half_even",
    compat: Compat | None = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    return_indices: Indices = False,
    out: Any = None,
    threads: int | None = None,
    backend: Backend | None = None,
) -> Any:
    """The least value of each window. See `pool` for the arguments."""
    return calls.call(
        x, out, "min", kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads, backend, pad_mode, pad_value, nan, quant, out_quant,
        compat, return_indices,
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
    pad_mode: PadMode = "ignore",
    pad_value: float = 0,
    count_include_pad: bool = False,
    divisor: int | None = None,
    nan: Nan = "propagate",
    rounding: Rounding = "half_even",
    compat: Compat | None = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    threads: int | None = None,
    backend: Backend | None = None,
) -> Any:
    """The mean of each window; for integers, exact and rounded once. See `pool`."""
    return calls.call(
        x, out, "avg", kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads, backend, pad_mode, pad_value, nan, quant, out_quant,
        compat, False, count_include_pad, divisor,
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
    pad_mode: PadMode = "ignore",
    pad_value: float = 0,
    nan: Nan = "propagate",
    rounding: Rounding = "half_even",
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    threads: int | None = None,
    backend: Backend | None = None,
) -> Any:
    """The sum of each window; for integers, exact and saturated, never wrapped. See `pool`."""
    return calls.call(
        x, out, "sum", kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads, backend, pad_mode, pad_value, nan, quant, out_quant,
    )  # fmt: skip


def lp_pool(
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
    pad_mode: PadMode = "ignore",
    pad_value: float = 0,
    p: float = 2,
    nan: Nan = "propagate",
    rounding: Rounding = "half_even",
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    threads: int | None = None,
    backend: Backend | None = None,
) -> Any:
    """The p-norm of each window, (sum of |x|**p)**(1/p). See `pool`."""
    return calls.call(
        x, out, "lp", kernel, stride, padding, dilation, axes, layout, ceil_mode, output_size,
        rounding, clamp, dtype, threads, backend, pad_mode, pad_value, nan, quant, out_quant, None,
        False, False, None, p,
    )  # fmt: skip


def global_pool(
    x: Any,
    op: Op,
    *,
    axes: PerAxis | None = None,
    layout: str | None = None,
    keepdims: bool = True,
    divisor: int | None = None,
    p: float = 2,
    nan: Nan = "propagate",
    rounding: Rounding = "half_even",
    compat: Compat | None = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    return_indices: Indices = False,
    out: Any = None,
    threads: int | None = None,
    backend: Backend | None = None,
) -> Any:
    """Reduce the pooled axes whole, and drop them unless `keepdims`. See `pool` for the rest."""
    return calls.call(
        x, out, op, Global, None, 0, 1, axes, layout, False, None, rounding, clamp, dtype, threads,
        backend, "ignore", 0, nan, quant, out_quant, compat, return_indices, False, divisor, p,
        keepdims,
    )  # fmt: skip


def adaptive_pool(
    x: Any,
    op: Op,
    output_size: PerAxis,
    *,
    axes: PerAxis | None = None,
    layout: str | None = None,
    divisor: int | None = None,
    p: float = 2,
    nan: Nan = "propagate",
    rounding: Rounding = "half_even",
    compat: Compat | None = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    clamp: Clamp | None = None,
    dtype: DTypeLike | None = None,
    return_indices: Indices = False,
    out: Any = None,
    threads: int | None = None,
    backend: Backend | None = None,
) -> Any:
    """Reduce each pooled axis to `output_size` bins, more than it has cells if need be.

    Of n cells, bin i of m is [floor(i*n/m), ceil((i+1)*n/m)). See `pool` for the rest.
    """
    return calls.call(
        x, out, op, Adaptive, None, 0, 1, axes, layout, False, output_size, rounding, clamp, dtype,
        threads, backend, "ignore", 0, nan, quant, out_quant, compat, return_indices, False,
        divisor, p,
    )  # fmt: skip


def max_unpool(
    y: Any,
    indices: Any,
    input_size: PerAxis,
    *,
    axes: PerAxis | None = None,
    layout: str | None = None,
    threads: int | None = None,
    backend: Backend | None = None,
    check_indices: bool = True,
) -> Any:
    """Put each value of `y` where its index says, among zeros.

    `indices` are those of `return_indices=True`: -1 is skipped, and among duplicates the last wins.
    `input_size` is the size of each pooled axis, or the whole shape of the result.

    An index that names no cell is an error. To find one that is on a device, the call waits for
    that; with `check_indices=False` it does not, and skips it.
    """
    options = Options(
        "max", None, axes=plain(axes), layout=layout, threads=plain(threads), backend=backend
    )
    return engine("api.unpooling").unpool(options, y, indices, input_size, False, check_indices)


def lazy(x: Any) -> "Expression":
    """An array as the start of an expression, of which nothing is computed until `eval`.

    The array is not copied, and may be anything that `pool` accepts.
    """
    expression: Expression = engine("api.expression").lazy(x)
    return expression
