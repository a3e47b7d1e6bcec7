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
from poolsmith.lock import ENGINE_LOCK, engine
from poolsmith.plan.kernels import compiled
from poolsmith.plan.layouts import check_fits_memory
from poolsmith.plan.pooling import BYTES_PER_CYCLE
from poolsmith.problem import arguments
from poolsmith.problem.axes import pooled_axes
from poolsmith.problem.canonical import memory_order
from poolsmith.problem.options import MOST_AXES, Options, plain
from poolsmith.problem.windows import resolve_windows
from poolsmith.runtime.host import host_target
from poolsmith.runtime.launch import Work, make_record
from poolsmith.schedule.scatter import Scatter

_OUTSIDE = -2


def unpool(options: Options, y: Any, indices: Any, input_size: Any, knows_windows: bool) -> Any:
    session, threads = session_for(options.backend, [y, indices]), thread_count(options.threads)
    y = session.taken(y, "y") if session else input_array(y, "y")
    is_readable = backend_of(indices) == "cpu"
    indices = (
        session.taken(indices, "indices")
        if session and not is_readable
        else input_array(indices, "indices")
    )
    values, named = y.layout if session else y, indices if is_readable else indices.layout
    arguments.dtype("y.dtype", values.dtype)
    if named.dtype.kind not in "iu":
        raise bad_type("indices.dtype", named.dtype, "must be an integer type")
    if named.shape != values.shape:
        raise bad_value("indices.shape", named.shape, f"must be the shape of y, {values.shape}")
    input_size = plain(input_size)
    lengths = [len(sizes) for sizes in (options.kernel, input_size) if arguments.is_sequence(sizes)]
    axes = pooled_axes(len(values.shape), options.axes, options.layout, next(iter(lengths), None))
    shape = _full_shape(values.shape, axes, input_size)
    check_fits_memory(shape, values.dtype)
    windows = {axis: Window(shape[axis], values.shape[axis]) for axis in axes}
    if named.dtype.kind == "u":
        if not knows_windows:
            rule = "these are window indices, which only Pool.unpool can place"
            raise bad_type("indices.dtype", named.dtype, rule)
        windows = _matching(resolve_windows(options, shape), values.shape)
    if is_readable:
        indices = flat_indices(indices, windows)
    zero = _zero(options, values.dtype)
    if session:
        indices = session.taken(indices, "indices")
        return engine("api.on_device").scatter(session, y, indices, shape, windows, zero)
    return _scatter(y, indices, shape, sorted(axes), zero, threads)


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
    cells = math.prod(window.size for window in windows.values())
    for extreme in (indices.min(initial=-1), indices.max(initial=-1)):
        if not -1 <= extreme < cells:
            raise bad_value("indices", int(extreme), f"must be -1 or lie in [0, {cells})")
    return indices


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


def _scatter(
    y: Array, indices: Array, shape: tuple[int, ...], axes: list[int], zero: int, threads: int
) -> Array:
    wanted = order = memory_order(y.shape, y.strides)
    first = order.index(axes[0])
    if order[first : first + len(axes)] != axes:
        order = [axis for axis in order if axis not in axes] + axes
        first = len(order) - len(axes)
    values = np.ascontiguousarray(y.transpose(order), y.dtype.type)
    named = np.ascontiguousarray(indices.transpose(order), np.int64)
    result = np.empty([shape[axis] for axis in order], values.dtype)
    if result.size:
        inner = math.prod(values.shape[first + len(axes) :])
        counts = [math.prod(sizes[axis] for axis in axes) for sizes in (y.shape, shape)]
        with ENGINE_LOCK:
            recipe = Scatter(y.itemsize, host_target())
        cycles = 2 * y.size + result.nbytes / BYTES_PER_CYCLE
        work = Work(partial(compiled, recipe), 0, math.prod(values.shape[:first]), 0, cycles)
        record = make_record(work, layout_of(values), layout_of(result), threads)
        dispatcher().launch(
            record, values, result, named, np.array([*counts, inner, zero], np.int64)
        )
    result = result.transpose(np.argsort(order))
    return np.ascontiguousarray(result.transpose(wanted)).transpose(np.argsort(wanted))
