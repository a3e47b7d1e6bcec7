"""Dask arrays: each chunk of the result is an ordinary pooling of the cells that it reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.array
import numpy as np

from poolsmith.api import calls
from poolsmith.arrays.host import Array, host_array
from poolsmith.errors import PoolValueError, bad_value
from poolsmith.geometry.halos import Portion, portions
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.problem.options import Adaptive, Global, Options
from poolsmith.problem.spec import Spec
from poolsmith.schedule.lanes import power_of_two

#: A smaller chunk costs Dask more to schedule than it takes to compute.
_USEFUL_CHUNK_CELLS = 512 * 512


def pool(x: Any, out: Any, options: Options) -> Any:
    if out is not None:
        raise bad_value("out", type(out), "a Dask array's result is lazy; use its store() method")
    if any(map(math.isnan, x.shape)):
        raise PoolValueError("x has chunks of unknown size; call its compute_chunk_sizes() first")
    spec = Spec.of(options, x.shape, x.dtype)
    # Dask runs chunks side by side itself.
    options = options._replace(axes=spec.pooled_axes, layout=None, threads=options.threads or 1)
    if not x.size:
        results = calls.call(np.empty(x.shape, x.dtype), None, *options)
        return (
            tuple(map(dask.array.from_array, results))
            if spec.method.indices
            else dask.array.from_array(results)
        )
    x = x.rechunk(tuple(tuple(filter(None, sizes)) for sizes in x.chunks))
    if _can_go_by_stages(spec, x):
        return _by_stages(x, spec, options)
    parts = {axis: portions(spec.windows[axis], x.chunks[axis]) for axis in spec.pooled_axes}
    regular = _result_chunks(x, spec)
    for axis, along in parts.items():
        x = _with_halos(x, axis, spec.windows[axis], along)
    chunks = [
        tuple(p.window.count for p in parts[i]) if i in parts else x.chunks[i]
        for i in range(x.ndim)
    ]
    block, kept = _Block(options._replace(keepdims=True), spec.windows, parts), _kept(spec)
    results = [
        x.map_blocks(
            block.pooled, number, chunks=chunks, dtype=dtype, meta=np.empty((0,) * x.ndim, dtype)
        ).rechunk(regular)[kept]
        for number, dtype in enumerate(
            [spec.out_dtype, *[spec.index_dtype] * bool(spec.method.indices)]
        )
    ]
    return tuple(results) if results[1:] else results[0]


def _result_chunks(x: Any, spec: Spec) -> dict[int, Any]:
    """One size of chunk for each pooled axis. Small chunks are joined, up to the input's size.

    The dtype and the other axes play no part, so that the variables of a dataset stay alike.
    """
    sides = {}
    for axis in spec.pooled_axes:
        window, side = spec.windows[axis], x.chunksize[axis]
        if side == window.size:
            sides[axis] = window.count
        elif window.is_regular:
            sides[axis] = min(ceil_div(side, window.stride), window.count)
        else:
            sides[axis] = ceil_div(side * window.count, window.size)
    growing = sum(side < spec.windows[axis].count for axis, side in sides.items())
    factor = math.ceil((_USEFUL_CHUNK_CELLS / math.prod(sides.values())) ** (1 / max(growing, 1)))
    return {
        # A filter's result can then be set beside its input.
        axis: x.chunks[axis]
        if spec.windows[axis].count == x.shape[axis]
        else max(side, min(side * factor, x.chunksize[axis]))
        for axis, side in sides.items()
    }


def _kept(spec: Spec) -> tuple[Any, ...]:
    return tuple(slice(None) if axis in spec.kept_axes else 0 for axis in range(len(spec.windows)))


def _with_halos(x: Any, axis: int, window: Window, parts: Sequence[Portion]) -> Any:
    """With a chunk for each portion."""
    lead, lengths = (slice(None),) * axis, tuple(len(part.cells) for part in parts)
    runs: list[range] = []
    for cells, _ in parts:
        follows = runs and runs[-1].stop == cells.start
        runs.append(range(runs.pop().start, cells.stop) if follows else cells)
    pieces = []
    for run in runs:
        inside = range(max(run.start, 0), min(run.stop, window.size))
        before, after = (
            np.arange(run.start, min(run.stop, 0)),
            np.arange(max(run.start, window.size), run.stop),
        )
        for chosen in (window.source(before), inside, window.source(after)):
            if len(chosen):
                pieces.append(
                    x[(*lead, slice(inside.start, inside.stop) if chosen is inside else chosen)]
                )
    return dask.array.concatenate(pieces, axis).rechunk({axis: lengths})


@dataclass(frozen=True)
class _Block:
    options: Options
    windows: Sequence[Window]
    parts: dict[int, list[Portion]]

    def pooled(self, x: Array, result: int, block_id: Sequence[int] = ()) -> Any:
        """`result` is 0 for the values, and 1 for the indices."""
        parts = {axis: along[block_id[axis]] for axis, along in self.parts.items()}
        options, local = self.options, [part.window for part in parts.values()]
        options = options._replace(output_size=tuple(window.count for window in local))
        if options.kernel is not Adaptive:
            if (
                options.compat
                and all(w.normalised().is_global for w in local)
                and not self._is_global
            ):
                # That runtime rounds otherwise in a global pooling, so this must not look like one.
                x = np.pad(host_array(x), [(0, axis in parts) for axis in range(x.ndim)])
            options = options._replace(
                kernel=tuple(window.kernel for window in local),
                stride=tuple(window.stride for window in local),
                padding=tuple((window.before, window.after) for window in local),
                pad_mode=local[0].fill,
            )
        results = calls.call(
            x, None, *options._replace(return_indices=options.return_indices if result else False)
        )
        if result and options.return_indices != "window":
            return self._placed(results[1], parts)
        return results[1] if result else results

    @property
    def _is_global(self) -> bool:
        return all(self.windows[axis].normalised().is_global for axis in self.parts)

    def _placed(self, indices: Array, parts: dict[int, Portion]) -> Array:
        """From positions in a block to those in the whole array."""
        axes, placed = sorted(parts), np.zeros_like(indices)
        cells = np.unravel_index(np.maximum(indices, 0), [len(parts[axis].cells) for axis in axes])
        for axis, cell in zip(axes, cells, strict=True):
            window = self.windows[axis]
            placed = placed * window.size + window.source(cell + parts[axis].cells.start)
        return np.where(indices < 0, -1, placed)


def _can_go_by_stages(spec: Spec, x: Any) -> bool:
    """Whether it is one window over many chunks, whose partial results lose nothing."""
    method, windows = spec.method, [spec.windows[axis].normalised() for axis in spec.pooled_axes]
    is_whole = all(w.is_global for w in windows) and any(
        x.numblocks[axis] > 1 for axis in spec.pooled_axes
    )
    if not is_whole or method.quant or method.indices:
        return False
    adds_exactly = (
        x.dtype.kind not in "iu"
        or math.prod(w.size for w in windows) << 8 * x.dtype.itemsize < 2**63
    )
    return method.op in ("max", "min") or (
        method.op in ("sum", "avg")
        and adds_exactly
        and not (method.op == "avg" and method.skip_nan)
    )


def _by_stages(x: Any, spec: Spec, options: Options) -> Any:
    axes, op = spec.pooled_axes, "sum" if spec.method.op == "avg" else spec.method.op
    dtype = x.dtype if op != "sum" else np.dtype(np.int64 if x.dtype.kind in "biu" else np.float64)
    first = Options(
        op, Global, axes=axes, dtype=dtype.type, nan=options.nan, threads=options.threads
    )
    cells = math.prod(x.shape[axis] for axis in axes)
    divisor = (spec.divisor or cells) if spec.method.op == "avg" else None
    # No wider type could hold sums of float64, so they are scaled down, by a power of two.
    scale = power_of_two(cells) if divisor and x.dtype.char == "d" else 1
    if scale > 1:
        first = first._replace(op="avg", divisor=scale)
    chunks = [(1,) * len(each) if axis in axes else each for axis, each in enumerate(x.chunks)]
    partial = x.map_blocks(
        _pooled_whole,
        first,
        chunks=chunks,
        dtype=dtype.type,
        meta=np.empty((0,) * x.ndim, dtype.type),
    ).rechunk(dict.fromkeys(axes, -1))
    if divisor and scale > 1:
        total = pool(partial, None, Options("sum", Global, axes=axes))
        partial, divisor = total / (divisor / scale), 1
    last = Options(
        options.op,
        Global,
        axes=axes,
        rounding=options.rounding,
        clamp=options.clamp,
        dtype=spec.out_dtype,
        # A sum of infinities may be NaN, which is not to be skipped.
        nan=options.nan if op != "sum" else "propagate",
        divisor=divisor,
        keepdims=options.keepdims,
    )
    return pool(partial, None, last)


def _pooled_whole(x: Array, options: Options) -> Any:
    return calls.call(x, None, *options)
