"""From images to the slots of hls4ml's sparsepixels module, and back."""

import math
from typing import Any, Literal

import numpy as np

from poolsmith.api.expression import lazy
from poolsmith.api.quantizing import real_numbers, refuse_nan
from poolsmith.api.types import PerAxis
from poolsmith.arrays.host import Array
from poolsmith.errors import bad_value
from poolsmith.fixed import Fixed
from poolsmith.hls4ml.layers import pair, slot_count
from poolsmith.hls4ml.pooling import checked_slots, refuse_far
from poolsmith.plan.layouts import check_fits_memory
from poolsmith.problem import arguments
from poolsmith.sparse.dense import ranks_in_groups


def checked_images(images: Any) -> Array:
    array = real_numbers(images, "images")
    if array.ndim < 3 or not all(array.shape[-3:]):
        raise bad_value("images.shape", array.shape, "must be [..., height, width, channels]")
    return array


def active_pixels(images: Array, threshold: Any, data: Fixed) -> tuple[Array, Array, Array]:
    """In raster order: each one's image, its place in that, and how many there come before it."""
    level = real_numbers(threshold, "threshold")
    if level.ndim:
        raise bad_value("threshold", threshold, "must be one number")
    active = (data.quantize(lazy(images[..., 0])) > data.quantize(lazy(level))).eval()
    image, place = np.divmod(np.flatnonzero(active), math.prod(images.shape[-3:-1]))
    return image, place, ranks_in_groups(image)


def input_reduce(
    images: Any,
    max_pixels: int,
    threshold: float = 0.0,
    *,
    data: Fixed | str,
    result: Fixed | str | None = None,
    variant: Literal["tree", "stream"] = "tree",
) -> tuple[Array, Array]:
    """Features [..., N, C] and coordinates [..., N, 2] of the first N active pixels of each image.

    Args:
        images: [..., H, W, C]. They are converted to `data`.
        max_pixels: N. Any more are dropped, as `audit` reports.
        threshold: A pixel is active if its first channel is above this, as `data` holds both.
        data: The type of the input.
        result: That of the features. It defaults to `data`.
        variant: The kernel, which decides what unused slots hold.
    """
    images, slots = checked_images(images), slot_count("max_pixels", max_pixels)
    data, is_tree = (
        Fixed.parse(data, "data"),
        arguments.choice("variant", variant, ("tree", "stream")) == "tree",
    )
    result = data if result is None else Fixed.parse(result, "result")
    *batch, height, width, channels = images.shape
    check_fits_memory(
        (*batch, slots, channels + 2), np.dtype(np.float64), "pass fewer events at a time"
    )
    image, place, rank = active_pixels(images, threshold, data)
    # The tree marks a pixel as taken by zeroing it, which leaves it above a negative threshold.
    repeats = is_tree and data.quantize(threshold) < 0
    kept = rank < (1 if repeats else slots)
    places, used = (
        np.zeros((math.prod(batch), slots), np.int64),
        np.zeros((math.prod(batch), slots), np.bool_),
    )
    places[image[kept], rank[kept]], used[image[kept], rank[kept]] = place[kept], True
    if repeats:
        places[:] = places[:, :1]
    rows, columns = np.divmod(places, width)
    features = images.reshape(-1, height, width, channels)[
        np.arange(len(places))[:, None], rows, columns
    ]
    coords = np.stack([rows, columns], axis=-1) + 1
    features[~used, : 1 if is_tree else None] = 0
    if not is_tree:
        coords[~used] = 0
    converted: Array = result.quantize(data.quantize(lazy(features.reshape(-1)))).eval()
    return converted.reshape(*batch, slots, channels), coords.reshape(*batch, slots, 2)


def flatten(
    features: Any,
    coords: Any,
    input_size: PerAxis,
    *,
    data: Fixed | str | None = None,
    result: Fixed | str | None = None,
) -> Array:
    """The dense [..., H * W * C] array of some slots, as float64.

    Where slots share a position, each channel has the last of them that is not zero. The features
    are converted to `data` and to `result` if those are given.
    """
    (features, coords), (height, width) = (
        checked_slots(features, coords),
        pair("input_size", input_size),
    )
    refuse_far(coords)
    refuse_nan(features, "features")
    *batch, slots, channels = features.shape
    check_fits_memory(
        (*batch, height, width, channels), np.dtype(np.float64), "pass fewer events at a time"
    )
    values = (
        features.ravel() if data is None else Fixed.parse(data, "data").quantize(features.ravel())
    )
    places = ((coords.astype(np.int64) - 1) @ [width, 1]).ravel()
    slot, channel = np.divmod(np.flatnonzero(values), channels)
    within = (places[slot] >= 0) & (places[slot] < height * width)
    slot, channel = slot[within], channel[within]
    values = values if result is None else Fixed.parse(result, "result").quantize(values)
    flat = np.zeros((math.prod(batch), height * width * channels))
    flat[slot // max(slots, 1), places[slot] * channels + channel] = values[
        slot * channels + channel
    ]
    return flat.reshape(*batch, flat.shape[1])
