"""The gradient of a pooling with respect to its input."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from poolsmith.api.dense import dispatcher, thread_count
from poolsmith.arrays.host import Array, input_array
from poolsmith.errors import bad_type, bad_value
from poolsmith.plan.gathering import gathering
from poolsmith.plan.layouts import dense_layout
from poolsmith.problem import arguments
from poolsmith.problem.canonical import memory_order
from poolsmith.problem.options import Narrow, Options
from poolsmith.problem.spec import Spec
from poolsmith.runtime.launch import Layout


def gradient(options: Options, x: Any, grad_output: Any) -> Array:
    x, upstream = input_array(x), input_array(grad_output, "grad_output")
    spec = Spec.of(options, x.shape, x.dtype)
    for name, dtype in (("x.dtype", x.dtype), ("dtype", spec.out_dtype)):
        if "float" not in dtype.name:
            raise bad_type(name, dtype, "only floats have a gradient")
    arguments.dtype("grad_output.dtype", upstream.dtype)
    if upstream.shape != spec.out_shape:
        rule = f"must be the result's shape, {spec.out_shape}"
        raise bad_value("grad_output.shape", upstream.shape, rule)
    if not x.size:
        return np.zeros(x.shape, x.dtype.type)
    upstream = upstream.astype(np.float64 if x.itemsize == 8 else np.float32, copy=False)
    options = options._replace(return_indices=False, dtype=upstream.dtype.type, clamp=None)
    low, high = spec.encoding.clamp
    with np.errstate(all="ignore"):
        if (low, high) != (None, None):
            y = _forward(options, x)
            cut = (y < (-math.inf if low is None else low)) | (
                y > (math.inf if high is None else high)
            )
            upstream = np.where(cut, 0, upstream)
        if any(window.filled for window in spec.windows):
            return _through_filled_pads(options, spec, x, upstream)
        return _BY_OP[spec.method.op](options, spec, x, upstream)


def _forward(options: Options, x: Array, **changes: Any) -> Any:
    return dispatcher().recall(x, None, *options._replace(**changes))


def _gather(
    options: Options, spec: Spec, x: Array, values: Array, routes: Array | None = None
) -> Array:
    """Sum `values` over the windows that hold each cell; with `routes`, over those that name it."""
    order, dtypes = tuple(memory_order(x.shape, x.strides)), (values.dtype, np.dtype(x.dtype.type))
    pooled, threads = tuple(sorted(spec.pooled_axes)), thread_count(options.threads)
    plan = gathering(spec.windows, pooled, order, dtypes, routes is not None, threads)

    def flat_and_padded(array: Array) -> Array:
        if array.shape != plan.padded_shape:
            padded = _new(dense_layout(array.dtype, plan.padded_shape, order))
            for axis, inside in enumerate(plan.inside):
                for outside in (slice(inside.start), slice(inside.stop, None)):
                    padded[(slice(None),) * axis + (outside,)] = 0
            padded[plan.inside], array = array, padded
        return array.transpose(order).ravel()

    sources = [flat_and_padded(array) for array in (values, routes) if array is not None]
    result = _new(dense_layout(dtypes[1], x.shape, order))
    flat, launch = result.transpose(order).ravel(), dispatcher().launch
    if not plan.complete:
        flat.fill(0)
    for piece in plan.pieces:
        first, *more = (source[piece.source :] for source in sources)
        launch(piece.record, first, flat[piece.destination :], *more)
    return result


def _new(layout: Layout) -> Array:
    return np.ndarray(layout.shape, layout.dtype, strides=layout.strides)


def _of_extreme(options: Options, spec: Spec, x: Array, upstream: Array) -> Array:
    _, routes = _forward(options, x, return_indices=Narrow, dtype=None)
    return _gather(options, spec, x, upstream, routes)


def _of_sum(options: Options, spec: Spec, x: Array, upstream: Array) -> Array:
    result = _gather(options, spec, x, upstream)
    if spec.method.skip_nan:
        result[x != x] = 0
    return result


def _of_average(options: Options, spec: Spec, x: Array, upstream: Array) -> Array:
    divisor: Any = spec.divisor
    if divisor is None:
        factors = (
            np.reshape(
                spec.windows[axis].divisors(spec.include_pad), (-1, *[1] * (x.ndim - 1 - axis))
            )
            for axis in spec.pooled_axes
        )
        divisor = reduce(np.multiply, factors).astype(upstream.dtype)
        if spec.method.skip_nan:
            divisor = divisor - _forward(options, x != x, op="sum", count_include_pad=False)
    return _of_sum(options, spec, x, upstream / divisor)


def _of_norm(options: Options, spec: Spec, x: Array, upstream: Array) -> Array:
    """It is sign(x) |x / y|**(p - 1), and zero where x or y is."""
    p = spec.method.p
    # The two powers are taken apart, which float32 has the range for only while p is small.
    wide = x.astype(upstream.dtype if p in (1, 2, math.inf) else np.float64, copy=False)
    if p == math.inf:
        scaled = _of_extreme(options._replace(op="max", p=2), spec, np.abs(wide), upstream)
    else:
        y = _forward(options, wide, dtype=None)
        if p not in (1, 2):
            unit = np.nanmax(y, where=np.isfinite(y), initial=0) or 1
            wide, y = wide / unit, y / unit
        shares = upstream / y ** (p - 1)
        shares[y == 0] = 0
        scaled = _gather(options, spec, wide, shares)
    if p == 2:
        scaled *= wide
    else:
        scaled *= (
            np.sign(wide)
            if p in (1, math.inf)
            else np.where(wide == 0, 0, np.sign(wide) * np.abs(wide) ** (p - 1))
        )
    if spec.method.skip_nan:
        scaled[x != x] = 0
    return scaled.astype(x.dtype.type, copy=False)


def _through_filled_pads(options: Options, spec: Spec, x: Array, upstream: Array) -> Array:
    """Take the gradient on a padded copy, then hand each pad's back to the cell that it repeats."""
    windows = [window.normalised() for window in spec.windows]
    constant = {"constant_values": options.pad_value} if options.pad_mode == "constant" else {}
    pads: Sequence[tuple[int, int]] = [(w.before, w.after) for w in windows]
    padded = np.pad(x.astype(upstream.dtype, copy=False), pads, options.pad_mode, **constant)
    counts = tuple(windows[axis].count for axis in spec.pooled_axes)
    unpadded = options._replace(padding=0, pad_mode="ignore", pad_value=0, output_size=counts)
    result = gradient(unpadded, padded, upstream)
    for axis, window in enumerate(windows):
        along = np.moveaxis(result, axis, 0)
        if window.filled and window.fill != "constant":
            for cell in (*range(-window.before, 0), *range(window.size, window.data.stop)):
                along[window.before + window.source(cell)] += along[window.before + cell]
        result = np.moveaxis(along[window.before : window.before + window.size], 0, axis)
    ordered = np.empty_like(x, x.dtype.type)
    ordered[...] = result
    return ordered


_BY_OP = {
    "max": _of_extreme,
    "min": _of_extreme,
    "sum": _of_sum,
    "avg": _of_average,
    "lp": _of_norm,
}
