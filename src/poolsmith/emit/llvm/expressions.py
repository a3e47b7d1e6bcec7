"""Expressions to instructions."""

from poolsmith.emit.llvm import avx512, memory
from poolsmith.emit.llvm.text import Body, Value, constant, suffix, type_name
from poolsmith.ir import floats
from poolsmith.ir.expr import Buffer, Expr, sum_of_halves, unknown_parts
from poolsmith.ir.types import BOOL, INDEX, U8, U16, Type

#: The instruction for signed, unsigned and float operands.
_INSTRUCTIONS: dict[str, tuple[str | None, ...]] = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "div": ("udiv", "udiv", "fdiv"),
    "and": ("and", "and"),
    "or": ("or", "or"),
    "xor": ("xor", "xor"),
    "shl": ("shl", "shl"),
    "shr": ("ashr", "lshr"),
    "lt": ("icmp slt", "icmp ult", "fcmp olt"),
    "le": ("icmp sle", "icmp ule", "fcmp ole"),
    "eq": ("icmp eq", "icmp eq", "fcmp oeq"),
    "ne": ("icmp ne", "icmp ne", "fcmp une"),
    "ordered": (None, None, "fcmp ord"),
}
_PMULHUW = {
    8: "llvm.x86.sse2.pmulhu.w",
    16: "llvm.x86.avx2.pmulhu.w",
    32: "llvm.x86.avx512.pmulhu.w.512",
}
_PMADDUBSW = {
    8: "llvm.x86.ssse3.pmadd.ub.sw.128",
    16: "llvm.x86.avx2.pmadd.ub.sw",
    32: "llvm.x86.avx512.pmaddubs.w.512",
}
_COLUMN = {"int": 0, "uint": 1, "bool": 1, "float": 2}


def evaluate(body: Body, expr: Expr) -> Value:
    for part in unknown_parts(expr, body.known, leaves=("load",)):
        # LLVM has no signedness, so one instruction may serve expressions of two types.
        body.known[part] = Value(part.type, _compute(body, part).name)
    return body.known[expr]


def address(body: Body, buffer: Buffer, index: Expr) -> str:
    """Constant terms come last, where they become displacements from a shared base."""
    if index.values:
        return memory.advance(body, body.known[buffer].name, buffer.element, index.values[0])
    if index.op == "add" and index.args[1].values:
        base = address(body, buffer, index.args[0])
        return memory.advance(body, base, buffer.element, index.args[1].values[0])
    offset = evaluate(body, index).name
    base = memory.advance(body, body.known[buffer].name, buffer.element, offset)
    # Hides the base from loop strength reduction, which is very slow on a tile's many accesses.
    return body.pure(INDEX, f"freeze ptr {base}").name


def _compute(body: Body, expr: Expr) -> Value:
    type = expr.type
    if expr.op == "const":
        if type.kind == "bool" and len(expr.values) > 1:
            return avx512.mask(body, expr.values)
        return constant(type, expr.values)
    if expr.op == "load":
        buffer, mask = expr.attr
        return memory.load(body, address(body, buffer, expr.args[0]), type, mask)
    if expr.op == "phase":
        start = body.pure(type, f"ptrtoint ptr {body.known[expr.attr].name} to i64")
        return body.pure(type, f"udiv {start}, {expr.attr.element.itemsize}")
    args = [body.known[arg] for arg in expr.args]
    match expr.op:
        case "cast":
            return _cast(body, args[0], type)
        case "bitcast":
            return body.pure(type, f"bitcast {args[0]} to {type_name(type)}")
        case "byteswap":
            return body.intrinsic("bswap", args[0])
        case "sqrt":
            return body.intrinsic("sqrt", args[0])
        case "roundeven" | "floor" | "trunc" if body.target.rounds:
            return body.intrinsic(expr.op, args[0])
        case "roundeven" | "floor" | "trunc":
            return evaluate(body, floats.spelled_out(expr.op, expr.args[0]))
        case "small_quotient":
            return evaluate(body, floats.quotient(expr.args[0], expr.args[1], expr.attr))
        case "compress":
            name, rest = (
                f"llvm.x86.avx512.mask.compress.{suffix(type)}",
                Value(type, "zeroinitializer"),
            )
            return body.pure(type, body.call(type_name(type), name, args[0], rest, args[1]))
        case "count":
            return _cast(body, body.intrinsic("ctpop", _as_bits(body, args[0])), type)
        case "mul_add":
            return body.intrinsic("fmuladd", *args)
        case "splat":
            return body.shuffle(args, [0] * type.lanes)
        case "shuffle":
            if avx512.permutes(body, args[0].type, expr.attr):
                return avx512.permute(body, args, expr.attr)
            return body.shuffle(args, expr.attr)
        case "select":
            return _select(body, *args)
        case "all":
            return body.pure(type, f"icmp eq {_as_bits(body, args[0])}, -1")
        case "mul_high":
            return _multiply_high(body, *args)
        case "sum_of_halves":
            return _sum_of_halves(body, expr.args[0])
        case "min" | "max":
            return _extreme(body, expr.op, *args)
    instruction = _INSTRUCTIONS[expr.op][_COLUMN[args[0].type.kind]]
    return body.pure(type, f"{instruction} {args[0]}, {args[1].name}")


def _as_bits(body: Body, flags: Value) -> Value:
    bits = Type("uint", flags.type.lanes)
    return body.pure(bits, f"bitcast {flags} to {type_name(bits)}")


def _select(body: Body, test: Value, then: Value, otherwise: Value) -> Value:
    return body.pure(then.type, f"select {test}, {then}, {otherwise}")


def _multiply_high(body: Body, a: Value, b: Value) -> Value:
    type = a.type
    fits = 2 * type.lanes <= body.target.vector_bytes
    if body.target.is_x86 and type.bits == 16 and type.lanes in _PMULHUW and fits:
        # LLVM finds this instruction for some constants only.
        return body.pure(type, body.call(type_name(type), _PMULHUW[type.lanes], a, b))
    wide = Type("uint", 2 * type.bits, type.lanes)
    product = body.pure(wide, f"mul {_cast(body, a, wide)}, {_cast(body, b, wide).name}")
    high = body.pure(wide, f"lshr {product}, {constant(wide, [type.bits]).name}")
    return _cast(body, high, type)


def _sum_of_halves(body: Body, pairs: Expr) -> Value:
    type, half, width = pairs.type, pairs.type.bits // 2, body.target.vector_bytes
    # Plain x86-64 lacks the instruction.
    has_one = body.target.is_x86 and width >= max(32, 2 * type.lanes) and type.lanes in _PMADDUBSW
    if half != 8 or not has_one:
        return evaluate(body, (pairs >> half) + (pairs << half >> half))
    if type.kind == "int":
        # As the signed operand, a masked load would be folded in, and fault on lanes left out.
        return evaluate(body, sum_of_halves(pairs.bitcast(U16) ^ 0x8080).bitcast(type) - 256)
    narrow = U8.times(2 * type.lanes)
    data = body.pure(narrow, f"bitcast {body.known[pairs]} to {type_name(narrow)}")
    return body.pure(
        type, body.call(type_name(type), _PMADDUBSW[type.lanes], data, constant(narrow, [1]))
    )


def _extreme(body: Body, op: str, a: Value, b: Value) -> Value:
    if not a.type.is_float:
        return body.intrinsic(("s" if a.type.kind == "int" else "u") + op, a, b)
    if body.target.max_keeps_nan:
        return body.intrinsic(f"{op}imum", a, b)
    # x86's instruction returns its second operand when either is NaN, which leaves one case over.
    flags = BOOL.times(a.type.lanes)
    wins = body.pure(flags, f"fcmp olt {b}, {a.name}" if op == "max" else f"fcmp olt {a}, {b.name}")
    ordered = body.pure(flags, f"fcmp ord {a}, {a.name}")
    return _select(body, ordered, _select(body, wins, a, b), a)


def _cast(body: Body, value: Value, to: Type) -> Value:
    source = value.type
    if source.is_float and to.is_float:
        instruction = "fpext" if to.bits > source.bits else "fptrunc"
    elif source.is_float:
        instruction = "fptosi" if to.kind == "int" else "fptoui"
    elif to.is_float:
        instruction = "sitofp" if source.kind == "int" else "uitofp"
    elif to.bits == source.bits:
        return Value(to, value.name)
    elif to.bits < source.bits:
        instruction = "trunc"
    else:
        instruction = "sext" if source.kind == "int" else "zext"
    return body.pure(to, f"{instruction} {value} to {type_name(to)}")
