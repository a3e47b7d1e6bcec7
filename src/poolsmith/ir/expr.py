"""Pure expressions, built with Python's operators.

An expression has no place in the program: a printer evaluates it where a statement first needs it,
and shares equal ones. Python numbers take the type of the other operand, and scalars spread over
the lanes of a vector. Integer constants fold as they are built, so that a schedule can write one
formula for positions known now and positions known at run time.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from poolsmith.ir.types import BOOL, INDEX, Type

Operand: TypeAlias = "Expr | int | float"
#: Which lanes a load or store touches; None means all of them.
Mask: TypeAlias = tuple[bool, ...] | None
#: In a shuffle, a lane whose value does not matter.
ANY_LANE = -1


@dataclass(frozen=True, eq=False)
class Buffer:
    """Elements in memory. One that is not writable must not change while it is in use."""

    name: str
    element: Type
    writable: bool = False


def _forward(op: str) -> Callable[[Expr, Operand], Expr]:
    return lambda self, other: binary(op, self, other)


def _reflected(op: str) -> Callable[[Expr, Operand], Expr]:
    return lambda self, other: binary(op, other, self)


class Expr:
    """`op` applied to `args`; `attr` holds what is known at compile time.

    Integer arithmetic wraps. `//` is for operands that are not negative. `>>` keeps the sign of a
    signed type. Float comparisons are false on NaN, except `ne`.
    """

    __slots__ = ("args", "attr", "op", "type")

    def __init__(self, op: str, type: Type, args: tuple[Expr, ...] = (), attr: Any = None) -> None:
        self.op, self.type, self.args, self.attr = op, type, args, attr

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __truediv__ = __floordiv__ = _forward("div")
    __and__, __or__, __xor__ = _forward("and"), _forward("or"), _forward("xor")
    __rand__ = _reflected("and")
    __lshift__, __rshift__ = _forward("shl"), _forward("shr")
    __lt__, __gt__ = _forward("lt"), _reflected("lt")
    __le__, __ge__ = _forward("le"), _reflected("le")
    eq, ne = _forward("eq"), _forward("ne")

    def __invert__(self) -> Expr:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value until it runs; use select(test, a, b)")

    @property
    def values(self) -> tuple[Any, ...]:
        """A constant's lanes, as one value if they are all alike; empty for anything else."""
        return self.attr if self.op == "const" else ()

    def cast(self, to: Type) -> Expr:
        """The same number in another type. Integers wrap; a float must fit, and is truncated."""
        to = to.times(self.type.lanes)
        if to == self.type:
            return self
        if self.values and not self.type.is_float:
            return const(self.values, to)
        if (
            self.op == "cast"
            and to.kind in ("int", "uint")
            and self.type.includes(self.args[0].type)
        ):
            return self.args[0].cast(to)
        if self.op == "add" and to.kind != "float" and all(_is_cast_from(a, to) for a in self.args):
            return self.args[0].args[0] + self.args[1].args[0]
        if self.op == "splat":
            return self.args[0].cast(to).spread(to.lanes)
        return Expr("cast", to, (self,))

    def bitcast(self, to: Type) -> Expr:
        """The same bits as another type of the same width."""
        to = to.times(self.type.lanes)
        return self if to == self.type else Expr("bitcast", to, (self,))

    def byteswap(self) -> Expr:
        return Expr("byteswap", self.type, (self,))

    def spread(self, lanes: int) -> Expr:
        """A scalar in every lane; a vector of that many lanes as it is."""
        if self.type.lanes == lanes:
            return self
        if self.type.lanes != 1:
            raise TypeError(f"{self.type} does not have {lanes} lanes")
        if self.values:
            return const(self.values, self.type.times(lanes))
        return Expr("splat", self.type.times(lanes), (self,))


def _is_cast_from(value: Expr, type: Type) -> bool:
    """From one of the same width, in which sums have the same bits."""
    is_alike = not value.type.is_float and value.type.bits == type.bits
    return is_alike and value.op == "cast" and value.args[0].type == type


def unknown_parts(
    root: Expr, known: Container[object], leaves: Container[str] = ()
) -> Iterator[Expr]:
    """Operands before their users, without recursion. The caller must make each one `known`.

    Operations among `leaves` are not looked into.
    """
    pending = [root]
    while pending:
        expr = pending[-1]
        if expr not in known:
            missing = [] if expr.op in leaves else [arg for arg in expr.args if arg not in known]
            if missing:
                pending += reversed(missing)
                continue
            yield expr
        pending.pop()


def const(value: float | Sequence[float], type: Type = INDEX) -> Expr:
    """One number in every lane of `type`, or a number per lane."""
    given = value if isinstance(value, Sequence) else (value,)
    if len(given) > 1:
        type = type.times(len(given))
    if len(set(given)) == 1:
        given = given[:1]
    lanes = tuple(float(v) if type.is_float else type.wrap(int(v)) for v in given)
    return Expr("const", type, attr=lanes)


def as_expr(value: Operand, type: Type = INDEX) -> Expr:
    return value if isinstance(value, Expr) else const(value, type)


def _unify(a: Operand, b: Operand, lanes: int = 1) -> tuple[Expr, Expr]:
    element = next((v.type.element for v in (a, b) if isinstance(v, Expr)), INDEX)
    a, b = as_expr(a, element), as_expr(b, element)
    if a.type.element != b.type.element:
        raise TypeError(f"operands differ in type: {a.type} and {b.type}")
    lanes = max(lanes, a.type.lanes, b.type.lanes)
    return a.spread(lanes), b.spread(lanes)


_COMPARISONS = ("lt", "le", "eq", "ne")
_FOLDS: dict[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", *_COMPARISONS)},
    "div": operator.floordiv,
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": min,
    "max": max,
}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "or": 0, "xor": 0, "shl": 0, "shr": 0}


def binary(op: str, left: Operand, right: Operand) -> Expr:
    a, b = _unify(left, right)
    type = BOOL.times(a.type.lanes) if op in _COMPARISONS else a.type
    if a.type.is_float:
        return Expr(op, type, (a, b))
    if a.values and b.values and op in _FOLDS:
        count = max(len(a.values), len(b.values))
        xs, ys = (v.values * (count // len(v.values)) for v in (a, b))
        return const(list(map(_FOLDS[op], xs, ys)), type)
    if op in ("lt", "le") and a.type.kind != "bool":
        # The type's range decides these, and a C compiler would warn of that.
        low, high = (a, b) if op == "le" else (b, a)
        if low.values == (a.type.lowest,) or high.values == (a.type.highest,):
            return const(op == "le", type)
    if a.values and op in ("add", "mul", "and", "or"):
        a, b = b, a
    if b.values == (_NEUTRAL.get(op),):
        return a
    if b.values == (0,) and op in ("mul", "and"):
        return b
    if op == "and" and b.values == (type.wrap(-1),):
        return a
    if op == "div" and type.kind == "uint" and len(b.values) == 1 and b.values[0].bit_count() == 1:
        return a >> int(b.values[0]).bit_length() - 1
    if op == "sub" and b.values:
        return a + (0 - b)
    if op == "add" and b.values and a.op == "add" and a.args[1].values:
        return a.args[0] + (a.args[1] + b)
    return Expr(op, type, (a, b))


def split_constant(index: Expr) -> tuple[Expr | None, int]:
    """The part of an integer that varies, if any does, and the constant that is added to it."""
    if index.values:
        return None, index.values[0]
    has_term = index.op == "add" and index.args[1].values
    return (index.args[0], index.args[1].values[0]) if has_term else (index, 0)


#: Formulas that are written once serve compile time, tables and run time.
Number = TypeVar("Number", int, NDArray[np.int64], Expr)


def minimum(a: Number, b: Number | float) -> Number:
    """The lesser, or a NaN operand."""
    return cast(Number, _extreme("min", a, b))


def maximum(a: Number, b: Number | float) -> Number:
    """The greater, or a NaN operand."""
    return cast(Number, _extreme("max", a, b))


def _extreme(op: str, a: Any, b: Any) -> Any:
    if isinstance(a, Expr):
        return binary(op, a, b)
    return _FOLDS[op](a, b) if isinstance(a, int) else getattr(np, f"{op}imum")(a, b)


def select(test: Expr, then: Operand, otherwise: Operand) -> Expr:
    a, b = _unify(then, otherwise, test.type.lanes)
    if len(test.values) == 1:
        return a if test.values[0] else b
    return Expr("select", a.type, (test, a, b))


def ordered(a: Expr, b: Expr) -> Expr:
    """Whether neither is NaN."""
    return Expr("ordered", BOOL.times(a.type.lanes), (a, b))


def square_root(value: Expr) -> Expr:
    return Expr("sqrt", value.type, (value,))


def multiply_add(a: Expr, b: Operand, c: Operand) -> Expr:
    """a * b + c for floats, rounded once where the machine can do that, or else twice."""
    a, b = _unify(a, b)
    a, c = _unify(a, c)
    return Expr("mul_add", a.type, (a, b.spread(a.type.lanes), c))


def all_lanes(test: Expr) -> Expr:
    return test if test.type.lanes == 1 else Expr("all", BOOL, (test,))


def count_lanes(test: Expr) -> Expr:
    return Expr("count", INDEX, (test,))


def compress(value: Expr, kept: Expr) -> Expr:
    """The kept lanes, moved to the front. It is for whole vectors, on targets that have masks."""
    return Expr("compress", value.type, (value, kept))


def multiply_high(a: Expr, b: Expr) -> Expr:
    """The upper half of the double-width product of unsigned integers."""
    return binary("mul_high", a, b)


def sum_of_halves(value: Expr) -> Expr:
    """The halves of an integer, each with its signedness, added. It is for LLVM alone."""
    return Expr("sum_of_halves", value.type, (value,))


def small_quotient(a: Expr, b: Expr, bound: int) -> Expr:
    """a // b, where a lies in [0, bound] and that is below 2**53, so that floats may find it."""
    a, b = _unify(a, b)
    return Expr("small_quotient", a.type, (a, b), bound)


def shuffle(sources: Sequence[Expr], picks: Sequence[int]) -> Expr:
    """Lanes picked from one vector, or from two of one type laid end to end."""
    first = sources[0]
    if len(picks) == first.type.lanes and all(p in (i, ANY_LANE) for i, p in enumerate(picks)):
        return first
    return Expr("shuffle", first.type.times(len(picks)), tuple(sources), tuple(picks))


def phase(buffer: Buffer) -> Expr:
    """The buffer's address counted in elements, of which only the low bits mean anything."""
    return Expr("phase", INDEX, attr=buffer)


def load(buffer: Buffer, index: Operand, lanes: int = 1, mask: Mask = None) -> Expr:
    """Neighbouring elements. Lanes outside `mask` touch no memory and hold zero."""
    if buffer.writable:
        raise TypeError(f"{buffer.name} may change: load through a read-only view of it")
    return Expr("load", buffer.element.times(lanes), (as_expr(index),), (buffer, mask))
