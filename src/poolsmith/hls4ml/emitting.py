"""HLS C++ for a layer, with vectors from the model."""

import os
from typing import Any, Literal

import numpy as np

from poolsmith.api import calls
from poolsmith.api.quantizing import real_numbers
from poolsmith.api.types import Padding, PerAxis
from poolsmith.arrays.host import Array
from poolsmith.errors import bad_type, bad_value
from poolsmith.files import checked_name, write_files
from poolsmith.fixed import Fixed
from poolsmith.hls4ml import sources
from poolsmith.hls4ml.layers import dense_layer, sparse_layer
from poolsmith.hls4ml.pooling import checked_slots, run
from poolsmith.problem import arguments
from poolsmith.problem.options import plain
from poolsmith.target import HLS

#: No FPGA holds more pairs of slots times channels.
_MOST_PAIRS = 1 << 24


def emit_sparse(
    directory: str | os.PathLike[str],
    op: Literal["max", "avg"],
    kernel: PerAxis,
    input_size: PerAxis,
    slots: int,
    channels: int,
    *,
    data: Fixed | str,
    accum: Fixed | str | None = None,
    result: Fixed | str | None = None,
    events: tuple[Any, Any] | None = None,
    name: str = "sparse_pool",
    force: bool = False,
) -> sources.Design:
    """Write a replacement for one layer's `sparse_pooling_avg` or `sparse_pooling_max`.

    `events` are the features and coordinates for the test bench; by default they are random. The
    files start with `name`, and are overwritten only with `force`. The rest is as in `sparse_pool`.
    """
    name, force = checked_name(name), arguments.flag("force", force)
    slots, channels = arguments.positive("slots", slots), arguments.positive("channels", channels)
    if slots * slots * channels > _MOST_PAIRS:
        raise bad_value("slots", slots, "its square, times the channels, may be 2**24 at most")
    layer = sparse_layer(op, kernel, input_size, slots, (data, accum, result))
    if events is None:
        features, rng = (
            sources.random_events(layer.pooling.data, (slots, channels)),
            np.random.default_rng(0),
        )
        # Slots cluster, so that they share windows; and some are unused.
        centres = rng.integers(1, layer.input_size, (len(features), 1, 2), endpoint=True)
        spread = np.multiply(layer.pooling.pool, rng.integers(1, 4, centres.shape))
        coords = np.clip(
            centres + rng.integers(-spread, spread, (len(features), slots, 2)), 1, layer.input_size
        )
        unused = np.arange(slots) > rng.integers(0, 2 * slots, (len(features), 1))
        features[unused], coords[unused] = 0, 0
    elif arguments.is_sequence(events) and len(events) == 2:
        features, coords = checked_slots(*events)
        features = layer.pooling.data.quantize(_as_events(features, (slots, channels)))
        coords = coords.reshape(-1, slots, 2)
        if (coords > np.add(layer.input_size, 1)).any():
            raise bad_value(
                "events",
                coords.max(axis=(0, 1)).tolist(),
                "these coordinates lie outside the image",
            )
    else:
        raise bad_type("events", events, "must be a pair: features and coordinates")
    vectors = features, coords, *run(layer, features, coords)
    texts, operators = sources.sparse_sources(
        name, layer.pooling, channels, layer.input_size, vectors
    )
    return sources.Design(write_files(directory, texts, force), operators)


def emit_dense(
    directory: str | os.PathLike[str],
    op: Literal["max", "avg"],
    kernel: PerAxis | None,
    input_shape: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    data: Fixed | str,
    accum: Fixed | str | None = None,
    result: Fixed | str | None = None,
    io_type: Literal["io_parallel", "io_stream"] = "io_parallel",
    count_pad: bool = False,
    events: Any = None,
    name: str = "dense_pool",
    force: bool = False,
) -> sources.Design:
    """Write a pooling of a stream of pixels, for an (H, W, C) or (L, C) `input_shape`.

    `io_type` says which of hls4ml's kernels it must equal. `events` are the images for the test
    bench; by default they are random. The rest is as in `emit_sparse` and `dense_pool`.
    """
    name, force, given = checked_name(name), arguments.flag("force", force), plain(input_shape)
    if not arguments.is_sequence(given) or len(given) not in (2, 3):
        raise bad_value("input_shape", input_shape, "must be (H, W, C) or (L, C)")
    shape = tuple(arguments.per_axis("input_shape", given, arguments.positive, len(given)))
    (kernel, stride, padding), layout = plain((kernel, stride, padding)), "HWC"[-len(shape) :]
    layer = dense_layer(
        shape, op, kernel, stride, padding, count_pad, io_type, layout, (data, accum, result)
    )
    pooling, windows, type = layer.pooling, list(layer.windows.values()), layer.pooling.data
    sources.check_streamable(shape, windows)
    images = (
        sources.random_events(type, shape)
        if events is None
        else type.quantize(_as_events(real_numbers(events, "events"), shape))
    )
    pooled = calls.call(images, None, *layer.options._replace(layout=f"N{layout}"))
    circuit = sources.Circuit(
        pooling.op, type, pooling.result, pooling.over_codes(HLS), layer.options.count_include_pad
    )
    texts, operators = sources.dense_sources(name, circuit, windows, (images, pooled))
    return sources.Design(write_files(directory, texts, force), operators)


def _as_events(array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape[-len(shape) :] != shape or not array.size:
        raise bad_value("events", array.shape, f"this shape must end in {shape}, and not be empty")
    return array.reshape(-1, *shape)
