"""The settings of hls4ml's pooling layers, checked."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from poolsmith.arithmetic.hls4ml import FixedPooling
from poolsmith.errors import bad_value
from poolsmith.fixed import Fixed
from poolsmith.geometry.window import Window
from poolsmith.ir.expr import const
from poolsmith.problem import arguments
from poolsmith.problem.options import Custom, Global, Options, plain
from poolsmith.problem.windows import resolve_windows
from poolsmith.target import SSE2

#: Each thread has a table with an entry for every cell.
_MOST_CELLS = 1 << 26
_MOST_SLOTS = 1 << 24


@dataclass(frozen=True)
class FixedOp(Custom):
    """A layer's arithmetic, as the `op` of an ordinary pooling."""

    pooling: FixedPooling

    def traced(self, dtype: np.dtype[Any]) -> FixedPooling:
        return self.pooling


class SparseLayer(NamedTuple):
    pooling: FixedPooling
    input_size: tuple[int, int]

    @property
    def cells(self) -> tuple[int, int]:
        """The whole windows along each axis."""
        rows, columns = (
            n // side for n, side in zip(self.input_size, self.pooling.pool, strict=True)
        )
        return rows, columns


class DenseLayer(NamedTuple):
    pooling: FixedPooling
    #: By axis.
    windows: dict[int, Window]
    options: Options


def pair(name: str, value: Any) -> tuple[int, int]:
    rows, columns = arguments.per_axis(name, plain(value), arguments.positive, 2)
    return rows, columns


def slot_count(name: str, value: Any) -> int:
    if (slots := arguments.positive(name, value)) > _MOST_SLOTS:
        raise bad_value(name, value, "there may be at most 2**24 slots")
    return slots


def fixed_pooling(
    op: Any, variant: Any, types: tuple[Any, Any, Any], taps: int, **more: Any
) -> FixedPooling:
    """The types are those of the data, the accumulator and the result."""
    op = "max" if arguments.choice("op", op, ("max", "avg", "mean")) == "max" else "avg"
    data = Fixed.parse(types[0], "data")
    if types[1] is None and op == "avg":
        raise bad_value("accum", None, "an average needs the type of its accumulator")
    accum, result = (
        data if t is None else Fixed.parse(t, name)
        for t, name in zip(types[1:], ("accum", "result"), strict=True)
    )
    pooling = FixedPooling(op, variant, data, accum, result, taps, **more)
    # Building its arithmetic refuses types that cannot be computed exactly.
    reducer = pooling.over_codes(SSE2)
    reducer.finish(reducer.combine(reducer.identity, reducer.identity), const(taps))
    return pooling


def sparse_layer(
    op: Any, kernel: Any, input_size: Any, slots: int, types: tuple[Any, Any, Any]
) -> SparseLayer:
    pool, size = pair("kernel", kernel), pair("input_size", input_size)
    layer = SparseLayer(fixed_pooling(op, "sparse", types, slots, pool=pool), size)
    if not all(layer.cells):
        raise bad_value("kernel", pool, f"no window fits an input of {size[0]} by {size[1]}")
    if math.prod(layer.cells) > _MOST_CELLS or max(size) >= 1 << 30:
        rule = "may have 2**26 windows and sides below 2**30; poolsmith.sparse has no such limit"
        raise bad_value("input_size", size, rule)
    return layer


def dense_layer(
    shape: tuple[int, ...],
    op: Any,
    kernel: Any,
    stride: Any,
    padding: Any,
    count_pad: Any,
    io_type: Any,
    layout: Any,
    types: tuple[Any, Any, Any],
) -> DenseLayer:
    streams = arguments.choice("io_type", io_type, ("io_parallel", "io_stream")) == "io_stream"
    rank = len(kernel) if arguments.is_sequence(kernel) else min(2, max(len(shape) - 1, 1))
    if layout is None and len(shape) <= rank:
        raise bad_value("x.shape", shape, "needs an axis of channels after the pooled ones")
    if kernel is None and (stride is not None or padding not in (0, "valid")):
        raise bad_value("kernel", None, "a global pooling takes no stride and no padding")
    axes = tuple(range(-1 - rank, -1)) if layout is None else None
    options = Options(None, Global if kernel is None else kernel, stride, padding, 1, axes, layout)
    windows = resolve_windows(options, shape)
    padded = any(window.clipped for window in windows.values())
    if padded and streams:
        raise bad_value("padding", padding, "hls4ml's io_stream kernels take none")
    if not all(window.always_has_data for window in windows.values()):
        raise bad_value("padding", padding, "every window must hold some of the input")
    kind = "io_parallel" if not streams else "global_stream" if kernel is None else "io_stream"
    pooling = fixed_pooling(
        op, kind, types, math.prod(w.kernel for w in windows.values()), padded=padded
    )
    counts_pads = arguments.flag("count_pad", count_pad) and pooling.op == "avg"
    return DenseLayer(
        pooling, windows, options._replace(op=FixedOp(pooling), count_include_pad=counts_pads)
    )
