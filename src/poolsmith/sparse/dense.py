"""From dense images to their pixels."""

import math
import numbers
from typing import Any, Literal

import numpy as np

from poolsmith.api.expression import Expression, lazy
from poolsmith.arrays.host import Array, input_array
from poolsmith.errors import bad_type, bad_value
from poolsmith.problem import arguments
from poolsmith.sparse.pixels import Pixels, keys_for


def ranks_in_groups(groups: Array) -> Array:
    """For each of some sorted labels, how many equal ones come before it."""
    numbers = np.arange(len(groups))
    return numbers - np.maximum.accumulate(numbers * (np.diff(groups, prepend=groups[:1]) != 0))


def from_dense(
    images: Any,
    threshold: float = 0.0,
    max_pixels: int | None = None,
    *,
    overflow: Literal["error", "first", "largest"] = "error",
) -> Pixels:
    """The pixels in which some channel's magnitude is above the threshold, or is NaN.

    Args:
        images: [batch, *space, channels].
        threshold: A negative one keeps every pixel.
        max_pixels: The most that one image may have.
        overflow: What to do about more: raise an error; keep the first in row-major order; or keep
            the largest, by their greatest magnitude, with NaN greatest and ties going to the first.
    """
    if hasattr(images, "tocoo"):
        raise bad_type("images", type(images), "is sparse already; from_scipy takes it")
    images = input_array(images, "images")
    policy = arguments.choice("overflow", overflow, ("error", "first", "largest"))
    arguments.dtype("images.dtype", images.dtype)
    if images.ndim < 3 or not images.shape[-1]:
        raise bad_value(
            "images.shape",
            images.shape,
            "must be [batch, *space, channels]; for one plane, pass x[None, ..., None]",
        )
    most = None if max_pixels is None else arguments.integer("max_pixels", max_pixels, 0)
    kept = _above(lazy(images), threshold).global_pool("max", axes=-1).eval()
    places = np.unravel_index(np.flatnonzero(kept), images.shape[:-1])
    if most is not None and (counts := np.bincount(places[0])).max(initial=0) > most:
        if policy == "error":
            rule = f"image {counts.argmax()} has {counts.max()} pixels; "
            rule += "overflow='first' or 'largest' drops some"
            raise bad_value("max_pixels", max_pixels, rule)
        order = np.arange(len(places[0]))
        if policy == "largest":
            sizes = np.abs(images[places].astype(np.float64)).max(axis=1)
            order = np.lexsort((-sizes, ~np.isnan(sizes), places[0]))
        chosen = np.sort(order[ranks_in_groups(places[0]) < most])
        places = tuple(axis[chosen] for axis in places)
    features = np.ascontiguousarray(images[places], images.dtype.type)
    return Pixels._of(
        keys_for(images.shape).packed(places), np.stack(places, axis=1), features, images.shape
    )


def _above(x: Expression, threshold: Any) -> Expression:
    if not isinstance(threshold, numbers.Real):
        raise bad_type("threshold", threshold, "must be a number")
    if threshold != threshold:
        raise bad_value("threshold", threshold, "must not be NaN")
    # Nothing may round the level up to infinity, which is above any number.
    level: Any = max(threshold, -1)
    if x.dtype.kind in "biu":
        x = x.astype(np.uint8) if x.dtype == bool else x
        level = math.floor(min(level, 2**64))
    elif level != math.inf:
        level = float(min(level, float(np.nextafter(*np.array([np.inf, 0], x.dtype)))))
    above: Expression = ~((x <= level) & (x >= -level))
    return above
