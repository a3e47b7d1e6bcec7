"""Which axes a call pools."""

import itertools
from typing import Any

from poolsmith.errors import PoolValueError, bad_type, bad_value
from poolsmith.problem import arguments

_SPATIAL, _UNPOOLED = "DHWLXYZ", "NCTS"


def pooled_axes(
    rank: int, axes: Any, layout: Any, entries: int | None, verb: str = "pool"
) -> list[int]:
    """Axis numbers, in the order that per-axis arguments follow. The first of those has so many
    `entries`, if it is a sequence."""
    if rank == 0:
        raise bad_value("x.shape", (), f"a scalar has no axis to {verb}")
    if axes is not None and layout is not None:
        raise bad_value("axes", axes, "layout= is given too; give one or the other")
    if layout is not None:
        return _from_layout(rank, layout)
    if axes is not None:
        return _from_numbers(rank, axes)
    if rank > 2 and entries != rank:
        sizes = "a kernel, where there is one," if verb == "pool" else f"the {verb}"
        raise PoolValueError(
            f"x has {rank} dimensions, and its channels could be first or last: say which to "
            f"{verb} with layout= (such as 'NCHW' or 'HWC') or axes=, or give {sizes} an entry "
            "per dimension"
        )
    return list(range(rank))


def _from_layout(rank: int, layout: object) -> list[int]:
    if not isinstance(layout, str):
        raise bad_type("layout", layout, "must be a string such as 'NCHW'")
    letters = layout.upper() if layout.isascii() else layout
    if not set(letters) <= set(_SPATIAL + _UNPOOLED) or len(set(letters)) < len(letters):
        rule = f"must be distinct letters from {_SPATIAL} (pooled) and {_UNPOOLED} (left alone)"
        raise bad_value("layout", layout, rule)
    if len(layout) != rank:
        raise bad_value("layout", layout, f"must have a letter for each of x's {rank} dimensions")
    if not set(letters) & set(_SPATIAL):
        raise bad_value("layout", layout, f"must have a spatial letter ({_SPATIAL})")
    return list(itertools.compress(range(rank), (letter in _SPATIAL for letter in letters)))


def _from_numbers(rank: int, axes: Any) -> list[int]:
    given = arguments.one_or_each(
        "axes", axes, lambda name, axis: arguments.integer(name, axis, -arguments.LIMIT)
    )
    numbers = given if isinstance(given, list) else [given]
    if not all(-rank <= axis < rank for axis in numbers):
        raise bad_value("axes", axes, f"out of range for an array with {rank} dimensions")
    numbers = [axis % rank for axis in numbers]
    if len(set(numbers)) < len(numbers):
        raise bad_value("axes", axes, "names an axis twice")
    return numbers
