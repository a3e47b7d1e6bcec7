"""LLVM's spelling of types and constants, and a function body as it is being written."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from poolsmith.ir.expr import ANY_LANE
from poolsmith.ir.types import Type
from poolsmith.target import Target

_FLOATS = {16: "half", 32: "float", 64: "double"}


def type_name(type: Type) -> str:
    element = _FLOATS[type.bits] if type.is_float else f"i{type.bits}"
    return element if type.lanes == 1 else f"<{type.lanes} x {element}>"


def suffix(type: Type) -> str:
    """How the name of an overloaded intrinsic spells a type."""
    element = f"{'f' if type.is_float else 'i'}{type.bits}"
    return element if type.lanes == 1 else f"v{type.lanes}{element}"


class Value(NamedTuple):
    type: Type
    name: str

    def __str__(self) -> str:
        return f"{type_name(self.type)} {self.name}"


def constant(type: Type, values: Sequence[float]) -> Value:
    def literal(value: float) -> str:
        if not type.is_float:
            return str(int(value))
        if type.bits == 32:
            (value,) = struct.unpack("f", struct.pack("f", value))
        return "0x" + struct.pack(">d", value).hex()

    if type.lanes == 1:
        return Value(type, literal(values[0]))
    element = type_name(type.element)
    lanes = [f"{element} {literal(value)}" for value in values] * (type.lanes // len(values))
    return Value(type, f"<{', '.join(lanes)}>")


@dataclass
class Symbols:
    """What the functions of a module refer to."""

    #: Declarations by the function's name.
    functions: dict[str, str] = field(default_factory=dict)
    #: Names by the global's definition.
    globals: dict[str, str] = field(default_factory=dict)


class Body:
    """The instructions of one function. Equal pure instructions in scope are written once."""

    def __init__(self, target: Target, symbols: Symbols) -> None:
        self.target = target
        self.symbols = symbols
        self.lines = ["entry:"]
        self.label = "entry"
        #: What is already computed wherever the current block runs.
        self.known: dict[object, Value] = {}
        self._numbers = itertools.count()

    def fresh(self, hint: str) -> str:
        return f"{hint}.{next(self._numbers)}"

    def line(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer, self.known = self.known, dict(self.known)
        yield
        self.known = outer

    def effect(self, type: Type, instruction: str) -> Value:
        value = Value(type, f"%{self.fresh('v')}")
        self.line(f"{value.name} = {instruction}")
        return value

    def pure(self, type: Type, instruction: str) -> Value:
        if instruction not in self.known:
            self.known[instruction] = self.effect(type, instruction)
        return self.known[instruction]

    def call(self, returns: str, name: str, *args: Value | str) -> str:
        """The text of a call to a function that this declares. Strings read "type value"."""
        types = (type_name(a.type) if isinstance(a, Value) else a.split()[0] for a in args)
        self.symbols.functions.setdefault(name, f"declare {returns} @{name}({', '.join(types)})")
        return f"call {returns} @{name}({', '.join(map(str, args))})"

    def intrinsic(self, name: str, *args: Value) -> Value:
        type = args[0].type
        return self.pure(type, self.call(type_name(type), f"llvm.{name}.{suffix(type)}", *args))

    def shuffle(self, sources: Sequence[Value], picks: Sequence[int]) -> Value:
        type = sources[0].type
        result = type.times(len(picks))
        if len(picks) == 1:
            source, lane = divmod(picks[0], type.lanes)
            if type.lanes == 1:
                return sources[source]
            return self.pure(result, f"extractelement {sources[source]}, i32 {lane}")
        if type.lanes == 1:
            pair = Value(type.times(2), "poison")
            for lane, scalar in enumerate(sources):
                pair = self.pure(pair.type, f"insertelement {pair}, {scalar}, i32 {lane}")
            sources = [pair]
        second = sources[1] if len(sources) > 1 else Value(sources[0].type, "undef")
        lanes = ", ".join("i32 undef" if pick == ANY_LANE else f"i32 {pick}" for pick in picks)
        return self.pure(
            result, f"shufflevector {sources[0]}, {second}, <{len(picks)} x i32> <{lanes}>"
        )
