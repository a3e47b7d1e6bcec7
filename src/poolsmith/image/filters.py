"""The box filters of `scipy.ndimage`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from poolsmith.api.functions import lazy, pool
from poolsmith.arrays.host import refuse_masks
from poolsmith.arrays.kinds import is_dask, unwrapped
from poolsmith.errors import bad_value
from poolsmith.extras import require
from poolsmith.geometry.window import Window
from poolsmith.image.blocks import passing_refusals_on
from poolsmith.problem import arguments, numbers
from poolsmith.problem.axes import pooled_axes
from poolsmith.problem.options import plain
from poolsmith.problem.windows import check_fill

_FILLS: dict[str, Any] = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    **{prefix + name: name for name in ("wrap", "constant") for prefix in ("", "grid-")},
}


def _filtered(
    op: Any, x: Any, size: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> Any:
    x, axes = x if is_dask(x) else np.asarray(x), plain(axes)
    axes = tuple(range(x.ndim)) if axes is None else axes if isinstance(axes, tuple) else (axes,)
    sizes = arguments.per_axis("size", plain(size), arguments.positive, len(axes))
    origins = arguments.per_axis(
        "origin",
        plain(origin),
        lambda name, n: arguments.integer(name, n, -arguments.LIMIT),
        len(axes),
    )
    fills = arguments.per_axis(
        "mode",
        plain(mode),
        lambda name, each: _FILLS[arguments.choice(name, each, _FILLS)],
        len(axes),
    )
    # An even window reaches further to the left.
    pads = [(n // 2 + shift, (n - 1) // 2 - shift) for n, shift in zip(sizes, origins, strict=True)]
    out = output if isinstance(output, np.ndarray) else None
    options: Any = {
        "axes": axes,
        "dtype": output if out is None else out.dtype,
        "rounding": "half_even" if op == "avg" else "trunc",
    }
    if op != "avg" and all(map(_repeats_only_its_window, fills, pads)):
        return pool(x, op, sizes, 1, pads, out=out, **options)
    values = [cval if fill == "constant" else 0 for fill in fills]
    if len(set(fills)) == 1:
        return pool(
            x, op, sizes, 1, pads, pad_mode=fills[0], pad_value=values[0], out=out, **options
        )
    along = zip(pooled_axes(x.ndim, axes, None, None), pads, fills, values, strict=True)
    if is_dask(x):
        padded = x
        for axis, pad, fill, value in along:
            padded = _dask_padded(padded, axis, pad, fill, value)
        return pool(padded, op, sizes, 1, out=out, **options).rechunk(x.chunks)
    padded = lazy(x)
    for axis, pad, fill, value in along:
        padded = padded.pad([pad], axis, mode=fill, value=value)
    return padded.pool(op, sizes, 1, **options).eval(out)


def _dask_padded(x: Any, axis: int, pad: tuple[int, int], fill: Any, value: Any) -> Any:
    """Dask's own `pad` cannot repeat an axis more than once."""
    (before, after), size = arguments.pads("origin", pad), x.shape[axis]
    if fill == "constant":
        widths = [pad if i == axis else (0, 0) for i in range(x.ndim)]
        return np.pad(x, widths, constant_values=numbers.pad_value("cval", value, fill, x.dtype))
    window = Window(size, before + size + after, before=before, after=after, fill=fill)
    check_fill(axis, window, "mode")
    ends = np.arange(-before, 0), np.arange(size, size + after)
    first, last = (np.take(x, window.source(cells), axis) for cells in ends)
    return np.concatenate([first, x, last], axis)


def _taken(input: Any, output: Any) -> Any:
    """SciPy would drop a mask without a word, so that refusal is never passed on."""
    refuse_masks("input", input := unwrapped(input))
    refuse_masks("output", output)
    return input


def _repeats_only_its_window(fill: str, pads: tuple[int, int]) -> bool:
    """Such a pad cannot change an extreme, and need not be read."""
    return abs(pads[0] - pads[1]) <= {"edge": arguments.LIMIT, "symmetric": 1, "reflect": 0}.get(
        fill, -1
    )


def _box(size: Any, footprint: Any) -> Any:
    if footprint is None:
        return size
    if size is not None or not (cells := np.asarray(footprint, bool)).all():
        raise bad_value("footprint", footprint, "is no box")
    return cells.shape


def _extreme(op: str, input: Any, size: Any, footprint: Any, *given: Any, axes: Any) -> Any:
    # What poolsmith refuses, SciPy takes, or refuses in its own words.
    with passing_refusals_on(input := _taken(input, given[0])):
        return _filtered(op, input, _box(size, footprint), *given, axes)  # type: ignore[call-arg]
    return getattr(require("scipy.ndimage", "image"), f"{op}imum_filter")(
        input, size, footprint, *given, axes=axes
    )


def maximum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Iterable[int] | int | None = None,
) -> Any:
    """As `scipy.ndimage.maximum_filter`. A window that holds NaN gives NaN."""
    return _extreme("max", input, size, footprint, output, mode, cval, origin, axes=axes)


def minimum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Iterable[int] | int | None = None,
) -> Any:
    """As `scipy.ndimage.minimum_filter`. A window that holds NaN gives NaN."""
    return _extreme("min", input, size, footprint, output, mode, cval, origin, axes=axes)


def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Iterable[int] | int | None = None,
) -> Any:
    """As `scipy.ndimage.uniform_filter`, but NaN and large values stay within their windows.

    Integer means are rounded once, to nearest, where SciPy truncates along each axis.
    """
    with passing_refusals_on(input := _taken(input, output)):
        return _filtered("avg", input, size, output, mode, cval, origin, axes)
    return require("scipy.ndimage", "image").uniform_filter(
        input, size, output, mode, cval, origin, axes=axes
    )
