"""From a call's options to the method of its reducer."""

import math
import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from poolsmith.arithmetic.quantized import COMPATIBLE
from poolsmith.arithmetic.reducer import Method
from poolsmith.arithmetic.reducers import REDUCERS
from poolsmith.errors import bad_type, bad_value
from poolsmith.problem import arguments
from poolsmith.problem.options import Custom, Narrow, Options, Planar, PlanarByColumns
from poolsmith.quant import Quant

#: Options that only some reducers take.
_APPLIES_TO = {
    "count_include_pad": ("avg", "custom"),
    "divisor": ("avg", "custom"),
    "p": ("lp",),
    "return_indices": ("max", "min"),
}


def resolve_op(options: Options) -> str:
    if isinstance(options.op, Custom):
        return "custom"
    if callable(options.op):
        raise bad_type("op", options.op, "a function must be wrapped in a poolsmith.Reducer")
    op = arguments.choice("op", options.op, (*REDUCERS, "mean"))
    return "avg" if op == "mean" else op


def resolve_divisor(options: Options) -> tuple[bool, int | None]:
    include_pad = arguments.flag("count_include_pad", options.count_include_pad)
    divisor = None if options.divisor is None else arguments.positive("divisor", options.divisor)
    return include_pad, divisor


def resolve_method(options: Options, source: np.dtype[Any], result: np.dtype[Any]) -> Method:
    op, p, indices = resolve_op(options), _exponent(options.p), _indices(options.return_indices)
    for name, ops in _APPLIES_TO.items():
        if op not in ops and getattr(options, name) != Options._field_defaults[name]:
            rule = f"applies to {' and '.join(map(repr, ops))}, not to {op!r}".replace(
                "'custom'", "a Reducer"
            )
            raise bad_value(name, getattr(options, name), rule)
    skips = arguments.choice("nan", options.nan, ("propagate", "skip")) == "skip"
    quant, out_quant, compat = _quantization(options, op, source, result)
    method = Method(op, p, skips and "float" in source.name, quant, out_quant, compat, indices)
    if op != "custom":
        return method
    traced = options.op.traced(source)
    return replace(method, in_order=traced.ordered, custom=traced)


def _exponent(p: Any) -> float:
    if isinstance(p, bool) or not issubclass(type(p), numbers.Real):
        raise bad_type("p", p, "must be a number")
    if not (1e-300 < p < 1e300 or p == math.inf):
        raise bad_value("p", p, "must be greater than zero: from 1e-300 to 1e300, or inf")
    return float(p)


def _indices(value: object) -> str | None:
    for marker, kind in ((Narrow, "narrow"), (Planar, "planar"), (PlanarByColumns, "columns")):
        if value is marker:
            return kind
    if isinstance(value, str):
        return arguments.choice("return_indices", value, ("window",))
    return "flat" if arguments.flag("return_indices", value) else None


def _quantization(
    options: Options, op: str, source: np.dtype[Any], result: np.dtype[Any]
) -> tuple[Quant | None, Quant | None, str | None]:
    given = [
        name for name in ("quant", "compat", "out_quant") if getattr(options, name) is not None
    ]
    if not given:
        return None, None, None
    if op == "custom":
        rule = "is for the built-in reducers; a Reducer sees the stored codes as they are"
        raise bad_value(given[0], getattr(options, given[0]), rule)
    if options.quant is None and options.out_quant is not None:
        raise bad_value("out_quant", options.out_quant, "needs quant, for the input's codes")
    for name, dtype in (("x.dtype", source), ("dtype", result)):
        if dtype.name not in arguments.QUANTIZED:
            raise bad_type(
                name, dtype, f"with {given[0]}=, must be one of {', '.join(arguments.QUANTIZED)}"
            )
    quant = _quant("quant", Quant(1.0) if options.quant is None else options.quant, source)
    chosen = "quant" if options.out_quant is None else "out_quant"
    out_quant = _quant(chosen, quant if options.out_quant is None else options.out_quant, result)
    if not 1e-18 < quant.scale / out_quant.scale < 1e18:
        raise bad_value("out_quant", out_quant, "the scales may differ by a factor of 1e18 at most")
    compat = None
    if options.compat is not None:
        compat = arguments.choice("compat", options.compat, COMPATIBLE)
        if op in ("sum", "lp"):
            raise bad_value("compat", compat, f"that runtime has no quantized {op!r} to match")
        if options.rounding != "half_even":
            raise bad_value("rounding", options.rounding, "compat= decides the rounding")
        if out_quant != quant and (op != "avg" or compat in ("litert", "acl")):
            raise bad_value("out_quant", out_quant, f"{compat!r} does not requantize {op!r}")
    return quant, out_quant, compat if op == "avg" else None


def _quant(name: str, value: object, dtype: np.dtype[Any]) -> Quant:
    if not isinstance(value, Quant):
        raise bad_type(name, value, "must be a Quant(scale, zero_point)")
    scale, limits = value.scale, np.iinfo(dtype)
    if isinstance(scale, bool) or not isinstance(scale, int | float):
        raise bad_type(f"{name}.scale", scale, "must be a number")
    if not 1e-37 < scale < 1e37:
        raise bad_value(f"{name}.scale", scale, "must be positive: between 1e-37 and 1e37")
    zero = arguments.integer(f"{name}.zero_point", value.zero_point, limits.min)
    if zero > limits.max:
        raise bad_value(f"{name}.zero_point", zero, f"{dtype.name} cannot hold it")
    return Quant(float(scale), zero)
