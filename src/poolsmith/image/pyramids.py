"""Ever smaller copies of an image, each as if it had been pooled from the original."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from poolsmith.api.functions import pool
from poolsmith.api.types import Op, PerAxis
from poolsmith.arrays.host import host_array
from poolsmith.arrays.kinds import is_dask
from poolsmith.errors import bad_value
from poolsmith.problem import arguments
from poolsmith.problem.axes import pooled_axes
from poolsmith.problem.options import MOST_AXES, plain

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
    x, given = x if is_dask(x) else host_array(x), plain(factors)
    by_level = arguments.is_sequence(given) and any(map(arguments.is_sequence, given))
    rows = list(given) if by_level else [given]
    chosen = pooled_axes(
        x.ndim, plain(axes), layout, len(rows[0]) if arguments.is_sequence(rows[0]) else None
    )
    steps = [arguments.per_axis("factors", row, arguments.positive, len(chosen)) for row in rows]
    count = len(steps) if levels is None and by_level else levels
    if count is not None and arguments.integer("levels", count, 0) > MOST_AXES:
        raise bad_value("levels", levels, f"must be at most {MOST_AXES}")
    windows = list(_windows([x.shape[axis] for axis in chosen], steps, count))
    op, first = "avg" if op == "mean" else op, windows[0] if windows else []
    is_even = not any(x.shape[axis] % n for axis, n in zip(chosen, first, strict=False))
    if op == "avg" and x.dtype in (np.float32, np.float64) and windows and is_even:
        # The first level has rounded no more than a sum in this type would, and is less to read.
        top, rest = pool(x, op, first, axes=chosen), (np.array(windows)[1:] // first).tolist()
        return [top, *_levels(top, op, chosen, rest)]
    return list(_levels(x, op, chosen, windows))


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
        counts = [-(-source.shape[axis] // n) for axis, n in zip(axes, kernel, strict=True)]
        return pool(source, op, kernel, axes=axes, output_size=counts, **options)

    base, covered = x, [1] * len(axes)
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
            base, sizes = pooled(base, "sum", step, dtype=wide), [x.shape[axis] for axis in axes]
            yield (
                _means(base, x.dtype, list(zip(axes, sizes, window, strict=True)))
                if op == "avg"
                else pooled(
                    base, op, [1] * len(axes), dtype=None if wide.kind != "f" else x.dtype.type
                )
            )
        else:
            yield pooled(x, op, window)
            continue
        covered = window


def _means(
    sums: Any, dtype: np.dtype[Any], axes: list[tuple[int, int, int]], divisor: int = 1
) -> Any:
    """Each axis comes with its original size and its window. A last one may have fewer cells."""
    if not axes:
        return pool(sums, "avg", 1, axes=0, divisor=divisor, dtype=dtype.type)
    (axis, size, window), *others = axes
    whole, rest = divmod(size, window)
    parts = [
        _means(sums[(slice(None),) * axis + (part,)], dtype, others, divisor * cells)
        for part, cells in ((slice(whole), window * bool(whole)), (slice(whole, None), rest))
        if cells
    ]
    return np.concatenate(parts, axis) if parts[1:] else parts[0]
