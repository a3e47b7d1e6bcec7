"""The pooling of hls4ml's sparsepixels module."""

import math
from functools import partial
from typing import Any, Literal

import numpy as np

from poolsmith.api.dense import dispatcher, layout_of, thread_count
from poolsmith.api.quantizing import as_floats, float_dtype, refuse_nan
from poolsmith.api.types import PerAxis
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arrays.host import Array, host_array, input_array
from poolsmith.errors import bad_type, bad_value
from poolsmith.fixed import Fixed
from poolsmith.geometry.window import ceil_div
from poolsmith.hls4ml.layers import SparseLayer, slot_count, sparse_layer
from poolsmith.plan.kernels import compiled
from poolsmith.plan.layouts import dense_layout
from poolsmith.problem.options import remembering
from poolsmith.runtime.host import host_target
from poolsmith.runtime.launch import Layout, Work, make_record
from poolsmith.schedule.lanes import power_of_two
from poolsmith.schedule.slots import FEW_SLOTS, SlotHeader, Slots

#: For each feature, and for each slot besides.
_CYCLES = 2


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
    x, places = host_array(features, "features"), host_array(coords, "coords")
    arrays = x.shape, x.strides, x.dtype, places.shape, places.strides, places.dtype
    plan = _plan(arrays, op, kernel, input_size, (data, accum, result), threads)
    return plan.run(*checked_slots(x, places)) if plan.converts else plan.run(x, places)


@remembering
def _plan(
    arrays: Any, op: Any, kernel: Any, input_size: Any, types: Any, threads: Any
) -> "SlotsPlan":
    x, places = Layout(arrays[2], *arrays[:2]), Layout(arrays[5], *arrays[3:5])
    _check(x, places)
    slots = slot_count("slots", max(x.shape[-2], 1))
    # Large numbers of slots that are alike share a kernel.
    bound = slots if slots <= FEW_SLOTS else power_of_two(slots)
    return SlotsPlan(sparse_layer(op, kernel, input_size, bound, types), x, places, threads)


def _check(features: Layout, coords: Layout) -> None:
    if coords.dtype.kind not in "iu":
        raise bad_type("coords.dtype", coords.dtype, "must be an integer type")
    if len(features.shape) < 2 or not features.shape[-1]:
        raise bad_value("features.shape", features.shape, "must be [..., slots, channels]")
    if coords.shape != (*features.shape[:-1], 2):
        rule = f"must be {(*features.shape[:-1], 2)}, with a row and a column for each slot"
        raise bad_value("coords.shape", coords.shape, rule)


def checked_slots(features: Any, coords: Any) -> tuple[Array, Array]:
    features, coords = as_floats(features, "features"), input_array(coords, "coords")
    _check(layout_of(features), layout_of(coords))
    return np.ascontiguousarray(features), np.ascontiguousarray(coords, coords.dtype.type)


def refuse_far(coords: Array) -> None:
    for extreme in (coords.min(initial=0), coords.max(initial=0)):
        if not 0 <= extreme < 2**31:
            raise bad_value(
                "coords", int(extreme), "must lie in [0, 2**31); rows and columns count from 1"
            )


def run(layer: SparseLayer, features: Array, coords: Array) -> tuple[Array, Array]:
    features, coords = checked_slots(features, coords)
    return SlotsPlan(layer, layout_of(features), layout_of(coords), None).run(features, coords)


class SlotsPlan:
    def __init__(self, layer: SparseLayer, x: Layout, coords: Layout, threads: int | None) -> None:
        *batch, slots, channels = x.shape
        order, events = range(len(x.shape)), math.prod(batch)
        dtypes = float_dtype(x.dtype, "features"), np.dtype(coords.dtype.type)
        dense = [
            dense_layout(dtype, given.shape, order)
            for dtype, given in zip(dtypes, (x, coords), strict=True)
        ]
        #: The arrays must go through `checked_slots` first.
        self.converts = dense != [x, coords]
        formats = FORMATS[dtypes[0].name], FORMATS[dtypes[1].name].storage
        recipe, work = Slots(layer.pooling, *formats, channels, layer.cells, host_target()), Work()
        if events * slots:
            items, cycles = (
                ceil_div(events, recipe.block_slots // slots),
                _CYCLES * events * slots * (channels + 1),
            )
            work = Work(partial(compiled, recipe), 0, items, recipe.scratch_bytes, cycles)
        y = dense_layout(np.dtype(np.float64), x.shape, order)
        self._record, self._launch = (
            make_record(work, x, y, thread_count(threads)),
            dispatcher().launch,
        )
        self._header = np.array([slots, events, 0], np.int64)

    def run(self, features: Array, coords: Array) -> tuple[Array, Array]:
        header, cells = self._header.copy(), np.empty(coords.shape, coords.dtype)
        pooled: Array = self._launch(self._record, features, None, coords, cells, header)
        if header.item(SlotHeader.REFUSED):
            refuse_far(coords)
            refuse_nan(features, "features")
        return pooled, cells
