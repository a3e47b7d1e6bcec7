"""Tries a user's reducer on samples, to see whether its taps may be regrouped as it claims."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from poolsmith.arithmetic.custom import Traced
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.formula import Formula

_Arrays: TypeAlias = Sequence[np.ndarray[Any, Any]]

_SAMPLES = (-3, -1, 0, 1, 2, 5)


def may_regroup(traced: Traced, dtype: np.dtype[Any]) -> bool:
    """Kernels combine the identity in wherever it suits them, with itself too."""
    format = FORMATS[dtype.name]
    values = np.array([n for n in _SAMPLES if n >= 0 or dtype.kind not in "bu"]).astype(dtype)
    extremes = np.array([-np.inf, np.inf] if format.is_float else format.bounds, dtype)
    if not any(each.is_float for each in (format, *traced.combine.formats)):
        values = np.append(values, extremes)  # Integers owe nothing to rounding.
    with np.errstate(all="ignore"):
        empty, far = _run(traced.identity, []), _run(traced.lift, [extremes])
        a, b, c = (_run(traced.lift, [grid]) for grid in np.ix_(values, values, values))

        def both(first: _Arrays, second: _Arrays) -> _Arrays:
            return _run(traced.combine, [*first, *second])

        # Sound arithmetic may make NaN of an infinity, but never another number.
        kept = [np.where(x != x, y, x) for x, y in zip(both(empty, far), far, strict=True)]
        laws = [
            (kept, far),
            (both(empty, a), a),
            (both(a, empty), a),
            (both(empty, empty), empty),
            (both(a, b), both(b, a)),
            (both(both(a, b), c), both(a, both(b, c))),
        ]
        return all(_alike(*pair) for left, right in laws for pair in zip(left, right, strict=True))


def _alike(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    if a.dtype.kind in "biu":
        return bool(np.all(a == b))
    return bool(np.allclose(a.astype(float), b.astype(float), rtol=1e-3, atol=1e-3, equal_nan=True))


def _run(formula: Formula, inputs: _Arrays) -> _Arrays:
    values: list[np.ndarray[Any, Any]] = []
    for op, format, args, value in formula.terms:
        operands = [values[arg] for arg in args]
        if op == "literal":
            result = np.array(value, f"u{format.storage.itemsize}").view(format.name)
        elif op == "power" and not format.is_float:
            result = np.power(operands[0], np.maximum(operands[1], 0).astype(format.name))
        else:
            result = (
                inputs[value]
                if op == "input"
                else operands[0]
                if op == "cast"
                else getattr(np, op)(*operands)
            )
        values.append(np.asarray(result).astype(format.name))
    return [values[result] for result in formula.results]
