"""Statements to basic blocks. Variables become SSA values here, so no pass need promote them."""

from collections.abc import Callable, Iterable

from poolsmith.emit.llvm import memory
from poolsmith.emit.llvm.expressions import address, evaluate
from poolsmith.emit.llvm.text import Body, Value, type_name
from poolsmith.ir import stmt
from poolsmith.ir.expr import Expr
from poolsmith.ir.types import BOOL, I8, INDEX, U32

#: A predecessor's label, and the values that variables have when it ends.
Edge = tuple[str, dict[stmt.Variable, Value]]

#: Primitives on a 64-bit word at an address. Atomic ones return the word's previous value.
_WORD_PRIMITIVES = {
    "peek": "load atomic i64, ptr {0} acquire, align 8",
    "poke": "store atomic {1}, ptr {0} release, align 8",
    "fetch_add": "atomicrmw add ptr {0}, {1} seq_cst",
    "fetch_or": "atomicrmw or ptr {0}, {1} seq_cst",
    "exchange": "atomicrmw xchg ptr {0}, {1} seq_cst",
    "compare_exchange": "cmpxchg ptr {0}, {1}, {2} seq_cst seq_cst",
}


def write_block(body: Body, block: stmt.Block) -> None:
    for statement in block:
        match statement:
            case stmt.Let(value):
                evaluate(body, value)
            case stmt.Assign(variable, value):
                body.known[variable] = evaluate(body, value)
            case stmt.Read(result, variable):
                body.known[result] = body.known[variable]
            case stmt.Load(result, buffer, index):
                where = f"ptr {address(body, buffer, index)}, align 1"
                body.known[result] = body.effect(
                    result.type, f"load {type_name(result.type)}, {where}"
                )
            case stmt.Store(buffer, index, value, mask):
                stored = evaluate(body, value)
                memory.store(body, address(body, buffer, index), stored, mask)
            case stmt.Prefetch(buffer, index):
                # For reading, into every level of the data cache.
                where = f"ptr {address(body, buffer, index)}"
                body.line(body.call("void", "llvm.prefetch.p0", where, "i32 0", "i32 3", "i32 1"))
            case stmt.View(buffer, parent, offset):
                # A name of its own keeps loads through this view apart from earlier ones.
                start = f"getelementptr i8, ptr {body.known[parent].name}, i64 {offset}"
                body.known[buffer] = body.effect(INDEX, start)
            case stmt.Slice(buffer, parent, first):
                body.known[buffer] = Value(INDEX, address(body, parent, first))
            case stmt.For():
                _write_for(body, statement)
            case stmt.While():
                _write_while(body, statement)
            case stmt.If():
                _write_if(body, statement)
            case stmt.Call():
                _write_call(body, statement)
            case _:
                raise TypeError(f"{statement} is for hardware alone")


def _carried(body: Body, block: stmt.Block) -> list[stmt.Variable]:
    return [variable for variable in stmt.assigned(block) if variable in body.known]


def _edge(body: Body, variables: Iterable[stmt.Variable]) -> Edge:
    return body.label, {variable: body.known[variable] for variable in variables}


def _phi(variable: stmt.Variable, edges: Iterable[Edge]) -> str:
    sources = ", ".join(f"[{values[variable].name}, %{label}]" for label, values in edges)
    return f"phi {type_name(variable.type)} {sources}"


def _join(body: Body, label: str, edges: list[Edge]) -> None:
    body.start(label)
    for variable in edges[0][1]:
        body.known[variable] = body.effect(variable.type, _phi(variable, edges))


def _write_loop(
    body: Body, enter: Value, carried: list[stmt.Variable], iteration: Callable[[], Value]
) -> None:
    """A loop that tests at the bottom. `iteration` writes the body and returns that test."""
    top, done = body.fresh("loop"), body.fresh("done")
    entry = _edge(body, carried)
    skippable = enter.name != "1"
    body.line(f"br {enter}, label %{top}, label %{done}" if skippable else f"br label %{top}")
    body.start(top)
    phis_at = len(body.lines)
    names = {variable: f"%{body.fresh(variable.name)}" for variable in carried}
    with body.scope():
        body.known.update({v: Value(v.type, name) for v, name in names.items()})
        body.line(f"br {iteration()}, label %{top}, label %{done}")
        back = _edge(body, carried)
    body.lines[phis_at:phis_at] = [f"  {n} = {_phi(v, (entry, back))}" for v, n in names.items()]
    _join(body, done, [entry, back] if skippable else [back])


def _write_for(body: Body, loop: stmt.For) -> None:
    counter = stmt.Variable(loop.index.attr, INDEX)
    body.known[counter], stop = evaluate(body, loop.start), evaluate(body, loop.stop)

    def iteration() -> Value:
        index = body.known[loop.index] = body.known[counter]
        write_block(body, loop.body)
        following = body.known[counter] = body.effect(INDEX, f"add nsw {index}, 1")
        return body.effect(BOOL, f"icmp ne {following}, {stop.name}")

    enter = evaluate(body, loop.start < loop.stop)
    _write_loop(body, enter, [counter, *_carried(body, loop.body)], iteration)


def _write_while(body: Body, loop: stmt.While) -> None:
    def iteration() -> Value:
        write_block(body, loop.body)
        return body.known[loop.running]

    _write_loop(body, body.known[loop.running], _carried(body, loop.body), iteration)


def _write_if(body: Body, branch: stmt.If) -> None:
    then, otherwise, done = body.fresh("then"), body.fresh("else"), body.fresh("join")
    carried = _carried(body, [branch])
    body.line(f"br {evaluate(body, branch.test)}, label %{then}, label %{otherwise}")
    edges = []
    for label, block in ((then, branch.then), (otherwise, branch.otherwise)):
        body.start(label)
        with body.scope():
            write_block(body, block)
            edges.append(_edge(body, carried))
        body.line(f"br label %{done}")
    _join(body, done, edges)


def _float_register(body: Body, on_arm: str, cell: Value, mode: Value | None = None) -> str:
    """Read or write a floating-point register. x86 has one for all, reached by way of memory."""
    if not body.target.is_x86:
        if mode is None:
            return body.call("i64", f"llvm.aarch64.get.{on_arm}")
        return body.call("void", f"llvm.aarch64.set.{on_arm}", mode)
    pointer = f"ptr {body.pure(INDEX, f'inttoptr {cell} to ptr').name}"
    if mode is None:
        body.line(body.call("void", "llvm.x86.sse.stmxcsr", pointer))
        return f"zext {body.effect(U32, f'load i32, {pointer}')} to i64"
    body.line(f"store {mode}, {pointer}")
    return body.call("void", "llvm.x86.sse.ldmxcsr", pointer)


def _write_call(body: Body, call: stmt.Call) -> None:
    """Addresses travel as 64-bit integers, which every supported ABI passes as it does pointers."""
    args = [evaluate(body, arg) for arg in call.args]
    returns = "void" if call.result is None else type_name(call.result.type)
    if isinstance(call.callee, Expr):
        function = body.pure(INDEX, f"inttoptr {evaluate(body, call.callee)} to ptr")
        text = f"call {returns} {function.name}({', '.join(map(str, args))})"
    elif call.callee in _WORD_PRIMITIVES:
        pointer = body.pure(INDEX, f"inttoptr {args[0]} to ptr")
        text = _WORD_PRIMITIVES[call.callee].format(pointer.name, *args[1:])
        if call.callee == "compare_exchange":
            text = f"extractvalue {{i64, i1}} {body.effect(INDEX, text).name}, 0"
    elif call.callee == "stack_words":
        text = f"ptrtoint ptr {body.effect(I8, f'alloca i64, {args[0]}').name} to i64"
    elif call.callee in ("float_mode", "set_float_mode"):
        text = _float_register(body, "fpcr", *args)
    elif call.callee in ("float_flags", "set_float_flags"):
        text = _float_register(body, "fpsr", *args)
    elif call.callee == "pause":
        hint = ("llvm.x86.sse2.pause",) if body.target.is_x86 else ("llvm.aarch64.hint", "i32 1")
        text = body.call("void", *hint)
    else:
        text = body.call(returns, call.callee, *args)
    if call.result is None:
        body.line(text)
    else:
        body.known[call.result] = body.effect(call.result.type, text)
