"""The table of reducers. Each is written once, and every schedule and target runs it."""

from collections.abc import Callable
from dataclasses import replace

from poolsmith.arithmetic import extremes, norms, sums
from poolsmith.arithmetic.reducer import Numerics, Reducer, State
from poolsmith.arithmetic.skipping import skipping_nan
from poolsmith.ir.expr import Expr, const
from poolsmith.ir.types import Type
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
    reducer = skipping_nan(reducer, numerics, target) if method.skip_nan else reducer
    return _with_unsigned_sums(reducer) if target.sums_unsigned else reducer


def _with_unsigned_sums(reducer: Reducer) -> Reducer:
    own = [part.type for part in reducer.identity]
    a, b = (tuple(Expr("symbol", type) for type in own) for _ in range(2))
    held = [
        Type("uint", part.type.bits) if part.op == "add" and part.type.kind == "int" else part.type
        for part in reducer.combine(a, b)
    ]

    def as_types(state: State, types: list[Type]) -> State:
        return tuple(part.cast(type) for part, type in zip(state, types, strict=True))

    return replace(
        reducer,
        identity=as_types(reducer.identity, held),
        lift=lambda *stored: as_types(reducer.lift(*stored), held),
        combine=lambda a, b: as_types(reducer.combine(as_types(a, own), as_types(b, own)), held),
        finish=lambda state, divisor: reducer.finish(as_types(state, own), divisor),
    )
