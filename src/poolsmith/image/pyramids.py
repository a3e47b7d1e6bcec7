"""Ever smaller copies of an image, each as if it had been pooled from the original."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from poolsmith.api.functions import pool
from poolsmith.api.types import Op, PerAxis
from poolsmith.arrays.host import host_array
from poolsmith.arrays.kinds import is_dask, unwrapped
from poolsmith.errors import bad_value
from poolsmith.geometry.window import ceil_div
from poolsmith.problem import arguments
from poolsmith.problem.axes import pooled_axes
from poolsmith.problem.options import MOST_AXES, remembering
from poolsmith.schedule.lanes import power_of_two

#: Sums are wider than the data, so they are kept only once their windows have this many cells.
_LEAST_SUMMED = 16


def pyramid(
    x: Any,
    op: Op = "avg",
    factors: PerAxis | Sequence[Sequence[int]] = 2,
    levels: int | None = None,
    axes: PerAxis | None = None,
    layout: str | None = None,
) -> list[Any]:
    """The levels below `x`, from the largest. Each equals one pooling of `x` with `ceil_mode`.

    Args:
        x: An array, or a Dask array.
        op: As in `poolsmith.pool`. An average divides a partial window by the cells that it has.
        factors: By how much a level shrinks: an int, one for each pooled axis, or a list of such
            sequences with one for each level. The last serves any further levels.
        levels: How many. It defaults to the length of that list, or else goes down to one cell.
        axes: As in `poolsmith.pool`.
        layout: The same.
    """
    if not is_dask(x := unwrapped(x)):
        x = host_array(x)
    op = "avg" if op == "mean" else op
    chosen, windows, after_first = _planned(x.shape, None, factors, levels, axes, layout)
    if op == "avg" and after_first is not None and x.dtype.char in "fd":
        # The first level has rounded no more than a sum in this type would, and is less to read.
        top = pool(x, op, windows[0], axes=chosen)
        return [top, *_levels(top, op, chosen, after_first)]
    return list(_levels(x, op, chosen, windows))


@remembering
def _planned(
    shape: tuple[int, ...], _: None, factors: Any, levels: Any, axes: Any, layout: Any
) -> tuple[list[int], list[list[int]], list[list[int]] | None]:
    """The axes and each level's window; and if the first's are all whole, the others' on that."""
    by_level = arguments.is_sequence(factors) and any(map(arguments.is_sequence, factors))
    rows = list(factors) if by_level else [factors]
    chosen = pooled_axes(
        len(shape), axes, layout, len(rows[0]) if arguments.is_sequence(rows[0]) else None
    )
    steps = [arguments.per_axis("factors", row, arguments.positive, len(chosen)) for row in rows]
    count, sizes = len(steps) if levels is None and by_level else levels, [shape[i] for i in chosen]
    if count is not None and arguments.integer("levels", count, 0) > MOST_AXES:
        raise bad_value("levels", levels, f"must be at most {MOST_AXES}")
    if 0 in sizes:
        raise bad_value("x.shape", shape, "a pooled axis is empty")
    windows = list(_windows(sizes, steps, count))
    is_even = windows and not np.mod(sizes, windows[0]).any()
    return chosen, windows, (np.array(windows)[1:] // windows[0]).tolist() if is_even else None


def _windows(sizes: list[int], steps: list[list[int]], count: int | None) -> Iterator[list[int]]:
    """Each level's window on the original. Once that covers an axis, it grows no more."""
    window = [1] * len(sizes)
    for level in range(MOST_AXES if count is None else count):
        step = steps[min(level, len(steps) - 1)]
        wider = [
            n * factor if n < size else n
            for n, factor, size in zip(window, step, sizes, strict=True)
        ]
        if wider == window and count is None:
            return
        yield (window := wider)


@lru_cache(maxsize=256)
def _sum_dtype(dtype: np.dtype[Any], cells: int) -> np.dtype[Any] | None:
    """One in which sums of so many cells lose nothing that matters, if there is one."""
    if dtype.kind not in "biu":
        return np.dtype(np.float64)
    most = cells << 8 * dtype.itemsize
    fitting = (
        f"{'i' if dtype.kind == 'i' else 'u'}{size}" for size in (2, 4, 8) if most <= 1 << 8 * size
    )
    return next(map(np.dtype, fitting), None)


def _levels(x: Any, op: Any, axes: list[int], windows: list[list[int]]) -> Iterator[Any]:
    def pooled(source: Any, op: Any, kernel: list[int], **options: Any) -> Any:
        counts = [ceil_div(source.shape[axis], n) for axis, n in zip(axes, kernel, strict=True)]
        return pool(source, op, kernel, axes=axes, output_size=counts, **options)

    base, covered, scale = x, [1] * len(axes), 1
    for number, window in enumerate(windows):
        step, cells = (
            [n // done for n, done in zip(window, covered, strict=True)],
            math.prod(window),
        )
        wide = _sum_dtype(x.dtype, cells)
        is_worth_keeping = base is not x or (cells >= _LEAST_SUMMED and number + 1 < len(windows))
        if op in ("max", "min"):
            yield (base := pooled(base, op, step))
        elif op in ("avg", "sum") and wide and is_worth_keeping and x.dtype != bool:
            if op == "avg" and x.dtype.char == "d":
                # No wider type could hold these sums, so they are scaled down, by a power of two.
                base = pooled(base, "avg", step, divisor=power_of_two(cells) // scale)
                scale = power_of_two(cells)
            else:
                base = pooled(base, "sum", step, dtype=wide)
            if op == "avg":
                sizes = [x.shape[axis] for axis in axes]
                means = _means(base, scale, x.dtype, list(zip(axes, sizes, window, strict=True)))
                yield means.rechunk(base.chunks) if is_dask(x) else means
            else:
                dtype = x.dtype.type if wide.kind == "f" else None
                yield pooled(base, op, [1] * len(axes), dtype=dtype)
        else:
            yield pooled(x, op, window)
            continue
        covered = window


def _means(
    sums: Any, scale: int, dtype: np.dtype[Any], axes: list[tuple[int, int, int]], divisor: int = 1
) -> Any:
    """Each axis comes with its original size and its window. A last one may have fewer cells.

    The sums have been divided by `scale` already.
    """
    if not axes and scale > 1:
        return sums / (divisor / scale)
    if not axes:
        return pool(sums, "avg", 1, axes=0, divisor=divisor, dtype=dtype.type)
    (axis, size, window), *others = axes
    whole, rest = divmod(size, window)
    parts = [
        _means(sums[(slice(None),) * axis + (part,)], scale, dtype, others, divisor * cells)
        for part, cells in ((slice(whole), window * bool(whole)), (slice(whole, None), rest))
        if cells
    ]
    return np.concatenate(parts, axis) if parts[1:] else parts[0]
