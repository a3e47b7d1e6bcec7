"""The table of reducers. Each is written once, and every schedule and target runs it."""

from collections.abc import Callable

from poolsmith.arithmetic import extremes, norms, sums
from poolsmith.arithmetic.reducer import Numerics, Reducer
from poolsmith.arithmetic.skipping import skipping_nan
from poolsmith.target import Target

REDUCERS: dict[str, Callable[[Numerics, Target], Reducer]] = {
    "max": extremes.extreme,
    "min": extremes.extreme,
    "avg": sums.total,
    "sum": sums.total,
    "lp": norms.norm,
}


def build_reducer(numerics: Numerics, target: Target) -> Reducer:
    method = numerics.method
    reducer = (sums.routed if method.routes else REDUCERS[method.op])(numerics, target)
    return skipping_nan(reducer, numerics, target) if method.skip_nan else reducer
