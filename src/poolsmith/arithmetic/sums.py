"""Sums and averages."""

from dataclasses import replace

from poolsmith.arithmetic import quantized
from poolsmith.arithmetic.convert import decode, encode
from poolsmith.arithmetic.integers import Accumulator
from poolsmith.arithmetic.reducer import Numerics, Reducer, State, elementwise
from poolsmith.arithmetic.rounding import round_quotient
from poolsmith.ir import floats
from poolsmith.ir.expr import Expr, const, maximum, minimum, select, sum_of_halves
from poolsmith.ir.types import F64
from poolsmith.target import Target


def total(numerics: Numerics, target: Target) -> Reducer:
    if numerics.method.compat:
        return quantized.COMPATIBLE[numerics.method.compat](numerics, target)
    return (_float_sum if numerics.source.is_float else _integer_sum)(numerics, target)


def _divide_float(total: Expr, divisor: Expr) -> Expr:
    known = divisor.values
    if known and all(n.bit_count() == 1 for n in known):
        return total * const([1 / n for n in known], total.type.element)
    return total / divisor.cast(total.type)


def _float_sum(numerics: Numerics, target: Target) -> Reducer:
    source, result, mean = numerics.source, numerics.result, numerics.method.op == "avg"
    # An integer result may need more digits than a float32 sum has.
    wide = result.format.storage == F64 or not result.format.is_float
    type = F64 if wide else source.value_type

    def finish(state: State, divisor: Expr) -> Expr:
        # Only some kernels start from the identity, +0, which turns a sum of -0 into +0.
        total = state[0] + 0
        return encode(_divide_float(total, divisor) if mean else total, result, target)

    plain = Reducer(
        (const(0, type),),
        lambda stored: (decode(stored, source, target).cast(type),),
        elementwise("add"),
        finish,
        exact=False,
        divides=mean,
    )
    has_room = source.name == "float16" or source.value_type != type or numerics.most_taps == 1
    if not mean or has_room:
        return plain
    if numerics.method.guarded:
        return _guarded_mean(plain, numerics, target)
    return replace(plain, may_overflow=True)


def _guarded_mean(plain: Reducer, numerics: Numerics, target: Target) -> Reducer:
    """Beside the total, it keeps one that is scaled down so far that it cannot overflow.

    Scaling by a power of two is exact but for tiny values, so that one serves only when it must.
    """
    scale = 2.0 ** (numerics.most_taps.bit_length() + 1)

    def lift(stored: Expr) -> State:
        (value,) = plain.lift(stored)
        return value, value * (1 / scale)

    def finish(state: State, divisor: Expr) -> Expr:
        whole, scaled = state
        mean = _divide_float(scaled, divisor) * scale
        if numerics.true_mean:
            # Rounding can carry a mean of many of the greatest floats just past them.
            most = floats.greatest(mean.type)
            mean = select(floats.is_finite(scaled), minimum(maximum(mean, -most), most), mean)
        mean = select(floats.is_finite(whole), _divide_float(whole + 0, divisor), mean)
        return encode(mean, numerics.result, target)

    return replace(plain, identity=plain.identity * 2, lift=lift, finish=finish)


def _integer_sum(numerics: Numerics, target: Target) -> Reducer:
    source, result, method = numerics.source, numerics.result, numerics.method
    mean, (low, high) = method.op == "avg", source.bounds
    # Codes are summed less their zero point, so that padding which is counted is real zero.
    zero, out_zero = (q.zero_point if q else 0 for q in (method.quant, method.out_quant))
    low, high, most_divisor = low - zero, high - zero, numerics.most_divisor if mean else 0
    accumulator = Accumulator.sized_for((low, high), numerics.most_taps, most_divisor, out_zero)

    def lift(stored: Expr) -> State:
        if numerics.in_pairs:
            first, *others = accumulator.split(sum_of_halves(stored))
            return first - 2 * zero, *others
        first, *others = accumulator.split(decode(stored, source, target))
        return first - zero, *others

    def finish(state: State, divisor: Expr) -> Expr:
        exact = accumulator.total(state)
        if method.quant and method.out_quant and method.quant.scale != method.out_quant.scale:
            counted = divisor if mean else const(1)
            return quantized.requantize_total(
                exact, counted, max(most_divisor, 1), numerics, target
            )
        if mean and result.format.is_float:
            narrow = result.format.name == "float32" and most_divisor <= 1 << 24
            real = exact.to_float(result.format.storage if narrow else F64)
            return encode(_divide_float(real, divisor), result, target)
        if mean:
            exact = round_quotient(exact, maximum(divisor, 1), most_divisor, result.rounding)
            if numerics.true_mean:
                exact = replace(exact, low=low, high=high)
        return encode(exact.shifted(out_zero), result, target)

    return Reducer(
        (const(0, accumulator.limb_type),) * accumulator.limb_count,
        lift,
        elementwise("add"),
        finish,
        divides=mean,
    )
