"""Types and values as text, and a function body as it is being written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from poolsmith.emit.c.dialects import Dialect
from poolsmith.ir.types import Type

_INDENT = "    "
PRODUCT, SUM = 1, 2


class Value(NamedTuple):
    #: A vector of flags has the signed type of its mask, in which true is all ones.
    type: Type
    #: One for a whole vector, or else one for each lane.
    texts: tuple[str, ...]
    #: It comes from loop counters and constants alone, and has the dialect's type for subscripts.
    is_index: bool = False
    #: How loosely its text binds: a subscript may be a PRODUCT or a SUM that has no name.
    level: int = 0

    def operand(self, level: int = 0) -> "Value":
        """In parentheses, if it binds more loosely than that."""
        if self.level <= level:
            return self
        return self._replace(texts=(f"({self.texts[0]})",), level=0)

    @property
    def is_vector(self) -> bool:
        return len(self.texts) < self.type.lanes

    def lanes(self, picks: Sequence[int]) -> list[str]:
        if self.is_vector:
            return [f"{self.texts[0]}.s{pick:x}" for pick in picks]
        return [self.texts[pick] for pick in picks]


class Body:
    def __init__(
        self, dialect: Dialect, depth: int, alignments: Mapping[str, int] | None = None
    ) -> None:
        """`alignments` has the bytes to which some buffers are aligned, by name."""
        self.dialect, self._depth, self._names = dialect, depth, 0
        self.alignments = alignments or {}
        #: Each with the name that it declares, if that is all it does.
        self._lines: list[tuple[str, str | None]] = []
        #: The definitions of the small functions that it calls, by name.
        self.functions: dict[str, str] = {}
        self.local_bytes = 0
        #: What is in scope: expressions and variables.
        self.known: dict[object, Value] = {}
        self._defined: dict[tuple[str, str], str] = {}
        #: Every type that has been spelled.
        self.types: set[Type] = set()

    def line(self, text: str, declares: str | None = None) -> None:
        self._lines.append((_INDENT * self._depth + text, declares))

    def text(self, result: str | None = None) -> str:
        """Without the declarations that nothing uses."""
        used, kept = {result}, []
        for line, declared in reversed(self._lines):
            if declared is None or declared in used:
                used.update(re.findall(r"\w+", line))
                kept.append(line)
        return "\n".join(reversed(kept))

    def declare(self, name: str, type: str, value: str) -> str:
        self.line(self.form("constant", type=type, name=name, value=value), name)
        return name

    def form(self, form: str, /, **fields: object) -> str:
        return self.dialect.forms[form].format(**fields)

    def piece(self, type: Type) -> Type:
        """The type of each of a value's texts."""
        return type if self.dialect.vectors else type.element

    def type_name(self, type: Type, is_index: bool = False) -> str:
        self.types.add(type.element)
        names = self.dialect.types
        name = (
            names["index"] if is_index else names.get(f"{type.kind}{type.bits}") or names[type.kind]
        )
        return name.format(bits=type.bits) + str(type.lanes) * (type.lanes > 1)

    def fresh(self, hint: str) -> str:
        self._names += 1
        return f"{hint}{self._names}"

    def define(self, hint: str, type: str, text: str) -> str:
        """The name of a constant. An equal one that is in scope serves again."""
        if (type, text) not in self._defined:
            self._defined[type, text] = self.declare(self.fresh(hint), type, text)
        return self._defined[type, text]

    @contextmanager
    def braces(self, heading: str) -> Iterator[None]:
        if heading == "else":
            self._lines.pop()
        self.line(f"{'} ' * (heading == 'else')}{heading} {{")
        outer, self.known, self._defined = (
            (self.known, self._defined),
            dict(self.known),
            dict(self._defined),
        )
        self._depth += 1
        yield
        self.known, self._defined = outer
        self._depth -= 1
        self.line("}")
