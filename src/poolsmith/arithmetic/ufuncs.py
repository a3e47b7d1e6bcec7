"""NumPy's elementwise functions, under their own names. Halves are held as bits, bools as flags."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from poolsmith.arithmetic import division, halves, powers
from poolsmith.arithmetic.fixed import quantized
from poolsmith.arithmetic.formats import Format
from poolsmith.arithmetic.rounding import round_float
from poolsmith.fixed import Fixed
from poolsmith.ir import floats
from poolsmith.ir.expr import Expr, const, maximum, minimum, select, square_root
from poolsmith.ir.types import BOOL, I32, U64, Type
from poolsmith.target import Target

_Table: TypeAlias = dict[str, Callable[..., Any]]

COMPARISONS: _Table = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Expr.eq,
    "not_equal": Expr.ne,
}


def _same(x: Expr) -> Expr:
    return x


def _always(truth: bool) -> Callable[[Expr], Expr]:
    return lambda _: const(truth, BOOL)


def _extreme(pick: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    # The first operand is tested for NaN, which is free if it is the same in every lane.
    return lambda a, b: pick(b, a) if b.type.lanes < a.type.lanes else pick(a, b)


def _shift(x: Expr, count: Expr, leftward: bool) -> Expr:
    """A count beyond the width, or below zero, shifts everything out."""
    unsigned, most = count.bitcast(Type("uint", x.type.bits)), x.type.bits - 1
    bounded = minimum(unsigned, most).bitcast(x.type)
    if not leftward and x.type.kind == "int":
        return x >> bounded
    return select(unsigned > most, 0, x << bounded if leftward else x >> bounded)


_NUMBERS: _Table = COMPARISONS | {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "square": lambda x: x * x,
    "positive": _same,
    "maximum": _extreme(maximum),
    "minimum": _extreme(minimum),
}
_INTEGERS: _Table = _NUMBERS | {
    **dict.fromkeys(("floor", "ceil", "trunc"), _same),
    "negative": lambda x: 0 - x,
    "absolute": lambda x: maximum(x, 0 - x) if x.type.kind == "int" else x,
    "sign": lambda x: minimum(maximum(x, max(x.type.lowest, -1)), 1),
    "reciprocal": lambda x: select(x.eq(1) | x.eq(max(x.type.lowest, -1)), x, 0),
    "floor_divide": lambda a, b: division.of_integers(a, b)[0],
    "remainder": lambda a, b: division.of_integers(a, b)[1],
    "power": powers.integer_power,
    "fmax": maximum,
    "fmin": minimum,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": lambda x, count: _shift(x, count, leftward=True),
    "right_shift": lambda x, count: _shift(x, count, leftward=False),
    "isnan": _always(False),
    "isinf": _always(False),
    "isfinite": _always(True),
}
_BOOLS: _Table = _INTEGERS | {
    **dict.fromkeys(("add", "maximum", "fmax", "logical_or"), operator.or_),
    **dict.fromkeys(("multiply", "minimum", "fmin", "logical_and"), operator.and_),
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
}
_FLOATS: _Table = _NUMBERS | {
    "divide": operator.truediv,
    "negative": floats.negative,
    "absolute": floats.magnitude,
    "fabs": floats.magnitude,
    "copysign": floats.with_sign_of,
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, x + 0)),
    "reciprocal": lambda x: const(1, x.type) / x,
    "sqrt": square_root,
    "floor_divide": lambda a, b: division.of_floats(a, b)[0],
    "remainder": lambda a, b: division.of_floats(a, b)[1],
    "power": powers.float_power,
    "exp": powers.exponential,
    "log": powers.logarithm,
    "fmax": lambda a, b: select((a > b) | b.ne(b), a, b),
    "fmin": lambda a, b: select((a < b) | b.ne(b), a, b),
    "rint": floats.nearest,
    "floor": floats.floor,
    "ceil": lambda x: floats.negative(floats.floor(floats.negative(x))),
    "trunc": floats.trunc,
    "isnan": lambda x: x.ne(x),
    "isinf": lambda x: floats.magnitude(x).eq(math.inf),
    "isfinite": floats.is_finite,
}
NAMES = frozenset(_BOOLS | _FLOATS)


def apply(op: str, operands: Sequence[tuple[Expr, Format]], result: Format, target: Target) -> Expr:
    """A ufunc, on the formats of NumPy's loop for it; "where"; "cast"; or a fixed-point type."""
    if op == "where":
        return select(*(stored for stored, _ in operands))
    values = [halves.widen(x, format, target) if format.is_half else x for x, format in operands]
    kinds = [value.type.kind for value in values]
    if op == "cast":
        value = _converted(values[0], result)
    elif op.startswith("ap_"):
        value = quantized(values[0], Fixed.parse(op), target)
    elif op in COMPARISONS and kinds[0] != kinds[1]:
        value = _compare_across_signs(COMPARISONS[op], values)
    else:
        value = {"float": _FLOATS, "bool": _BOOLS}.get(kinds[0], _INTEGERS)[op](*values)
    return halves.narrow(value, result, target) if result.is_half else value


def _compare_across_signs(compare: Callable[..., Expr], values: list[Expr]) -> Expr:
    """An int64 with a uint64: if the first is negative, their signs decide."""
    negative = next(value for value in values if value.type.kind == "int") < 0
    signs = (const(-(value.type.kind == "int")) for value in values)
    return select(negative, compare(*signs), compare(*(value.bitcast(U64) for value in values)))


def _converted(value: Expr, to: Format) -> Expr:
    """As `astype`; but a float saturates, as `dtype=` has it, and a half is left unrounded."""
    if to.name == "bool":
        return value.ne(0)
    if value.type.is_float and not to.is_float:
        return round_float(value, to.storage, "trunc")
    if value.type.is_float:
        return value if to.is_half else value.cast(to.storage)
    # Every vector unit converts int32; few convert anything narrower.
    return (value.cast(I32) if to.is_float and value.type.bits < 32 else value).cast(to.value_type)
