"""From a call's options and an input shape to a window for each pooled axis."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from poolsmith.errors import PoolValueError, bad_value
from poolsmith.geometry.bins import adaptive
from poolsmith.geometry.phases import transposed
from poolsmith.geometry.sizes import Padding, place_windows
from poolsmith.geometry.window import Window
from poolsmith.problem import arguments
from poolsmith.problem.axes import pooled_axes
from poolsmith.problem.options import Adaptive, Global, Options

T = TypeVar("T")

_NAMED_PADDINGS: dict[str, Padding] = {"valid": (0, 0), "same": "same", "same_lower": "same_lower"}
#: Bounds the distance from a first tap to a last, so that no position overflows.
_MOST_REACH = 1 << 56
#: Filled pads are read cell by cell, so unlike ignored ones they take time.
_MOST_FILLED = 1 << 20
#: In a gradient, each kind of cell takes a kernel of its own.
_MOST_PHASES = 1024
FILLS = ("ignore", "constant", "edge", "reflect", "symmetric", "wrap")


def resolve_windows(options: Options, shape: tuple[int, ...]) -> dict[int, Window]:
    sizes = options.output_size if options.kernel is Adaptive else options.kernel
    entries = len(sizes) if arguments.is_sequence(sizes) else None
    axes = pooled_axes(len(shape), options.axes, options.layout, entries)

    def per_axis(name: str, parse: Callable[[str, Any], T]) -> list[T]:
        return arguments.per_axis(name, getattr(options, name), parse, len(axes))

    if options.kernel is Adaptive:
        counts = per_axis("output_size", arguments.positive)
        return {axis: _bins(axis, shape[axis], m) for axis, m in zip(axes, counts, strict=True)}
    if options.kernel is Global:
        kernels = [max(shape[axis], 1) for axis in axes]
    else:
        kernels = per_axis("kernel", arguments.positive)
    strides = kernels if options.stride is None else per_axis("stride", arguments.positive)
    dilations = per_axis("dilation", arguments.positive)
    paddings: list[Padding]
    if isinstance(options.padding, str):
        name = arguments.choice("padding", options.padding, _NAMED_PADDINGS)
        paddings = [_NAMED_PADDINGS[name]] * len(axes)
    else:
        paddings = per_axis("padding", arguments.pads)
    ceil_mode = arguments.flag("ceil_mode", options.ceil_mode)

    windows = [
        place_windows(shape[axis], kernel, stride, dilation, padding, ceil_mode)
        for axis, kernel, stride, dilation, padding in zip(
            axes, kernels, strides, dilations, paddings, strict=True
        )
    ]
    if options.output_size is not None:
        counts = per_axis("output_size", arguments.positive)
        windows = [replace(w, count=count) for w, count in zip(windows, counts, strict=True)]
    fill = arguments.choice("pad_mode", options.pad_mode, FILLS)
    windows = [replace(window, fill=fill) for window in windows]
    for axis, window in zip(axes, windows, strict=True):
        _check_fit(axis, window)
    if math.prod(kernels) > arguments.LIMIT:
        raise bad_value("kernel", tuple(kernels), "a window may have at most 2**48 taps")
    return dict(zip(axes, windows, strict=True))


def _bins(axis: int, size: int, count: int) -> Window:
    if size == 0:
        raise PoolValueError(f"axis {axis} of x is empty: a pooled axis needs at least one cell")
    if size * count > _MOST_REACH:
        raise bad_value(
            "output_size", count, f"times the {size} cells of axis {axis}, it may be at most 2**56"
        )
    return adaptive(size, count)


def check_fill(axis: int, window: Window, name: str) -> None:
    if window.filled and window.fill != "constant" and window.size == 0:
        raise bad_value(name, window.fill, f"axis {axis} of x is empty, so has nothing to repeat")
    if window.filled and max(window.before, window.after) > max(_MOST_FILLED, 4 * window.size):
        rule = "a filled pad may have 2**20 cells, or four times its axis's if that is more"
        raise bad_value("padding", (window.before, window.after), rule)


def check_transposable(windows: Sequence[Window]) -> None:
    windows = [window.normalised() for window in windows]
    if math.prod(min(w.kernel, w.stride) if w.dilation > 1 else 1 for w in windows) > _MOST_PHASES:
        raise PoolValueError(
            f"for a gradient, min(kernel, stride) may multiply to at most {_MOST_PHASES} "
            "over the axes that are dilated"
        )
    if math.prod(len(transposed(window)) for window in windows) > _MOST_PHASES:
        raise PoolValueError(
            f"for a gradient, strides may make at most {_MOST_PHASES} kinds of cell"
        )


def _check_fit(axis: int, window: Window) -> None:
    if window.count < 1 and window.size == 0:
        raise PoolValueError(f"axis {axis} of x is empty: a pooled axis needs at least one window")
    check_fill(axis, window, "pad_mode")
    described = f"kernel={window.kernel} with stride={window.stride}, dilation={window.dilation}"
    if window.count < 1:
        raise PoolValueError(
            f"{described}: no window fits axis {axis}; one spans {window.extent} cells, and the "
            f"axis has {window.size} with padding=({window.before}, {window.after})"
        )
    if window.reach(window.count) > _MOST_REACH:
        raise PoolValueError(f"{described}: windows may span at most 2**56 cells of axis {axis}")
