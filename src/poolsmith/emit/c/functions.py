"""A kernel as the body of a plain function, whose parameters the caller declares."""

import re
from typing import NamedTuple

from poolsmith.emit.c.dialects import Dialect
from poolsmith.emit.c.expressions import evaluate
from poolsmith.emit.c.statements import write_block
from poolsmith.emit.c.text import Body, Value
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import INDEX


class FunctionBody(NamedTuple):
    text: str
    #: The name of a flag that is true if the kernel's data was bad, if that can be.
    failure: str | None
    #: The definitions of the small functions that it calls, by name.
    functions: dict[str, str]
    local_bytes: int
    multiplies_floats: bool


def print_function_body(kernel: Kernel, dialect: Dialect, count: str) -> FunctionBody:
    """It does all of its items, and `count` names how many there are."""
    body = Body(dialect, 1)
    body.known[kernel.begin], body.known[kernel.end] = (
        Value(INDEX, (t,), True) for t in ("0", count)
    )
    write_block(body, kernel.body)
    failure = None if kernel.status.values else evaluate(body, kernel.status.args[0]).texts[0]
    used = set(re.findall(r"\w+", text := body.text(failure)))
    unused = (
        f"    {body.form('unused', name=b.name)}\n" for b in kernel.buffers if b.name not in used
    )
    functions = {name: definition for name, definition in body.functions.items() if name in used}
    multiplies = bool(re.search(r"(float|double) product", text))
    return FunctionBody("".join(unused) + text, failure, functions, body.local_bytes, multiplies)
