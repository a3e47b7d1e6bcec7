"""A kernel for a device, on which each work-item does the one item that has its number."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from poolsmith.emit.c.dialects import Dialect
from poolsmith.emit.c.statements import write_block
from poolsmith.emit.c.text import Body, Value
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import F64, I64, INDEX

KERNEL_NAME = "poolsmith_kernel"
#: In place of a buffer's alignment: its one element is passed by value.
BY_VALUE = 0


class DeviceSource(NamedTuple):
    text: str
    uses_float64: bool
    #: Whether each buffer is written.
    writes: tuple[bool, ...]


def print_device_kernel(
    kernel: Kernel,
    dialect: Dialect,
    alignments: Sequence[int],
    narrow: bool,
    kernel_name: str = KERNEL_NAME,
) -> DeviceSource:
    """Each buffer is a pointer or a value. The extents and the number of items follow, in 64 bits.

    If `narrow`, subscripts are worked out in 32.
    """
    known = {buffer.name: each for buffer, each in zip(kernel.buffers, alignments, strict=True)}
    bits = 32 if narrow else 64
    indices = {"index": dialect.types[f"int{bits}"], "unsigned_index": dialect.types[f"uint{bits}"]}
    by_value = {name: name for name, alignment in known.items() if alignment == BY_VALUE}
    body = Body(replace(dialect, types={**dialect.types, **indices}, elements=by_value), 1, known)
    wide, index, parameters = body.type_name(I64), body.type_name(INDEX, is_index=True), []
    for buffer in kernel.buffers:
        name, type = buffer.name, "const " * (not buffer.writable) + body.type_name(buffer.element)
        pointer = body.form("pointer", type=type)
        if name in by_value:
            parameters.append(f"{type} {name}")
        elif dialect.offsets:
            parameters.append(f"{pointer} {name}_base, {wide} {name}_start")
            body.line(f"{pointer} {name} = {name}_base + {name}_start;")
        else:
            parameters.append(f"{pointer} {name}")
    parameters += (f"{wide} given_{symbol.attr}" for symbol in (*kernel.extents, kernel.end))
    for symbol in (*kernel.extents, kernel.end, kernel.begin):
        value = body.form("item", type=index) if symbol is kernel.begin else f"given_{symbol.attr}"
        body.declare(symbol.attr, index, value)
        body.known[symbol] = Value(INDEX, (symbol.attr,), is_index=True)
    write_block(body, kernel.body)
    heading = body.form(
        "kernel", name=kernel_name, parameters="\n    " + ",\n    ".join(parameters)
    )
    prelude = (
        dialect.forms.get("enable_float64", "") * (F64 in body.types) + dialect.forms["prelude"]
    )
    text = "\n".join([prelude, *body.functions.values(), f"{heading} {{", body.text(), "}", ""])
    return DeviceSource(text, F64 in body.types, tuple(each.writable for each in kernel.buffers))
