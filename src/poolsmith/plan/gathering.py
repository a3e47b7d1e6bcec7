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
from poolsmith.geometry.phases import transposed
from poolsmith.geometry.window import Window
from poolsmith.plan.layouts import dense_layout
from poolsmith.plan.pooling import specialised
from poolsmith.problem.canonical import canonical_axes, dense_strides, memory_order
from poolsmith.problem.positions import position_weights
from poolsmith.problem.problem import Axis, Problem
from poolsmith.problem.spec import Spec
from poolsmith.runtime.launch import Layout, Record, Work, make_record

#: Each kind of cell takes a kernel of its own.
_MOST_PHASES = 1024


class Gathering(NamedTuple):
    #: The result's memory order, in which the sources must be dense too.
    order: tuple[int, ...]
    #: Allocates the result.
    allocator: Record
    pieces: tuple[Record, ...]
    #: Every cell of the result is written.
    complete: bool


@lru_cache(maxsize=128)
def gathering(
    spec: Spec, x: Layout, gathered: np.dtype[Any], routes: bool, divisor: int | None, threads: int
) -> Gathering:
    windows, pooled, order = (
        spec.windows,
        sorted(spec.pooled_axes),
        memory_order(x.shape, x.strides),
    )
    dtypes = gathered, np.dtype(x.dtype.type)
    normalised = [window.normalised() for window in windows]
    if (
        math.prod(min(w.kernel, w.stride) if w.dilation > 1 else 1 for w in normalised)
        > _MOST_PHASES
    ):
        raise PoolValueError(
            f"for a gradient, min(kernel, stride) may multiply to at most {_MOST_PHASES} "
            "over the axes that are dilated"
        )
    phases = list(map(transposed, normalised))
    if math.prod(map(len, phases)) > _MOST_PHASES:
        raise PoolValueError(
            f"for a gradient, strides may make at most {_MOST_PHASES} kinds of cell"
        )
    counts, shape = [w.count for w in windows], [w.size for w in windows]
    in_strides, out_strides = dense_strides(counts, order), dense_strides(shape, order)
    found, position = position_weights([windows[i] for i in pooled], None)
    weights = dict(zip(pooled, found, strict=True)) if routes else {}
    method = Method("route" if routes else "avg" if divisor else "sum")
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
        problem = Problem(
            method,
            source,
            False,
            Encoding(result),
            canonical_axes(axes),
            divisor=divisor,
            position=position,
            in_start=_dot([phase.first_output for phase in chosen], in_strides),
            out_start=_dot(firsts, out_strides),
            origin=sum(firsts[i] * weight for i, weight in weights.items()),
        )
        cells = math.prod(axis.window.count for axis in axes)
        layout = Layout(dtypes[1], (cells,), (dtypes[1].itemsize,))
        pieces.append(specialised(problem, layout, layout, threads))
        written += cells
    layout = dense_layout(dtypes[1], shape, order)
    allocator = make_record(Work(), layout, layout, 1)
    return Gathering(tuple(order), allocator, tuple(pieces), written == math.prod(shape))


def _dot(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(x * y for x, y in zip(a, b, strict=True))
