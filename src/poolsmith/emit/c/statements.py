"""Statements to text."""

from poolsmith.emit.c import memory
from poolsmith.emit.c.dialects import Dialect
from poolsmith.emit.c.expressions import evaluate, named, subscript
from poolsmith.emit.c.text import Body, Value
from poolsmith.emit.c.values import as_data
from poolsmith.ir import stmt
from poolsmith.ir.expr import Buffer, Expr
from poolsmith.ir.types import INDEX


def print_block(block: stmt.Block, dialect: Dialect, depth: int) -> str:
    body = Body(dialect, depth)
    write_block(body, block)
    return body.text()


def write_block(body: Body, block: stmt.Block) -> None:
    for statement in block:
        match statement:
            case stmt.Let(value, hint):
                body.known[value] = named(body, evaluate(body, value), hint)
            case stmt.Assign(variable, value):
                _assign(body, variable, as_data(body, evaluate(body, value)))
            case stmt.Read(result, variable):
                body.known[result] = _declared(body, result.attr, body.known[variable], "constant")
            case stmt.Load(result, buffer, index):
                body.known[result] = memory.load(
                    body, _place(body, buffer, index), result.type, None, may_change=True
                )
            case stmt.Store(buffer, index, value, mask):
                stored = as_data(body, evaluate(body, value))
                memory.store(body, _place(body, buffer, index), stored, mask)
            case stmt.Local():
                _local(body, statement)
            case stmt.Slice():
                _slice(body, statement)
            case stmt.For():
                _loop(body, statement)
            case stmt.If(test, then, otherwise) if test.values:
                write_block(body, then if test.values[0] else otherwise)
            case stmt.If(test, then, otherwise):
                with body.braces(body.form("if", test=evaluate(body, test).texts[0])):
                    write_block(body, then)
                if otherwise:
                    with body.braces("else"):
                        write_block(body, otherwise)
            case stmt.Call(None, str(callee), ()):
                body.line(body.dialect.calls[callee])
            case _:
                raise TypeError(f"no dialect of C has a form for {statement}")


def _place(body: Body, buffer: Buffer, index: Expr) -> memory.Place:
    return memory.Place(buffer, index, *subscript(body, index))


def _declared(body: Body, name: str, value: Value, form: str) -> Value:
    names = tuple(f"{name}_{i}" for i in range(len(value.texts))) if value.texts[1:] else (name,)
    for each, text in zip(names, value.texts, strict=True):
        line = body.form(form, type=body.type_name(body.piece(value.type)), name=each, value=text)
        body.line(line, each if form == "constant" else None)
    return Value(value.type, names)


def _assign(body: Body, variable: stmt.Variable, value: Value) -> None:
    if variable not in body.known:
        body.known[variable] = _declared(body, variable.name, value, "variable")
        return
    for name, text in zip(body.known[variable].texts, value.texts, strict=True):
        body.line(f"{name} = {text};")


def _loop(body: Body, loop: stmt.For) -> None:
    name, type = loop.index.attr, body.type_name(INDEX, is_index=True)
    start, stop = (
        end.values[0] if end.values else evaluate(body, end).texts[0]
        for end in (loop.start, loop.stop)
    )
    if loop.start.values and loop.stop.values and "first" in body.dialect.forms:
        if (
            loop.start.values >= loop.stop.values
        ):  # Rust's lints refuse a range that is plainly empty.
            stop = body.define("stop", type, str(stop))
        start = body.form("first", value=start)
    with body.braces(body.form("for", type=type, name=name, start=start, stop=stop)):
        if loop.hint:
            body.line(
                body.form(
                    loop.hint if loop.hint in body.dialect.forms else "factor", hint=loop.hint
                )
            )
        body.known[loop.index] = Value(INDEX, (name,), is_index=True)
        write_block(body, loop.body)


def _slice(body: Body, part: stmt.Slice) -> None:
    buffer, start = part.buffer, evaluate(body, part.start).operand().texts[0]
    fields = {"name": buffer.name, "parent": part.parent.name, "start": start, "size": part.size}
    form = "writable_slice" if buffer.writable else "slice"
    body.line(body.form(form, type=body.type_name(buffer.element), **fields), buffer.name)


def _local(body: Body, local: stmt.Local) -> None:
    kinds = ["banks"] * (local.banks > 1) + ["distance"] * bool(local.distance)
    fields = vars(local) | {"name": local.buffer.name, "type": body.type_name(local.buffer.element)}
    fields["offset"] = body.local_bytes
    body.local_bytes += -(-local.size * local.buffer.element.itemsize // 8) * 8
    for kind in ["local", *(["registers"] if local.banks == local.size else kinds)]:
        if kind in body.dialect.forms:
            body.line(body.form(kind, **fields))
