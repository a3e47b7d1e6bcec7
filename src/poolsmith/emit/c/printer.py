"""Scalar integer IR to statements. Each operation gets a constant of its type, so that it wraps."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from poolsmith.emit.c.dialects import Dialect
from poolsmith.ir import stmt
from poolsmith.ir.expr import Buffer, Expr, unknown_parts
from poolsmith.ir.types import BOOL, INDEX, Type

#: The name of the result, and the text.
_OPERATIONS = {
    "add": ("sum", "{} + {}"),
    "sub": ("difference", "{} - {}"),
    "mul": ("product", "{} * {}"),
    "div": ("quotient", "{} / {}"),
    "and": ("both", "{} & {}"),
    "or": ("either", "{} | {}"),
    "xor": ("flipped", "{} ^ {}"),
    "shl": ("shifted", "{} << {}"),
    "shr": ("shifted", "{} >> {}"),
    "lt": ("less", "{} < {}"),
    "le": ("at_most", "{} <= {}"),
    "eq": ("equal", "{} == {}"),
    "ne": ("differs", "{} != {}"),
    "min": ("least", "{0} < {1} ? {0} : {1}"),
    "max": ("most", "{0} > {1} ? {0} : {1}"),
    "select": ("chosen", "{} ? {} : {}"),
}
_INDENT = "    "


def print_block(block: stmt.Block, dialect: Dialect, depth: int) -> str:
    printer = _Printer(dialect, depth)
    printer.block(block)
    return "\n".join(printer.lines)


class _Printer:
    def __init__(self, dialect: Dialect, depth: int) -> None:
        self._dialect, self._depth, self._constants = dialect, depth, 0
        self.lines: list[str] = []
        #: In scope: the text of each expression and variable, and the name of each definition.
        self._known: dict[object, str] = {}

    def block(self, block: stmt.Block) -> None:
        for statement in block:
            match statement:
                case stmt.Let(value):
                    self._value(value)
                case stmt.Assign(variable, value):
                    declared = "" if variable in self._known else f"{self._type(variable.type)} "
                    self._line(f"{declared}{variable.name} = {self._value(value)};")
                    self._known[variable] = variable.name
                case stmt.Read(result, variable):
                    self._bind(result, variable.name)
                case stmt.Load(result, buffer, index):
                    self._bind(result, self._element(buffer, self._value(index)))
                case stmt.Store(buffer, index, value):
                    self._line(
                        f"{self._element(buffer, self._value(index))} = {self._value(value)};"
                    )
                case stmt.Local():
                    self._local(statement)
                case stmt.For():
                    self._loop(statement)
                case stmt.If(test, then, []) if test.values:
                    self.block(then * test.values[0])
                case stmt.If(test, then, []):
                    with self._braces(f"if ({_bare(self._value(test))})"):
                        self.block(then)
                case stmt.Call(None, str(callee), args):
                    self._line(self._dialect.calls[callee].format(*map(self._value, args)))
                case _:
                    raise TypeError(f"no dialect of C has a form for {statement}")

    def _line(self, text: str) -> None:
        self.lines.append(_INDENT * self._depth + text)

    @contextmanager
    def _braces(self, heading: str) -> Iterator[None]:
        self._line(f"{heading} {{")
        outer, self._known, self._depth = self._known, dict(self._known), self._depth + 1
        yield
        self._known, self._depth = outer, self._depth - 1
        self._line("}")

    def _loop(self, loop: stmt.For) -> None:
        name, start, stop = loop.index.attr, self._value(loop.start), self._value(loop.stop)
        with self._braces(f"for ({self._type(INDEX)} {name} = {start}; {name} < {stop}; {name}++)"):
            if loop.hint:
                hints = self._dialect.hints
                self._line(hints.get(loop.hint, hints["factor"]).format(hint=loop.hint))
            self._known[loop.index] = name
            self.block(loop.body)

    def _local(self, local: stmt.Local) -> None:
        self._line(f"{self._type(local.buffer.element)} {local.buffer.name}[{local.size}];")
        kinds = ["banks"] * (local.banks > 1) + ["distance"] * bool(local.distance)
        for kind in ["registers"] if local.banks == local.size else kinds:
            self._line(
                self._dialect.storage[kind].format(
                    name=local.buffer.name, banks=local.banks, distance=local.distance
                )
            )

    def _type(self, type: Type) -> str:
        return self._dialect.types["index" if type == INDEX else type.kind].format(bits=type.bits)

    def _element(self, buffer: Buffer, index: str) -> str:
        return self._dialect.elements.get(buffer.name, buffer.name + "[{}]").format(_bare(index))

    def _bind(self, symbol: Expr, text: str) -> None:
        self._line(f"const {self._type(symbol.type)} {symbol.attr} = {text};")
        self._known[symbol] = symbol.attr

    def _value(self, root: Expr) -> str:
        for expr in unknown_parts(root, self._known):
            self._known[expr] = self._text(expr, [self._known[arg] for arg in expr.args])
        return self._known[root]

    def _text(self, expr: Expr, args: list[str]) -> str:
        type = self._type(expr.type)
        if expr.op == "const" and expr.type in (BOOL, INDEX):
            return str(bool(expr.values[0])).lower() if expr.type == BOOL else str(expr.values[0])
        if expr.op in ("const", "cast"):
            return self._dialect.cast.format(type=type, value=args[0] if args else expr.values[0])
        if expr.op == "load":
            name, text = "element", self._element(expr.attr[0], args[0])
        elif expr.op == "xor" and expr.type == BOOL and expr.args[1].values == (1,):
            return f"!{args[0]}"
        else:
            name, template = _OPERATIONS[expr.op]
            if expr.op in ("shl", "shr") and expr.args[1].values:
                args[1] = str(expr.args[1].values[0])
            text = template.format(*args)
            if expr.args[-1].type == INDEX:
                return f"({text})"
        if (type, text) not in self._known:
            self._constants += 1
            self._known[type, text] = f"{name}{self._constants}"
            self._line(f"const {type} {self._known[type, text]} = {text};")
        return self._known[type, text]


def _bare(text: str) -> str:
    """Without the parentheses around a whole operation. A cast ends in its operand instead."""
    depths = itertools.accumulate((c == "(") - (c == ")") for c in text[:-1])
    return text[1:-1] if text.startswith("(") and all(depths) else text
