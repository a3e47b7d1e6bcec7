"""The pooling of hls4ml's sparsepixels module."""

import math
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from poolsmith.api.dense import dispatcher, layout_of, thread_count
from poolsmith.api.quantizing import as_floats, refuse_nan
from poolsmith.api.types import PerAxis
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arrays.host import Array, input_array
from poolsmith.errors import bad_type, bad_value
from poolsmith.fixed import Fixed
from poolsmith.geometry.window import ceil_div
from poolsmith.hls4ml.layers import SparseLayer, slot_count, sparse_layer
from poolsmith.plan.kernels import compiled
from poolsmith.plan.layouts import dense_layout
from poolsmith.problem.options import remembering
from poolsmith.runtime.host import host_target
from poolsmith.runtime.launch import Layout, Record, Work, make_record
from poolsmith.schedule.slots import Header, Slots

#: For each feature, and for each slot besides.
_CYCLES = 4


def sparse_pool(
    features: Any,
    coords: Any,
    op: Literal["max", "avg"],
    kernel: PerAxis,
    input_size: PerAxis,
    *,
    data: Fixed | str,
    accum: Fixed | str | None = None,
    result: Fixed | str | None = None,
    threads: int | None = None,
) -> tuple[Array, Array]:
    """The features, as float64, and the coordinates that `sparse_pooling_avg` or `_max` outputs.

    Args:
        features: [..., N, C]. They are converted to `data`.
        coords: [..., N, 2] integers: the row and the column of each slot, counted from one.
        op: "max" or "avg".
        kernel: The pool's height and width.
        input_size: The image's.
        data: The type of the input.
        accum: That of an average's accumulator.
        result: That of the output. It defaults to `data`.
        threads: The most threads to use.
    """
    features, coords = checked_slots(features, coords)
    layer = _layer(features.shape[-2], op, kernel, input_size, (data, accum, result))
    return run(layer, features, coords, threads)


@remembering
def _layer(slots: int, op: Any, kernel: Any, input_size: Any, types: Any) -> SparseLayer:
    # Numbers of slots that are alike then share a kernel.
    return sparse_layer(
        op, kernel, input_size, 1 << (slot_count("slots", max(slots, 1)) - 1).bit_length(), types
    )


def checked_slots(features: Any, coords: Any) -> tuple[Array, Array]:
    features, coords = as_floats(features, "features"), input_array(coords, "coords")
    if coords.dtype.kind not in "iu":
        raise bad_type("coords.dtype", coords.dtype, "must be an integer type")
    if features.ndim < 2 or not features.shape[-1]:
        raise bad_value("features.shape", features.shape, "must be [..., slots, channels]")
    if coords.shape != (*features.shape[:-1], 2):
        rule = f"must be {(*features.shape[:-1], 2)}, with a row and a column for each slot"
        raise bad_value("coords.shape", coords.shape, rule)
    return np.ascontiguousarray(features)[...], np.ascontiguousarray(coords, coords.dtype.type)[...]


def refuse_far(coords: Array) -> None:
    for extreme in (coords.min(initial=0), coords.max(initial=0)):
        if not 0 <= extreme < 2**31:
            raise bad_value(
                "coords", int(extreme), "must lie in [0, 2**31); rows and columns count from 1"
            )


def run(
    layer: SparseLayer, features: Array, coords: Array, threads: int | None
) -> tuple[Array, Array]:
    if not features.size:
        return np.zeros(features.shape), coords.copy()
    record, header = _planned(layer, layout_of(features), coords.dtype, thread_count(threads))
    header, cells = header.copy(), np.empty_like(coords)
    pooled: Array = dispatcher().launch(record, features, None, coords, cells, header)
    if header[Header.REFUSED]:
        refuse_far(coords)
        refuse_nan(features, "features")
    return pooled, cells


@lru_cache(maxsize=64)
def _planned(
    layer: SparseLayer, x: Layout, coords: np.dtype[Any], threads: int
) -> tuple[Record, Array]:
    *_, slots, channels = x.shape
    recipe = Slots(
        layer.pooling,
        FORMATS[x.dtype.name],
        FORMATS[coords.name].storage,
        channels,
        layer.cells,
        host_target(),
    )
    events = math.prod(x.shape[:-2])
    items, cycles = (
        ceil_div(events, recipe.block_slots // slots),
        _CYCLES * events * slots * (channels + 1),
    )
    y = dense_layout(np.dtype(np.float64), x.shape, range(len(x.shape)))
    work = Work(partial(compiled, recipe), 0, items, recipe.scratch_bytes, cycles)
    return make_record(work, x, y, threads), np.array([slots, events, 0], np.int64)
