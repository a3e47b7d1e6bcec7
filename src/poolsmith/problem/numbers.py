"""From a call's options and an input dtype to its reducer and the encoding of its results."""

import math
import numbers
from typing import Any

import numpy as np

from poolsmith.arithmetic.convert import Encoding
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.rounding import ROUNDINGS
from poolsmith.errors import bad_type, bad_value
from poolsmith.problem import arguments
from poolsmith.problem.options import Options


def result_dtype(options: Options, op: str, source: np.dtype[Any]) -> np.dtype[Any]:
    if op in ("avg", "lp") and source.kind == "b":
        rule = "has max, min and sum but no average or norm; pool x.view(numpy.uint8) for that"
        raise bad_type("x.dtype", source, rule)
    if op == "custom":
        name = options.op.traced(source).result_format.name
        source = source if name == source.name else np.dtype(name)
    if options.dtype is not None:
        chosen = arguments.dtype("dtype", options.dtype)
        if chosen.kind == "b" and source.kind != "b":
            raise bad_type("dtype", options.dtype, "only a bool input gives a bool result")
        return chosen
    plain_integers = source.kind in "biu" and options.quant is None
    if op == "lp" and plain_integers:
        return np.dtype(np.float64)
    if op == "sum" and plain_integers and options.compat is None:
        return np.dtype(np.uint64 if source.kind == "u" else np.int64)
    return np.dtype(source.type)


def resolve_encoding(options: Options, result: np.dtype[Any]) -> Encoding:
    rounding = arguments.choice("rounding", options.rounding, ROUNDINGS)
    clamp = (None, None) if options.clamp is None else options.clamp
    if not arguments.is_sequence(clamp) or len(clamp) != 2:
        raise bad_type("clamp", clamp, "must be a (low, high) pair")
    low, high = (_bound(f"clamp[{i}]", clamp[i], result) for i in range(2))
    if low is not None and high is not None and low > high:
        raise bad_value("clamp", clamp, "low must not exceed high")
    if result.kind == "b":
        high = 1 if high is None else high
    return Encoding(FORMATS[result.name], rounding, (low, high))


def pad_value(name: str, value: Any, mode: str, dtype: np.dtype[Any]) -> float:
    if value is None:
        raise bad_type(name, value, "must be a number")
    is_nan = isinstance(value, float | np.floating) and math.isnan(value) and "float" in dtype.name
    held = value if is_nan else _bound(name, value, dtype)
    if value != 0 and mode != "constant":
        raise bad_value(
            name, value, f"applies only with {name.replace('value', 'mode')}='constant'"
        )
    return held or value


def pad_bits(options: Options, source: np.dtype[Any]) -> int:
    """As the native byte order holds them."""
    value = pad_value("pad_value", options.pad_value, options.pad_mode, source)
    return int(np.array([value], source.type).view(f"u{source.itemsize}")[0])


def _bound(name: str, number: Any, dtype: np.dtype[Any]) -> float | None:
    """A number as a dtype holds it."""
    if number is None:
        return None
    if not issubclass(type(number), numbers.Real):
        raise bad_type(name, number, "must be a number")
    if number != number:
        raise bad_value(name, number, "must not be NaN")
    format = FORMATS[dtype.name]
    unheld = bad_value(name, number, f"{dtype.name} cannot hold it")
    if not format.is_float:
        low, high = format.bounds
        if number < low or high < number or number != math.floor(number):
            raise unheld
        return int(number)
    try:
        with np.errstate(over="ignore"):
            held = float(np.array(float(number)).astype(dtype))
    except OverflowError:
        raise unheld from None
    if math.isinf(held) and held != number:
        raise unheld
    return held + 0.0  # Cached kernels compare bounds with ==, to which -0.0 is 0.0.
