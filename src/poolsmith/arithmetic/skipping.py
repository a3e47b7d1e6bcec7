"""`nan="skip"`, for any reducer: NaN is lifted to the identity, and is counted apart."""

import math
from dataclasses import replace

from poolsmith.arithmetic.convert import decode, encode
from poolsmith.arithmetic.reducer import Numerics, Reducer, State
from poolsmith.ir.expr import Expr, binary, const, select
from poolsmith.ir.types import F32, I32, I64
from poolsmith.target import Target

#: What a window has held, such that the greater of two is what they have held together.
_NOTHING, _ONLY_NAN, _A_NUMBER = range(3)


def skipping_nan(inner: Reducer, numerics: Numerics, target: Target) -> Reducer:
    method, parts = numerics.method, len(inner.identity)
    count_type = I32 if numerics.most_divisor <= I32.highest else I64
    # A mean leaves NaN out of a divisor that is counted. If that is all of it, 0/0 is NaN anyway.
    extras = {}
    if inner.divides and not numerics.fixed_divisor:
        extras["add"] = count_type
    only_nan_is_nan = method.op in ("max", "min") or (
        method.op == "avg" and not numerics.plain_divisor
    )
    # An ordered fold's identity is only where it starts, so a skipped tap must be left out.
    if only_nan_is_nan or inner.ordered:
        extras["max"] = I32

    def lift(stored: Expr, *others: Expr) -> State:
        value = decode(stored, numerics.source, target)
        is_nan = value.ne(value)
        lifted = zip(inner.identity, inner.lift(stored, *others), strict=True)
        noted = {"add": is_nan.cast(count_type), "max": _A_NUMBER - is_nan.cast(I32)}
        return *(select(is_nan, *pair) for pair in lifted), *map(noted.__getitem__, extras)

    def combine(a: State, b: State) -> State:
        # With no NaN left, the shortcut always holds.
        folded = (inner.shortcut or inner).combine(a[:parts], b[:parts])
        if inner.ordered:
            folded = tuple(
                select(b[-1].eq(_ONLY_NAN), *pair) for pair in zip(a, folded, strict=False)
            )
        return *folded, *map(binary, extras, a[parts:], b[parts:])

    def finish(state: State, divisor: Expr) -> Expr:
        noted = dict(zip(extras, state[parts:], strict=True))
        if "add" in noted:
            divisor = divisor.cast(count_type) - noted["add"]
        result = inner.finish(state[:parts], divisor)
        if not only_nan_is_nan:
            return result
        nan = encode(const(math.nan, F32), numerics.result, target)
        return select(noted["max"].eq(_ONLY_NAN), nan, result)

    identity = *inner.identity, *(const(_NOTHING, type) for type in extras.values())
    return replace(
        inner, identity=identity, lift=lift, combine=combine, finish=finish, shortcut=None
    )
