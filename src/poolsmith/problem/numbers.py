"""From a call's options and an input dtype to its reducer and the encoding of its results."""

import math
import numbers
from typing import Any

import numpy as np

from poolsmith.arithmetic.convert import Encoding
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.reducers import REDUCERS
from poolsmith.arithmetic.rounding import ROUNDINGS
from poolsmith.errors import bad_type, bad_value
from poolsmith.problem import arguments
from poolsmith.problem.options import Options


def resolve_op(options: Options) -> str:
    op = arguments.choice("op", options.op, (*REDUCERS, "mean"))
    return "avg" if op == "mean" else op


def resolve_divisor(options: Options, op: str) -> tuple[bool, int | None]:
    include_pad = arguments.flag("count_include_pad", options.count_include_pad)
    divisor = None if options.divisor is None else arguments.positive("divisor", options.divisor)
    if op != "avg" and (include_pad or divisor):
        name = "divisor" if divisor else "count_include_pad"
        raise bad_value(name, getattr(options, name), f"applies to an average, not to {op!r}")
    return include_pad, divisor


def result_dtype(options: Options, op: str, source: np.dtype[Any]) -> np.dtype[Any]:
    arguments.dtype("x.dtype", source)
    if op == "avg" and source.kind == "b":
        rule = "has max, min and sum but no average; pool x.view(numpy.uint8) for that"
        raise bad_type("x.dtype", source, rule)
    if options.dtype is not None:
        chosen = arguments.dtype("dtype", options.dtype)
        if chosen.kind == "b" and source.kind != "b":
            raise bad_type("dtype", options.dtype, "only a bool input gives a bool result")
        return chosen
    if op == "sum" and source.kind in "biu":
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


def _bound(name: str, number: Any, dtype: np.dtype[Any]) -> float | None:
    """A bound as the result's dtype holds it."""
    if number is None:
        return None
    if not issubclass(type(number), numbers.Real):
        raise bad_type(name, number, "must be a number or None")
    if number != number:
        raise bad_value(name, number, "must not be NaN")
    format = FORMATS[dtype.name]
    unheld = bad_value(name, number, f"the result's dtype, {dtype.name}, cannot hold it")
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
