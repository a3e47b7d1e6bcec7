"""The launches for a gradient: each input cell gathers from the windows that hold it."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from poolsmith.arithmetic.convert import Encoding
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.reducer import Method
from poolsmith.errors import PoolValueError
from poolsmith.geometry.phases import Phases, transposed
from poolsmith.geometry.window import Window
from poolsmith.plan.pooling import specialised
from poolsmith.problem.canonical import canonical_axes, dense_strides
from poolsmith.problem.positions import position_weights
from poolsmith.problem.problem import Axis, Problem
from poolsmith.runtime.launch import Layout, Record

_MOST_PIECES = 4096


class Piece(NamedTuple):
    record: Record
    #: Where it starts in the flat arrays that it reads, and in the flat result.
    source: int
    destination: int


class Gathering(NamedTuple):
    """What is gathered from is dense, with zeros around it so that no window is clipped."""

    padded_shape: tuple[int, ...]
    inside: tuple[slice, ...]
    pieces: tuple[Piece, ...]
    #: Every cell of the result is written.
    complete: bool


@lru_cache(maxsize=128)
def gathering(
    windows: tuple[Window, ...],
    pooled: tuple[int, ...],
    order: tuple[int, ...],
    dtypes: tuple[np.dtype[Any], np.dtype[Any]],
    routes: bool,
    threads: int,
) -> Gathering:
    """`dtypes` are those of what is gathered and of the result. Both are in `order` in memory."""
    phases = [transposed(window) for window in windows]
    if math.prod(map(len, phases)) > _MOST_PIECES:
        raise PoolValueError(
            f"these strides and dilations make over {_MOST_PIECES} kinds of cell, "
            "which is the most that a gradient may have"
        )
    extents = [_extent(window, found) for window, found in zip(windows, phases, strict=True)]
    padded, shape = tuple(map(len, extents)), tuple(window.size for window in windows)
    in_strides, out_strides = dense_strides(padded, order), dense_strides(shape, order)
    found, position = position_weights([windows[i] for i in pooled], None)
    weights = dict(zip(pooled, found, strict=True)) if routes else {}
    method = Method("route" if routes else "sum")
    source, result = (FORMATS[dtype.name] for dtype in dtypes)

    pieces, written = [], 0
    for chosen in itertools.product(*phases):
        axes = []
        for i in order:
            phase, step, weight = chosen[i], out_strides[i], weights.get(i, 0)
            axes.append(
                Axis(phase.window, in_strides[i], phase.period * step, phase.period * weight)
            )
            axes.append(Axis(Window.unpooled(len(phase.offsets)), 0, step, weight))
        firsts = [phase.offsets.start for phase in chosen]
        origin = sum(firsts[i] * weight for i, weight in weights.items())
        canonical = canonical_axes(axes)
        problem = Problem(
            method, source, False, Encoding(result), canonical, position=position, origin=origin
        )
        cells = math.prod(axis.window.count for axis in axes)
        layout = Layout(dtypes[1], (cells,), (dtypes[1].itemsize,))
        starts = (
            phase.first_output - extent.start for phase, extent in zip(chosen, extents, strict=True)
        )
        record = specialised(problem, layout, layout, threads)
        pieces.append(Piece(record, _dot(list(starts), in_strides), _dot(firsts, out_strides)))
        written += cells
    inside = tuple(
        slice(-e.start, w.count - e.start) for e, w in zip(extents, windows, strict=True)
    )
    return Gathering(padded, inside, tuple(pieces), written == math.prod(shape))


def _extent(window: Window, phases: Sequence[Phases]) -> range:
    """The outputs, and whatever the phases read beyond them."""
    start = min([0, *(phase.first_output for phase in phases)])
    return range(start, max([window.count, *(p.first_output + p.window.size for p in phases)]))


def _dot(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(x * y for x, y in zip(a, b, strict=True))
