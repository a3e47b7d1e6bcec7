"""Puts pooled values back where their indices say, among zeros."""

import math
from functools import partial
from typing import Any

import numpy as np

from poolsmith.api.dense import dispatcher, layout_of, thread_count
from poolsmith.arrays.devices import session_for
from poolsmith.arrays.host import Array, input_array
from poolsmith.arrays.kinds import backend_of
from poolsmith.errors import bad_type, bad_value
from poolsmith.geometry.window import Window
from poolsmith.lock import engine
from poolsmith.plan.layouts import check_fits_memory
from poolsmith.plan.scattering import Scattering
from poolsmith.problem import arguments
from poolsmith.problem.axes import pooled_axes
from poolsmith.problem.options import MOST_AXES, Options, plain, remembering
from poolsmith.problem.windows import resolve_windows
from poolsmith.runtime.launch import Layout

_OUTSIDE = -2


def unpool(
    options: Options, y: Any, indices: Any, input_size: Any, knows_windows: bool, checks: Any
) -> Any:
    checks = checks is True or arguments.flag("check_indices", plain(checks))
    if session := session_for(options.backend, [y, indices]):
        return _on_device(session, options, y, indices, input_size, knows_windows, checks)
    y, indices = input_array(y, "y")[...], input_array(indices, "indices")[...]
    layouts = layout_of(y), layout_of(indices)
    windows, plan = _planned(layouts, knows_windows, input_size, tuple(options))
    named = _from_tap_numbers(indices, windows) if indices.dtype.kind == "u" else indices
    result, stray = plan.run(dispatcher().launch, y, named)
    if stray != -1:
        _check_index(stray, windows)
    return result


@remembering
def _planned(
    layouts: tuple[Layout, Layout], knows_windows: bool, input_size: Any, given: Any
) -> tuple[dict[int, Window], Scattering]:
    options, y = Options(*given), layouts[0]
    windows = _checked(options, *layouts, input_size, knows_windows)[1]
    threads, zero = thread_count(options.threads), _zero(options, y.dtype)
    return windows, Scattering(y, np.dtype(np.int64), windows, threads, zero=zero)


def _on_device(
    session: Any,
    options: Options,
    y: Any,
    indices: Any,
    input_size: Any,
    knows_windows: bool,
    checks: bool,
) -> Any:
    thread_count(options.threads)
    y, is_readable = session.taken(y, "y"), backend_of(indices) == "cpu"
    indices = input_array(indices, "indices") if is_readable else session.taken(indices, "indices")
    named = layout_of(indices) if is_readable else indices.layout
    shape, windows = _checked(options, y.layout, named, plain(input_size), knows_windows)
    if is_readable:
        indices = session.taken(flat_indices(indices, windows), "indices")
    zero = _zero(options, y.layout.dtype)
    result, stray = engine("api.on_device").scatter(
        session, y, indices, shape, windows, zero, checks and not is_readable
    )
    if stray is not None and named.dtype.kind == "u":
        raise bad_value("indices", stray, "names no tap of its window that is within the input")
    if stray is not None:
        _check_index(stray, windows)
    return result


def _checked(
    options: Options, values: Layout, named: Layout, input_size: Any, knows_windows: bool
) -> tuple[tuple[int, ...], dict[int, Window]]:
    """The result's shape, and the windows."""
    arguments.dtype("y.dtype", values.dtype)
    if named.dtype.kind not in "iu":
        raise bad_type("indices.dtype", named.dtype, "must be an integer type")
    if named.shape != values.shape:
        raise bad_value("indices.shape", named.shape, f"must be the shape of y, {values.shape}")
    lengths = [len(sizes) for sizes in (options.kernel, input_size) if arguments.is_sequence(sizes)]
    axes = pooled_axes(len(values.shape), options.axes, options.layout, next(iter(lengths), None))
    shape = _full_shape(values.shape, axes, input_size)
    check_fits_memory(shape, values.dtype)
    if named.dtype.kind == "i":
        return shape, {axis: Window(shape[axis], values.shape[axis]) for axis in axes}
    if not knows_windows:
        rule = "these are window indices, which only Pool.unpool can place"
        raise bad_type("indices.dtype", named.dtype, rule)
    return shape, _matching(resolve_windows(options, shape), values.shape)


def _zero(options: Options, dtype: np.dtype[Any]) -> int:
    quant = options.out_quant or options.quant
    if quant and dtype.kind not in "iu":
        raise bad_type("y.dtype", dtype, "a quantized operator's results are integer codes")
    return quant.zero_point if quant else 0


def _matching(windows: dict[int, Window], counts: tuple[int, ...]) -> dict[int, Window]:
    for axis, window in windows.items():
        if window.count != counts[axis]:
            rule = f"gives {window.count} windows along axis {axis}; y has {counts[axis]}"
            raise bad_value("input_size", window.size, rule)
    return windows


def flat_indices(indices: Array, windows: dict[int, Window]) -> Array:
    """Checked positions within the pooled axes."""
    if indices.dtype.kind == "u":
        indices = _from_tap_numbers(indices, windows)
    for extreme in (indices.min(initial=-1), indices.max(initial=-1)):
        _check_index(int(extreme), windows)
    return indices


def _check_index(index: int, windows: dict[int, Window]) -> None:
    cells = math.prod(window.size for window in windows.values())
    if not -1 <= index < cells:
        raise bad_value("indices", index, f"must be -1 or lie in [0, {cells})")


def _full_shape(shape: tuple[int, ...], axes: list[int], input_size: Any) -> tuple[int, ...]:
    """`input_size` is the size of each pooled axis, or the input's whole shape."""
    sizes = arguments.one_or_each("input_size", input_size, partial(arguments.integer, least=0))
    sizes = sizes if isinstance(sizes, list) else [sizes] * len(axes)
    pooled = sizes if len(sizes) == len(axes) else [sizes[i] for i in axes if i < len(sizes)]
    found = dict(zip(axes, pooled, strict=False))
    full = tuple(found.get(axis, size) for axis, size in enumerate(shape))
    if len(sizes) != len(axes) and tuple(sizes) != full:
        rule = f"must give the {len(axes)} pooled axes, or a whole shape whose other axes are y's"
        raise bad_value("input_size", input_size, rule)
    return full


def _from_tap_numbers(numbers: Array, windows: dict[int, Window]) -> Array:
    named = numbers != np.iinfo(numbers.dtype).max
    taps = math.prod(window.kernel for window in windows.values())
    if (most := numbers.max(initial=0, where=named)) >= taps:
        raise bad_value("indices", int(most), f"a window has only {taps} taps")
    counts = [size if axis in windows else 1 for axis, size in enumerate(numbers.shape)]
    if math.prod(counts) * taps <= numbers.size and numbers.ndim < MOST_AXES:
        # Channels share their windows, so each tap of each window is worked out once.
        table = np.full((*counts, taps + 1), -1)
        table[..., :taps] = _cells(np.arange(taps), windows, numbers.ndim + 1)
        rows = np.arange(0, table.size, taps + 1).reshape(counts)
        # The sentinel becomes the entry after the last tap.
        entries = np.minimum(numbers, numbers.dtype.type(min(taps, np.iinfo(numbers.dtype).max)))
        flat: Array = table.take(np.add(entries, rows, dtype=np.int64, casting="unsafe"))
    else:
        flat = np.where(named, _cells(numbers.astype(np.int64) * named, windows, numbers.ndim), -1)
    if flat.min(initial=0) == _OUTSIDE:
        raise bad_value(
            "indices", int(numbers[flat == _OUTSIDE][0]), "names a tap outside the input"
        )
    return flat


def _cells(numbers: Array, windows: dict[int, Window], rank: int) -> Array:
    """The flat index of a numbered tap of every window."""
    flat: Any = 0
    inside, weight = np.array(True), 1
    for axis, window in sorted(windows.items(), reverse=True):
        outputs = np.arange(window.count).reshape(-1, *[1] * (rank - 1 - axis))
        numbers, tap = np.divmod(numbers, window.kernel)
        cell, exists = window.tap_source(outputs, tap)
        inside, flat, weight = inside & exists, flat + cell * weight, weight * window.size
    return np.where(inside, flat, _OUTSIDE)
