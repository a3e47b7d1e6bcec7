"""Checks single arguments, and names the rule that a bad one breaks."""

import operator
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np

from poolsmith.arithmetic.formats import FORMATS
from poolsmith.errors import bad_type, bad_value
from poolsmith.problem.options import MOST_AXES

T = TypeVar("T")

#: Bounds every size, and the taps of a whole window, so that positions and sums fit in 64 bits.
LIMIT = 1 << 48
QUANTIZED = "int8", "uint8", "int16"
BACKENDS = "cpu", "opencl", "cuda"


def is_sequence(value: object) -> bool:
    return type(value) in (tuple, list)


def integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool):
        raise bad_type(name, value, "must be an integer, not a bool")
    try:
        number = operator.index(value)
    except TypeError:
        raise bad_type(name, value, "must be an integer") from None
    if number < least:
        raise bad_value(name, value, f"must be at least {least}")
    if number > LIMIT:
        raise bad_value(name, value, "must be at most 2**48")
    return number


def positive(name: str, value: object) -> int:
    return integer(name, value, 1)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, int) or value not in (0, 1):
        raise bad_type(name, value, "must be True or False")
    return bool(value)


def choice(name: str, value: object, options: Collection[T]) -> T:
    for option in options:
        if isinstance(value, str) and value == option:
            return option
    error = bad_value if isinstance(value, str) else bad_type
    raise error(name, value, f"must be one of {', '.join(map(repr, options))}")


def one_or_each(name: str, value: Any, parse: Callable[[str, Any], T]) -> T | list[T]:
    """One setting for all pooled axes, or a list with one for each."""
    if not is_sequence(value):
        return parse(name, value)
    if not 0 < len(value) <= MOST_AXES:
        raise bad_value(name, value, "must have one entry per axis")
    return [parse(f"{name}[{i}]", entry) for i, entry in enumerate(value)]


def per_axis(name: str, value: Any, parse: Callable[[str, Any], T], axes: int) -> list[T]:
    parsed = one_or_each(name, value, parse)
    if not isinstance(parsed, list):
        return [parsed] * axes
    if len(parsed) != axes:
        hint = "; write unequal pads as [(before, after)]" if name == "padding" else ""
        raise bad_value(name, value, f"needs one entry for each of the {axes} axes" + hint)
    return parsed


def open_shape(name: str, value: Any) -> tuple[int | None, ...]:
    """Its first size may be None."""
    if not is_sequence(value) or not 0 < len(value) <= MOST_AXES:
        raise bad_type(name, value, "must be a sequence of sizes, of which the first may be None")
    sizes = enumerate(value)
    return tuple(None if n is None and not i else integer(f"{name}[{i}]", n, 0) for i, n in sizes)


def pads(name: str, value: Any) -> tuple[int, int]:
    if not is_sequence(value):
        return (integer(name, value, 0),) * 2
    if len(value) != 2:
        raise bad_value(name, value, "must be an integer or a (before, after) pair")
    return integer(f"{name}[0]", value[0], 0), integer(f"{name}[1]", value[1], 0)


def dtype(name: str, value: Any) -> np.dtype[Any]:
    try:
        parsed: np.dtype[Any] = np.dtype(value)
    except (TypeError, ValueError, SyntaxError, OverflowError):
        raise bad_type(name, value, "is not a NumPy dtype") from None
    if parsed.name not in FORMATS:
        raise bad_type(name, value, f"must be one of {', '.join(FORMATS)}")
    return parsed
