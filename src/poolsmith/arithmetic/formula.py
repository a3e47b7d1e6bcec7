"""Elementwise arithmetic as plain data, and the IR for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from poolsmith.arithmetic import ufuncs
from poolsmith.arithmetic.convert import from_bits
from poolsmith.arithmetic.formats import Format
from poolsmith.ir.expr import Expr
from poolsmith.ir.types import BOOL, U8
from poolsmith.target import Target


class Term(NamedTuple):
    """ "input", "literal", or an operation of `ufuncs` on earlier terms."""

    op: str
    format: Format
    args: tuple[int, ...] = ()
    #: An input's number, or a literal's bits.
    value: int = 0


@dataclass(frozen=True)
class Formula:
    terms: tuple[Term, ...]
    results: tuple[int, ...]

    @staticmethod
    def passing(number: int, format: Format) -> "Formula":
        return Formula((Term("input", format, value=number),), (0,))

    @property
    def inputs(self) -> list[int]:
        return [term.value for term in self.terms if term.op == "input"]

    @property
    def formats(self) -> list[Format]:
        return [self.terms[result].format for result in self.results]

    def __call__(self, inputs: Mapping[int, Expr], target: Target) -> tuple[Expr, ...]:
        """From stored elements to stored elements. What depends on scalars alone stays scalar."""
        values: list[Expr] = []
        for op, format, args, value in self.terms:
            if args:
                operands = [(values[arg], self.terms[arg].format) for arg in args]
                values.append(ufuncs.apply(op, operands, format, target))
                continue
            stored = inputs[value] if op == "input" else from_bits(value, format)
            is_byte = format.name == "bool" and stored.type.element != BOOL
            values.append(stored.ne(0) if is_byte else stored)
        results = (values[result] for result in self.results)
        return tuple(r.cast(U8) if r.type.element == BOOL else r for r in results)


class Terms:
    """A formula as it is being written. Equal terms are kept once."""

    def __init__(self) -> None:
        self._numbers: dict[Term, int] = {}
        self._formats: list[Format] = []

    def add(self, term: Term) -> int:
        if term not in self._numbers:
            self._numbers[term] = len(self._formats)
            self._formats.append(term.format)
        return self._numbers[term]

    def cast(self, number: int, format: Format) -> int:
        return (
            number if self._formats[number] == format else self.add(Term("cast", format, (number,)))
        )

    def apply(self, op: str, args: Sequence[int], formats: Sequence[Format]) -> int:
        """`formats` has one for each operand, to which that is cast, and then the result's."""
        if op == "cast":
            return self.cast(args[0], formats[-1])
        return self.add(Term(op, formats[-1], tuple(map(self.cast, args, formats))))

    def formula(self, results: Sequence[int]) -> Formula:
        return Formula(tuple(self._numbers), tuple(results))
