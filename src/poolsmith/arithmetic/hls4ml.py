"""The arithmetic of hls4ml's pooling kernels, bit for bit, as reducers over fixed-point codes."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import ClassVar, Literal

from poolsmith.arithmetic.convert import decode
from poolsmith.arithmetic.fixed import MODES, Scaled, integer_type
from poolsmith.arithmetic.formats import FORMATS, Format
from poolsmith.arithmetic.reducer import Numerics, Reducer, State, elementwise
from poolsmith.fixed import Fixed
from poolsmith.ir.expr import Expr, const, maximum, select
from poolsmith.ir.types import BOOL, I32
from poolsmith.target import HLS, Target

#: The sparse average multiplies by reciprocals that are cut to this many bits.
_RECIPROCAL_BITS = 10
#: With these, rounding a sum is the same as rounding what was added to it.
_SHIFT_INVARIANT = "AP_TRN", "AP_RND", "AP_RND_MIN_INF"


@dataclass(frozen=True)
class FixedPooling:
    result_format: ClassVar[Format] = FORMATS["float64"]

    #: "overflows" counts the additions of an average that overflow.
    op: Literal["max", "avg", "overflows"]
    variant: Literal["io_parallel", "io_stream", "global_stream", "sparse"]
    data: Fixed
    accum: Fixed
    result: Fixed
    #: No window has more.
    taps: int
    #: Some windows lie partly in padding.
    padded: bool = False
    #: The sides of a sparse window.
    pool: tuple[int, ...] = ()

    @cached_property
    def ordered(self) -> bool:
        return self.over_codes(HLS).ordered

    def over_codes(self, target: Target) -> Reducer:
        """Its elements are codes of `data`, and its results codes of `result`."""
        return (
            _Maximum(self, target).reducer()
            if self.op == "max"
            else _Average(self, target).reducer()
        )

    def over_floats(self, source: Format, target: Target) -> Reducer:
        inner = self.over_codes(target)

        def lift(stored: Expr) -> State:
            return inner.lift(
                Scaled.from_float(decode(stored, source, target), self.data, target).code
            )

        def finish(state: State, divisor: Expr) -> Expr:
            result = Scaled.of(inner.finish(state, divisor), self.result, target)
            return replace(
                result, fraction=0 if self.op == "overflows" else result.fraction
            ).to_float()

        return replace(inner, lift=lift, finish=finish)

    def reducer(self, numerics: Numerics, target: Target) -> Reducer:
        return self.over_floats(numerics.source, target)


class _Arithmetic:
    def __init__(self, pooling: FixedPooling, target: Target) -> None:
        self.pooling, self.target = pooling, target
        self.streams = pooling.variant in ("io_stream", "global_stream")

    def element(self, code: Expr) -> Scaled:
        """A stream's kernel converts it to the accumulator's type before all else."""
        x = Scaled.of(code, self.pooling.data, self.target)
        x = x.like(x.holding(0, 0))
        return x.converted(self.pooling.accum) if self.streams else x

    def result(self, value: Scaled) -> Expr:
        return value.converted(self.pooling.result).holding(*self.pooling.result.codes)


class _Maximum(_Arithmetic):
    def reducer(self) -> Reducer:
        pooling, held = self.pooling, self.element(const(0))
        # A pad has only its top bit set, which for an unsigned type is the middle of its range.
        pads_win = pooling.padded and not pooling.data.signed

        def finish(state: State, real_taps: Expr) -> Expr:
            (most,) = state
            if pads_win:
                most = select(
                    real_taps < pooling.taps, maximum(most, 1 << pooling.data.width - 1), most
                )
            value = held.like(most)
            return self.result(
                value if pooling.variant == "sparse" else value.converted(pooling.accum)
            )

        return Reducer(
            (const(0 if pooling.variant == "sparse" else held.low, held.code.type),),
            lambda code: (self.element(code).code,),
            elementwise("max"),
            finish,
            idempotent=True,
            divides=pads_win,
        )


class _Average(_Arithmetic):
    def reducer(self) -> Reducer:
        pooling, accum = self.pooling, self.pooling.accum
        term = self.term(const(0))
        low, high = min(term.low, 0) * pooling.taps, max(term.high, 0) * pooling.taps
        total = replace(term, low=low, high=high)
        wraps = accum.overflow == "AP_WRAP" and max(high, -low) < 1 << 62
        if pooling.op == "avg" and term.fraction == accum.fraction and (wraps or total.fits(accum)):
            return self.in_any_order(total)
        held = Scaled.of(const(0), accum, self.target).rounded(term.fraction, "floor")
        held = replace(held, low=min(held.low, term.low), high=max(held.high, term.high))
        reducer = self.in_order(held)
        return self.as_a_tree(reducer) if pooling.variant == "io_stream" else reducer

    def term(self, code: Expr) -> Scaled:
        """What is added: at the accumulator's resolution, unless the sum decides how it rounds."""
        x, accum = self.element(code), self.pooling.accum
        if x.fraction > accum.fraction and accum.rounding not in _SHIFT_INVARIANT:
            return x
        return x.rounded(accum.fraction, MODES[accum.rounding])

    def mean(self, total: Scaled, divisor: Expr) -> Expr:
        pooling = self.pooling
        total = total.converted(pooling.accum)
        if pooling.variant != "sparse":
            return self.result(total.over(divisor, pooling.taps))
        factor, sides = 1, [side for side in pooling.pool if side > 1]
        for side in sides:
            factor *= (1 << _RECIPROCAL_BITS) // side
        zeros = max((factor & -factor).bit_length() - 1, 0)
        return self.result(total.times(factor >> zeros, _RECIPROCAL_BITS * len(sides) - zeros))

    def in_any_order(self, total: Scaled) -> Reducer:
        """A sum that only wraps may as well wrap once, at the end."""
        type = integer_type(total.low, total.high, self.target)
        return Reducer(
            (const(0, type),),
            lambda code: (self.term(code).code.cast(type),),
            elementwise("add"),
            lambda state, divisor: self.mean(total.like(state[0]), divisor),
            divides=self.pooling.variant != "sparse",
        )

    def in_order(self, held: Scaled) -> Reducer:
        accum, counts = self.pooling.accum, self.pooling.op == "overflows"
        type = integer_type(held.low, held.high, self.target)

        def combine(a: State, b: State) -> State:
            exact = (
                held.like(a[0]).plus(held.like(b[0])).rounded(accum.fraction, MODES[accum.rounding])
            )
            total = exact.limited(accum).rounded(held.fraction, "floor").code.cast(type)
            return total, *(count + exact.overflows(accum).cast(I32) for count in a[1:])

        def finish(state: State, divisor: Expr) -> Expr:
            total = replace(
                held.like(state[0]).rounded(accum.fraction, "floor"),
                low=accum.codes[0],
                high=accum.codes[1],
            )
            return state[1] if counts else self.mean(total, divisor)

        none = (const(0, I32),) * counts
        return Reducer(
            (const(0, type), *none),
            lambda code: (self.term(code).code.cast(type), *none),
            combine,
            finish,
            exact=False,
            ordered=True,
            divides=self.pooling.variant != "sparse",
        )

    def as_a_tree(self, inner: Reducer) -> Reducer:
        """Each subtree's left side is the greatest power of two that leaves something over.

        The state is the count of taps, and a finished subtree for each bit of that count.
        """
        taps, (zero,) = self.pooling.taps, inner.identity
        levels, none = range(taps.bit_length()), const(0, integer_type(0, taps, self.target))

        def combine(a: State, b: State) -> State:
            count, carry, rising, subtrees = a[0], b[1], const(True, BOOL), []
            for level, subtree in enumerate(a[1:]):
                subtrees.append(select(rising, carry, subtree))
                rising &= (count & 1 << level).ne(0)
                (carry,) = inner.combine((subtree,), (carry,))
            return count + 1, *subtrees

        def finish(state: State, divisor: Expr) -> Expr:
            subtrees = [state[1 + level : 2 + level] for level in levels if taps >> level & 1]
            return inner.finish(reduce(inner.combine, subtrees), divisor)

        return replace(
            inner,
            identity=(none, *[zero] * len(levels)),
            lift=lambda code: (none, *inner.lift(code) * len(levels)),
            combine=combine,
            finish=finish,
        )
