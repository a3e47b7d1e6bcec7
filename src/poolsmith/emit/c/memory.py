"""Loads and stores, in the widest pieces that a mask and the dialect's alignment allow."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from poolsmith.emit.c.text import Body, Value
from poolsmith.ir.expr import Buffer, Expr, Mask
from poolsmith.ir.types import Type

_MOST_LANES = 16


class Place(NamedTuple):
    buffer: Buffer
    at: Expr
    #: That index as text, less a constant term; and the term.
    base: str
    term: int

    def subscript(self, lane: int) -> str:
        term = self.term + lane
        return (
            f"{self.base} {'-' if term < 0 else '+'} {abs(term)}"
            if self.base and term
            else self.base or str(term)
        )

    def element(self, body: Body, lane: int) -> str:
        name, subscript = self.buffer.name, self.subscript(lane)
        if name in body.dialect.elements:
            return body.dialect.elements[name].format(subscript)
        form = (
            "known_element"
            if not self.base and "known_element" in body.dialect.forms
            else "element"
        )
        operand = subscript if subscript.isidentifier() else f"({subscript})"
        return body.form(form, name=name, subscript=subscript, operand=operand)

    def address(self, lane: int) -> str:
        return f"{self.buffer.name} + ({self.subscript(lane)})"


def _factor(index: Expr) -> int:
    """A number that is known to divide it; zero if it is zero."""
    if index.op == "const":
        return abs(int(index.values[0]))
    if index.op == "mul":
        return math.prod(map(_factor, index.args))
    return math.gcd(*map(_factor, index.args)) if index.op in ("add", "sub") else 1


def _pieces(body: Body, place: Place, lanes: int, mask: Mask) -> Iterator[tuple[range, bool]]:
    """Runs of lanes, each a power of two long, and whether they are accessed."""
    active, most, start = mask or (True,) * lanes, _MOST_LANES if body.dialect.vectors else 1, 0
    if body.dialect.aligned_bytes:
        known = min(body.dialect.aligned_bytes, body.alignments.get(place.buffer.name, 0))
        most = math.gcd(
            max(known // place.buffer.element.itemsize, 1), _factor(place.at - place.term)
        )
    while start < lanes:
        size = math.gcd(most, place.term + start) if body.dialect.aligned_bytes else most
        while size > 1 and active[start : start + size] != (True,) * size:
            size //= 2
        yield range(start, start + size), active[start]
        start += size


def _several(body: Body, element: Type, lanes: int) -> str:
    if body.dialect.vectors:
        return body.type_name(element.times(lanes))
    return body.form("several", type=body.type_name(element), lanes=lanes)


def load(body: Body, place: Place, type: Type, mask: Mask, may_change: bool = False) -> Value:
    def named(type_name: str, text: str) -> str:
        if not may_change:
            return body.define("element", type_name, text)
        return body.declare(body.fresh("element"), type_name, text)

    element, texts = type.element, []
    for piece, active in _pieces(body, place, type.lanes, mask):
        if len(piece) == 1:
            name = body.type_name(element)
            texts.append(named(name, place.element(body, piece.start)) if active else f"({name})0")
            continue
        several = _several(body, element, len(piece))
        whole = named(
            several,
            body.form("load", type=several, lanes=len(piece), address=place.address(piece.start)),
        )
        texts += (
            [whole] if body.dialect.vectors else (f"{whole}.lane[{i}]" for i in range(len(piece)))
        )
    if body.dialect.vectors and len(texts) > 1:
        texts = [named(body.type_name(type), f"({body.type_name(type)})({', '.join(texts)})")]
    return Value(type, tuple(texts))


def store(body: Body, place: Place, value: Value, mask: Mask) -> None:
    for piece, active in _pieces(body, place, value.type.lanes, mask):
        text = ", ".join(value.lanes(piece))
        if value.is_vector and len(piece) > 1:
            text = value.texts[0] + (".s" + "".join(f"{i:x}" for i in piece)) * (
                len(piece) < value.type.lanes
            )
        if len(piece) > 1:
            several = _several(body, value.type.element, len(piece))
            body.line(
                body.form(
                    "store",
                    type=several,
                    lanes=len(piece),
                    value=text,
                    address=place.address(piece.start),
                )
            )
        elif active:
            body.line(f"{place.element(body, piece.start)} = {text};")
