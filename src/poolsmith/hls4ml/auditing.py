"""What the hardware would hide: the pixels that it drops, and the errors that it makes."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from poolsmith.api.functions import pool
from poolsmith.api.types import PerAxis
from poolsmith.arithmetic.fixed import narrowest_type
from poolsmith.arrays.host import Array
from poolsmith.fixed import Fixed
from poolsmith.hls4ml.layers import SparseLayer, slot_count, sparse_layer
from poolsmith.hls4ml.packing import active_pixels, checked_images, flatten, input_reduce
from poolsmith.hls4ml.pooling import run
from poolsmith.sparse.dense import ranks_in_groups


@dataclass(frozen=True, eq=False)
class Audit:
    """Each array has an entry for every image."""

    #: Pixels above the threshold.
    active: Array
    #: Those of them that came after the last slot was taken.
    over_budget: Array
    #: Those of them that lie beyond the last whole window, whether or not they got a slot.
    in_partial_windows: Array
    #: Values that `data` cannot hold, so that they wrap or saturate on the way in.
    out_of_range: Array
    #: Slots that repeat an earlier pixel's features, as those of the "tree" variant may.
    repeated: Array
    #: Additions, in windows that are output, at which the accumulator wrapped or saturated.
    overflows: Array
    #: The greatest difference from the exact pooling of the image as it was given.
    error: Array
    #: That from the exact pooling of what the slots held, which is the arithmetic's share.
    arithmetic_error: Array
    #: The narrowest accumulator at the resolution of `data` that these images do not overflow.
    #: It is None for max, and where it would have more than 53 bits.
    narrowest_accum: Fixed | None
    #: The same for any images.
    safe_accum: Fixed | None

    def __str__(self) -> str:
        def counted(what: str, counts: Array) -> str:
            hit = np.count_nonzero(counts)
            return f"{what}: {counts.sum():,}, in {hit:,} of {counts.size:,} images"

        most, error, share = (
            a.max(initial=0) for a in (self.active, self.error, self.arithmetic_error)
        )
        lines = [
            f"Active pixels: {self.active.sum():,}, and at most {most:,} in one image",
            counted("Dropped by the budget", self.over_budget),
            counted("Dropped by partial windows", self.in_partial_windows),
            counted("Values out of range", self.out_of_range),
            counted("Slots that repeat a pixel", self.repeated),
            counted("Accumulator overflows", self.overflows),
            f"Greatest error: {error:.3g}, and {share:.3g} from arithmetic alone",
        ]
        if self.narrowest_accum:
            both = f"{self.narrowest_accum} here, {self.safe_accum or 'over 53 bits'} always"
            lines.append(f"Narrowest exact accumulator: {both}")
        return "\n".join(lines)


def audit(
    images: Any,
    op: Literal["max", "avg"],
    kernel: PerAxis,
    max_pixels: int,
    threshold: float = 0.0,
    *,
    data: Fixed | str,
    accum: Fixed | str | None = None,
    result: Fixed | str | None = None,
    variant: Literal["tree", "stream"] = "tree",
) -> Audit:
    """Runs `input_reduce`, `sparse_pool` and `flatten` on [..., H, W, C] images, and reports."""
    images, slots = checked_images(images), slot_count("max_pixels", max_pixels)
    *batch, height, width, channels = images.shape
    images, count = images.reshape(-1, height, width, channels), math.prod(batch)
    layer = sparse_layer(op, kernel, (height, width), slots, (data, accum, result))
    pooling, averages = layer.pooling, layer.pooling.op == "avg"
    features, coords = input_reduce(images, slots, threshold, data=data, variant=variant)
    pooled, cells = run(layer, features, coords)
    output = flatten(pooled, cells, layer.cells).reshape(count, *layer.cells, channels)

    def error(exact: Array) -> Array:
        wanted = pool(exact, op, pooling.pool, layout="NHWC", dtype=np.float64)
        return np.asarray(np.abs(output - wanted).max(axis=(1, 2, 3)).reshape(batch))

    image, place, rank = active_pixels(images, threshold, pooling.data)
    row, column = np.divmod(place, width)
    partial = (row // pooling.pool[0] >= layer.cells[0]) | (
        column // pooling.pool[1] >= layer.cells[1]
    )
    overflows = np.zeros(count, np.int64)
    if averages:
        counting = layer._replace(pooling=replace(pooling, op="overflows"))
        overflows += run(counting, features, coords)[0].sum(axis=(1, 2), dtype=np.int64)
    # The tree's unused slots hold the first pixel's other channels, or repeat a whole pixel.
    may_repeat = variant == "tree" and (channels > 1 or pooling.data.quantize(threshold) < 0)
    terms, (low, high) = (
        min(slots, slots if may_repeat else math.prod(pooling.pool)),
        pooling.data.codes,
    )
    held, repeated = _held(features, coords, images.shape, sums=averages)
    beyond = (images < pooling.data.min) | (images >= pooling.data.max + pooling.data.step)

    def per_image(pixels: Array) -> Array:
        return np.bincount(image[pixels], minlength=count).reshape(batch)

    return Audit(
        per_image(rank >= 0),
        per_image(rank >= slots),
        per_image(partial),
        beyond.sum(axis=(1, 2, 3)).reshape(batch),
        repeated.reshape(batch),
        overflows.reshape(batch),
        error(images),
        error(held),
        _narrowest(layer, features, cells) if averages else None,
        narrowest_type(low * terms, high * terms, pooling.data.fraction) if averages else None,
    )


def _held(
    features: Array, coords: Array, shape: tuple[int, ...], sums: bool
) -> tuple[Array, Array]:
    """The images that the slots stand for, and how many slots of each land on an earlier one."""
    image, slot = np.nonzero(features.any(axis=-1))
    where, held = (image, *(coords[image, slot] - 1).T), np.zeros(shape)
    np.add.at(held, where, features[image, slot])
    places = np.unique(np.ravel_multi_index(where, shape[:-1])) // math.prod(shape[1:-1])
    slots, pixels = (np.bincount(each, minlength=shape[0]) for each in (image, places))
    return held if sums else flatten(features, coords, shape[1:-1]).reshape(shape), slots - pixels


def _narrowest(layer: SparseLayer, features: Array, cells: Array) -> Fixed | None:
    """From the running sums of each window's slots."""
    fraction, (rows, columns) = layer.pooling.data.fraction, layer.cells
    image, slot = np.nonzero((cells <= layer.cells).all(axis=-1))
    window = np.ravel_multi_index(
        (image, *cells[image, slot].T), (len(cells), rows + 1, columns + 1)
    )
    order = np.argsort(window, kind="stable")
    codes = np.ldexp(features[image, slot][order], fraction).astype(np.int64)
    sums = codes.cumsum(axis=0)
    sums -= (sums - codes)[np.arange(len(sums)) - ranks_in_groups(window[order])]
    return narrowest_type(int(sums.min(initial=0)), int(sums.max(initial=0)), fraction)
