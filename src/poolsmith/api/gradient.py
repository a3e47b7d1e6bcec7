"""The gradient of a pooling with respect to its input."""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from poolsmith.api.dense import dispatcher, layout_of, thread_count
from poolsmith.arrays.host import Array, input_array
from poolsmith.errors import bad_type, bad_value
from poolsmith.plan.gathering import gathering
from poolsmith.problem import arguments
from poolsmith.problem.options import Narrow, Options
from poolsmith.problem.spec import Spec

#: Half of the binary orders of magnitude that float64 has either side of one.
_MOST_P = 500


@lru_cache(maxsize=128)
def _checked(
    options: Options, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> tuple[Spec, Options]:
    """The spec, and options for the forward passes that a gradient needs."""
    spec = Spec.of(options, shape, dtype)
    for name, chosen in (("x.dtype", dtype), ("dtype", spec.out_dtype)):
        if chosen.kind in "biu":
            raise bad_type(name, chosen, "only floats have a gradient")
    working = np.float64 if dtype.itemsize == 8 else np.float32
    return spec, options._replace(return_indices=False, dtype=working, clamp=None)


def gradient(options: Options, x: Any, grad_output: Any) -> Array:
    """The options are those of a `Pool`."""
    x, upstream = input_array(x), input_array(grad_output, "grad_output")
    spec, options = _checked(options, x.shape, x.dtype)
    if upstream.dtype != x.dtype:
        arguments.dtype("grad_output.dtype", upstream.dtype)
    if upstream.shape != spec.out_shape:
        rule = f"must be the result's shape, {spec.out_shape}"
        raise bad_value("grad_output.shape", upstream.shape, rule)
    if not x.size:
        return np.zeros(x.shape, x.dtype.type)
    upstream = upstream.astype(options.dtype, copy=False)
    low, high = spec.encoding.clamp
    with np.errstate(all="ignore"):
        if (low, high) != (None, None):
            y = _forward(options, x).astype(spec.out_dtype).astype(upstream.dtype)
            cut = (y < (-math.inf if low is None else low)) | (
                y > (math.inf if high is None else high)
            )
            upstream = np.where(cut, 0, upstream)
        if options.pad_mode != "ignore":
            return _through_filled_pads(options, spec, x, upstream)
        return _BY_OP[spec.method.op](options, spec, x, upstream)


def _forward(options: Options, x: Array, **changes: Any) -> Any:
    return dispatcher().recall(x, None, *options._replace(**changes))


def _gather(
    options: Options, spec: Spec, x: Array, *sources: Array, divisor: int | None = None
) -> Array:
    """Sum a source over the windows that hold each cell; or, given indices, that name it."""
    threads, launch = thread_count(options.threads), dispatcher().launch
    plan = gathering(spec, layout_of(x), sources[0].dtype, len(sources) > 1, divisor, threads)
    first, *more = (np.ascontiguousarray(source.transpose(plan.order)) for source in sources)
    result: Array = launch(plan.allocator, x, None)
    if not plan.complete:
        result.fill(0)
    for piece in plan.pieces:
        launch(piece, first, result, *more)
    return result


def _of_extreme(options: Options, spec: Spec, x: Array, upstream: Array) -> Array:
    _, routes = _forward(options, x, return_indices=Narrow, dtype=None)
    return _gather(options, spec, x, upstream, routes)


def _of_sum(
    options: Options, spec: Spec, x: Array, upstream: Array, divisor: int | None = None
) -> Array:
    result = _gather(options, spec, x, upstream, divisor=divisor)
    if spec.method.skip_nan:
        result[x != x] = 0
    return result


def _of_average(options: Options, spec: Spec, x: Array, upstream: Array) -> Array:
    divisors = _divisors(spec)
    if spec.method.skip_nan and not spec.divisor:
        divisors = divisors - _forward(options, x != x, op="sum", count_include_pad=False)
    elif divisors.size == 1 and divisors.item():
        return _of_sum(options, spec, x, upstream, int(divisors.item()))
    return _of_sum(options, spec, x, upstream / divisors.astype(upstream.dtype))


@lru_cache(maxsize=32)
def _divisors(spec: Spec) -> Array:
    """They broadcast against the result, with one entry along an axis where they are all alike."""
    if spec.divisor:
        return np.array(spec.divisor)
    factors = []
    for axis in spec.pooled_axes:
        along = spec.windows[axis].divisors(spec.include_pad)
        along = along[:1] if (along == along[0]).all() else along
        factors.append(along.reshape(-1, *[1] * (len(spec.windows) - 1 - axis)))
    return reduce(np.multiply, factors)


def _of_norm(options: Options, spec: Spec, x: Array, upstream: Array) -> Array:
    """It is sign(x) |x / y|**(p - 1), and zero where x is."""
    p, wide = spec.method.p, x.astype(upstream.dtype, copy=False)
    if p == math.inf:
        result = _of_extreme(options._replace(op="max", p=2), spec, np.abs(wide), upstream)
        result *= np.sign(wide)
    elif p > _MOST_P:
        raise bad_value("p", p, f"for a gradient, must be at most {_MOST_P}, or inf")
    elif p == 2 and (shares := _euclidean_shares(options, wide, upstream)) is not None:
        result = _gather(options, spec, wide, shares)
        result *= wide
        if not spec.method.skip_nan:
            return result.astype(x.dtype.type, copy=False)
    else:
        result = _in_bands(options, spec, wide.astype(np.float64), upstream)
    result[(wide == 0) | np.isnan(wide) & spec.method.skip_nan] = 0
    return result.astype(x.dtype.type, copy=False)


def _euclidean_shares(options: Options, x: Array, upstream: Array) -> Array | None:
    """upstream / y, unless something is too large or small to be divided in its own type."""
    y: Array = _forward(options, x)
    y[y == 0] = 1
    if not (y.min() > 1e-15 and y.max() < 1e15 and max(upstream.max(), -upstream.min()) < 1e15):
        return None
    return np.divide(upstream, y, out=y)


def _in_bands(options: Options, spec: Spec, x: Array, upstream: Array) -> Array:
    """The powers of x and of y are taken apart, so windows go in bands of like magnitude, each
    scaled to keep them in range."""
    power, y = spec.method.p - 1, _forward(options, x, dtype=None)
    width = int(_MOST_P // max(abs(power), 1))
    bands = (np.frexp(y)[1] + width // 2) // width * width
    result = np.zeros_like(x)
    for band in np.flatnonzero(np.bincount((bands - bands.min()).ravel())) + bands.min():
        shares = np.where((bands == band) & (y != 0), upstream / np.ldexp(y, -band) ** power, 0)
        gathered = _gather(options, spec, x, shares)
        result += np.where(gathered == 0, 0, gathered * np.ldexp(np.abs(x), -band) ** power)
    result *= np.sign(x)
    return result


def _through_filled_pads(options: Options, spec: Spec, x: Array, upstream: Array) -> Array:
    """Take the gradient on a padded copy, then hand each pad's back to the cell that it repeats."""
    windows = [window.normalised() for window in spec.windows]
    constant = (
        {"constant_values": x.dtype.type(options.pad_value)}
        if options.pad_mode == "constant"
        else {}
    )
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
