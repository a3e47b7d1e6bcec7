"""A user's reducer, from its traced formulas. Integers get the fewest bits that a window needs."""

from dataclasses import dataclass, replace

from poolsmith.arithmetic.convert import decode, encode
from poolsmith.arithmetic.extremes import bare_extreme, extreme
from poolsmith.arithmetic.formats import FORMATS, Format
from poolsmith.arithmetic.formula import Formula
from poolsmith.arithmetic.integers import Integer
from poolsmith.arithmetic.ranges import Range, hull, narrowed, narrowest, result_ranges
from poolsmith.arithmetic.reducer import Method, Numerics, Reducer, Shortcut, State
from poolsmith.ir.expr import Expr, const, ordered
from poolsmith.ir.types import BOOL
from poolsmith.target import Target

_EXTREMES = {"maximum": "max", "minimum": "min"}
_IDEMPOTENT = {*_EXTREMES, "fmax", "fmin", "bitwise_and", "bitwise_or", "logical_and", "logical_or"}
#: An ordered state whose range still grows after this many taps keeps its full width.
_MOST_STEPS = 256


@dataclass(frozen=True)
class Traced:
    """For one dtype. The inputs of `combine` are one state's parts and then the other's, and those
    of `finish` a state's and then the divisor."""

    source: Format
    identity: Formula
    lift: Formula
    combine: Formula
    finish: Formula
    #: It was declared so, or was seen to break a law that regrouping needs.
    ordered: bool

    @property
    def result_format(self) -> Format:
        """A float keeps its format, whatever it is summed in."""
        (result,) = self.finish.formats
        return self.source if self.source.is_float and result.is_float else result

    def reducer(self, numerics: Numerics, target: Target) -> Reducer:
        return _reducer(self, numerics, target)


def _reducer(traced: Traced, numerics: Numerics, target: Target) -> Reducer:
    ops = _partwise_ops(traced.combine)
    only_widens, only_returns = len(traced.lift.terms) == 2, len(traced.finish.terms) == 1
    is_bare = only_widens and only_returns and traced.combine.formats == [FORMATS["float32"]]
    if numerics.source.is_half and is_bare and ops[0] in _EXTREMES and not traced.ordered:
        # Halves are compared fastest as they are stored, which a formula cannot say.
        return extreme(replace(numerics, method=Method(_EXTREMES[str(ops[0])])), target)
    element, held = {0: numerics.source.bounds}, _state_ranges(traced, numerics)
    counted = dict(enumerate([*held, (0, numerics.most_divisor)]))
    (values,) = result_ranges(traced.finish, counted)
    lift, finish = narrowed(traced.lift, element, held), narrowed(traced.finish, counted, [values])
    combine = narrowed(traced.combine, dict(enumerate(held * 2)), held)
    count_type = narrowest(FORMATS["uint64"], (0, numerics.most_divisor)).storage

    def finished(state: State, divisor: Expr) -> Expr:
        (format,) = finish.formats
        (stored,) = finish(dict(enumerate((*state, divisor.cast(count_type)))), target)
        value = decode(stored, format, target)
        return encode(
            value if format.is_float else Integer((value,), *values), numerics.result, target
        )

    idempotent = set(ops) <= _IDEMPOTENT
    reducer = Reducer(
        narrowed(traced.identity, {}, held)({}, target),
        lambda stored: lift({0: stored}, target),
        lambda a, b: combine(dict(enumerate((*a, *b))), target),
        finished,
        exact=all(
            op in _IDEMPOTENT or not f.is_float for op, f in zip(ops, combine.formats, strict=True)
        ),
        idempotent=idempotent,
        divides=len(held) in finish.inputs,
    )
    # Skipping relies on a shortcut once NaN is left out, but a lift may make it anew.
    may_make_nan = any(term.op not in ("input", "cast") for term in lift.terms)
    if target.max_keeps_nan or (numerics.method.skip_nan and may_make_nan):
        return reducer
    return _with_shortcut(reducer, ops)


def _state_ranges(traced: Traced, numerics: Numerics) -> list[Range]:
    """Those of any fold of one window's taps."""
    empty = result_ranges(traced.identity, {})
    lifted = result_ranges(traced.lift, {0: numerics.source.bounds})
    held = [hull(pair) for pair in zip(empty, lifted, strict=True)]
    # As the grouping cannot matter, a fold of twice the taps is that of two halves.
    steps = numerics.most_taps if traced.ordered else (numerics.most_taps - 1).bit_length()
    for _ in range(min(steps, _MOST_STEPS)):
        grown = result_ranges(
            traced.combine, dict(enumerate([*held, *(lifted if traced.ordered else held)]))
        )
        held, before = [hull(pair) for pair in zip(held, grown, strict=True)], held
        if held == before:
            return held
    return held if steps <= _MOST_STEPS else [format.bounds for format in traced.combine.formats]


def _partwise_ops(combine: Formula) -> list[str | None]:
    """For each part of a state, the one operation that merges it with its like, if that is all."""
    parts, found = len(combine.results), []
    for part, result in enumerate(combine.results):
        term = combine.terms[result]
        args = sorted((combine.terms[arg].op, combine.terms[arg].value) for arg in term.args)
        found.append(term.op if args == [("input", part), ("input", parts + part)] else None)
    return found


def _with_shortcut(reducer: Reducer, ops: list[str | None]) -> Reducer:
    """Where a part is a float's max or min."""
    bare = {
        part: _EXTREMES[op]
        for part, op in enumerate(ops)
        if op in _EXTREMES and reducer.identity[part].type.is_float
    }

    def combine(a: State, b: State) -> State:
        careful = enumerate(reducer.combine(a, b))
        return tuple(
            bare_extreme(bare[i], a[i], b[i]) if i in bare else part for i, part in careful
        )

    def neither_nan(a: State, b: State) -> Expr:
        holds = const(True, BOOL)
        for part in bare:
            holds &= ordered(a[part], b[part])
        return holds

    return replace(reducer, shortcut=Shortcut(combine, neither_nan)) if bare else reducer
