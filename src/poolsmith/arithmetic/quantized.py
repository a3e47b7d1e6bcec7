"""Requantizing, and the integer averages of other runtimes, bit for bit."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from poolsmith.arithmetic.convert import encode
from poolsmith.arithmetic.integers import Accumulator, Integer
from poolsmith.arithmetic.reducer import Numerics, Reducer, State, elementwise
from poolsmith.arithmetic.rounding import Rounding, round_float, round_quotient
from poolsmith.ir.expr import Expr, as_expr, const, maximum, minimum
from poolsmith.ir.types import F32, F64, I32, I64
from poolsmith.quant import Quant
from poolsmith.target import Target

#: Beyond any code, and small enough that adding a zero point cannot wrap.
_FAR = 1 << 20


def _quants(numerics: Numerics) -> tuple[Quant, Quant]:
    quant = numerics.method.quant or Quant(1.0)
    return quant, numerics.method.out_quant or quant


def centred(code: Expr, numerics: Numerics) -> Expr:
    return code.cast(I32) - _quants(numerics)[0].zero_point


def _to_code(steps: Expr, zero: int, mode: Rounding, numerics: Numerics, target: Target) -> Expr:
    whole = round_float(minimum(maximum(steps, -_FAR), _FAR), I32, mode)
    return encode(Integer((whole,), -_FAR, _FAR).shifted(zero), numerics.result, target)


def _rounding_alike(ratio: Fraction, order: int) -> tuple[int, int]:
    """A fraction of small terms that lies as the ratio does among those of denominators up to
    `order`. That is the ratio, or else the mediant of its neighbours in that Farey sequence."""
    if ratio.denominator <= order:
        return ratio.as_integer_ratio()
    (top, bottom), (p0, q0), (p1, q1) = ratio.as_integer_ratio(), (0, 1), (1, 0)
    while q0 + top // bottom * q1 <= order:
        term, (top, bottom) = top // bottom, (bottom, top % bottom)
        (p0, q0), (p1, q1) = (p1, q1), (p0 + term * p1, q0 + term * q1)
    term = (order - q0) // q1 + 1
    return p0 + term * p1, q0 + term * q1


def requantize_total(
    total: Integer, divisor: Expr, most_divisor: int, numerics: Numerics, target: Target
) -> Expr:
    """The output code for `total / divisor` steps of the input's scale: exact, and in integers."""
    (quant, out_quant), (low, high) = _quants(numerics), numerics.result.format.bounds
    # Beyond this, every total but zero saturates.
    ratio = min(
        Fraction(quant.scale) / Fraction(out_quant.scale), Fraction((high - low) * most_divisor)
    )
    # A code changes only where the ratio is a multiple of the divisor over twice the total.
    top, bottom = _rounding_alike(ratio, 2 * max(total.high, -total.low))
    bounds, most = (total.low * top, total.high * top), most_divisor * bottom
    scaled = Accumulator.sized_for(bounds, 1, most, out_quant.zero_point)
    if scaled.limb_count > 1 or total.limbs[1:]:
        return requantize(total.to_float(F64), divisor, numerics, target)
    value, count = (each.cast(scaled.limb_type) for each in (total.limbs[0], maximum(divisor, 1)))
    steps = round_quotient(
        scaled.total((value * top,)), count * bottom, most, numerics.result.rounding
    )
    return encode(steps.shifted(out_quant.zero_point), numerics.result, target)


def requantize_code(code: Expr, numerics: Numerics, target: Target) -> Expr:
    bounds = (end - _quants(numerics)[0].zero_point for end in numerics.source.bounds)
    steps = Integer((centred(code, numerics),), next(bounds), next(bounds))
    return requantize_total(steps, const(1), 1, numerics, target)


def requantize(steps: Expr, divisor: Expr | int, numerics: Numerics, target: Target) -> Expr:
    """The output code for `steps / divisor` steps of the input's scale, given as float64."""
    quant, out_quant = _quants(numerics)
    # In lowest terms the products are exact for float32 scales, so that ties are true ones.
    ratio = Fraction(quant.scale) / Fraction(out_quant.scale)
    denominator = maximum(as_expr(divisor), 1).cast(F64) * float(ratio.denominator)
    scaled = steps * float(ratio.numerator) / denominator
    return _to_code(scaled, out_quant.zero_point, numerics.result.rounding, numerics, target)


def _on_integer_sum(
    numerics: Numerics, finish: Callable[[Integer, Expr], Expr], raw: bool = False
) -> Reducer:
    """`finish` gets the sum less the zero points or, if `raw`, with counted pads as zero points."""
    zero, terms = _quants(numerics)[0].zero_point, max(numerics.most_taps, numerics.most_divisor)
    bound = 2 * max(map(abs, numerics.source.bounds))
    type = I32 if bound * terms <= I32.highest else I64
    accumulator = Accumulator(-bound * terms, bound * terms, type)

    def finishing(state: State, divisor: Expr) -> Expr:
        count = maximum(divisor, 1).cast(type)
        return finish(accumulator.total((state[0] + count * (zero * raw),)), count)

    return Reducer(
        (const(0, type),),
        lambda code: (code.cast(type) - zero,),
        elementwise("add"),
        finishing,
        divides=True,
    )


def _litert(numerics: Numerics, target: Target) -> Reducer:
    def finish(total: Integer, count: Expr) -> Expr:
        mean = round_quotient(total, count, numerics.most_divisor, "half_away")
        return encode(mean, numerics.result, target)

    return _on_integer_sum(numerics, finish, raw=True)


def _acl(numerics: Numerics, target: Target) -> Reducer:
    def finish(total: Integer, count: Expr) -> Expr:
        mean = total.limbs[0].cast(F32) * (const(1, F32) / count.cast(F32))
        return _to_code(mean, 0, "half_away", numerics, target)

    return _on_integer_sum(numerics, finish, raw=True)


def _torch(numerics: Numerics, target: Target) -> Reducer:
    quant, out_quant = _quants(numerics)

    def finish(total: Integer, count: Expr) -> Expr:
        # It quantizes the sum at a scale that is the inverse of this multiplier.
        multiplier = (const(quant.scale / out_quant.scale, F64) / count.cast(F64)).cast(F32)
        one = const(1, F32)
        code = total.limbs[0].cast(F32) * (one / (one / multiplier)) + out_quant.zero_point
        return _to_code(code, 0, "half_even", numerics, target)

    return _on_integer_sum(numerics, finish)


def _onnxruntime(numerics: Numerics, target: Target) -> Reducer:
    quant, out_quant = _quants(numerics)
    scale, out_scale = (const(float(np.float32(q.scale)), F32) for q in (quant, out_quant))

    def finish_global(total: Integer, count: Expr) -> Expr:
        steps = total.limbs[0].cast(F32) * (scale / (out_scale * count.cast(F32)))
        return _to_code(steps, out_quant.zero_point, "half_even", numerics, target)

    def finish(state: State, divisor: Expr) -> Expr:
        code = state[0] / maximum(divisor, 1).cast(F32) / out_scale + out_quant.zero_point
        return _to_code(code, 0, "half_even", numerics, target)

    if numerics.is_global:
        return _on_integer_sum(numerics, finish_global)
    return Reducer(
        (const(0, F32),),
        lambda code: (centred(code, numerics).cast(F32) * scale,),
        elementwise("add"),
        finish,
        exact=False,
        ordered=True,
        divides=True,
    )


COMPATIBLE: dict[str, Callable[[Numerics, Target], Reducer]] = {
    "litert": _litert,
    "torch": _torch,
    "onnxruntime": _onnxruntime,
    "acl": _acl,
}
