"""The table of reducers. Each is written once, and every schedule and target runs it."""

from collections.abc import Callable
from dataclasses import replace

from poolsmith.arithmetic import extremes, norms, sums
from poolsmith.arithmetic.reducer import Numerics, Reducer
from poolsmith.arithmetic.skipping import skipping_nan
from poolsmith.ir.expr import const
from poolsmith.target import Target

REDUCERS: dict[str, Callable[[Numerics, Target], Reducer]] = {
    "max": extremes.extreme,
    "min": extremes.extreme,
    "avg": sums.total,
    "sum": sums.total,
    "lp": norms.norm,
}


def _copy(numerics: Numerics, target: Target) -> Reducer:
    """For windows of one cell, in a kernel that is all prologue."""
    nothing = const(0, numerics.source.storage)
    return Reducer((nothing,), lambda stored: (stored,), lambda _, b: b, lambda state, _: state[0])


def build_reducer(numerics: Numerics, target: Target) -> Reducer:
    method = numerics.method
    build = method.custom.reducer if method.custom else {"copy": _copy, **REDUCERS}[method.op]
    reducer = build(numerics, target)
    if method.in_order:
        reducer = replace(reducer, ordered=True)
    return skipping_nan(reducer, numerics, target) if method.skip_nan else reducer
