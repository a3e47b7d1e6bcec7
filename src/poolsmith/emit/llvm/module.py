"""Whole modules: a kernel behind the one calling convention, or plain functions."""

from collections.abc import Iterable, Sequence

from poolsmith.emit.llvm import memory
from poolsmith.emit.llvm.expressions import evaluate
from poolsmith.emit.llvm.statements import write_block
from poolsmith.emit.llvm.text import Body, Symbols, Value, type_name
from poolsmith.ir.expr import Expr
from poolsmith.ir.stmt import Block, Function, Kernel
from poolsmith.ir.types import INDEX
from poolsmith.target import Target

KERNEL_NAME = "poolsmith_kernel"


def print_kernel(kernel: Kernel, target: Target) -> str:
    symbols = Symbols()
    definition = kernel_definition(kernel, KERNEL_NAME, target, symbols)
    return module_text(target, {KERNEL_NAME: definition}, symbols)


def kernel_definition(
    kernel: Kernel, name: str, target: Target, symbols: Symbols, linkage: str = ""
) -> str:
    """`int64 kernel(void **buffers, void *scratch, int64 *extents, int64 begin, int64 end)`."""
    body = Body(target, symbols)
    for table, kind, items in (
        ("%buffers", "ptr", kernel.buffers),
        ("%extents", "i64", kernel.extents),
    ):
        for number, item in enumerate(items):
            slot = memory.advance(body, table, INDEX, number)
            body.known[item] = body.effect(INDEX, f"load {kind}, ptr {slot}")
    body.known[kernel.scratch] = Value(INDEX, "%scratch")
    parameters = ["ptr %buffers", "ptr %scratch", "ptr %extents"]
    parameters += _bind(body, (kernel.begin, kernel.end))
    return _define(body, name, parameters, kernel.body, kernel.status, linkage)


def print_functions(functions: Sequence[Function], target: Target) -> str:
    symbols, definitions = Symbols(), {}
    for function in functions:
        body = Body(target, symbols)
        parameters = _bind(body, function.parameters)
        definitions[function.name] = _define(
            body, function.name, parameters, function.body, function.result
        )
    return module_text(target, definitions, symbols)


def _bind(body: Body, symbols: Iterable[Expr]) -> list[str]:
    values = {symbol: Value(symbol.type, f"%{symbol.attr}") for symbol in symbols}
    body.known.update(values.items())
    return [str(value) for value in values.values()]


def _define(
    body: Body, name: str, parameters: list[str], block: Block, result: Expr, linkage: str = ""
) -> str:
    write_block(body, block)
    body.line(f"ret {evaluate(body, result)}")
    header = (
        f"define {linkage}{type_name(result.type)} @{name}({', '.join(parameters)}) nounwind {{"
    )
    return "\n".join([header, *body.lines, "}"])


def module_text(target: Target, definitions: dict[str, str], symbols: Symbols) -> str:
    data = (f"{name} = {definition}" for definition, name in symbols.globals.items())
    functions = (symbols.functions | definitions).values()
    return "\n".join([f'target triple = "{target.triple}"', *data, *functions, ""])
