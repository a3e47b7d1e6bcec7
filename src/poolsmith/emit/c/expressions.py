"""Expressions to text. Each operation gets a constant of its own type, so nothing is promoted."""

from poolsmith.emit.c import memory
from poolsmith.emit.c.text import PRODUCT, SUM, Body, Value
from poolsmith.emit.c.values import as_data, bitcast, cast, constant, converted, each, picked
from poolsmith.ir import floats
from poolsmith.ir.expr import Expr, select, split_constant, unknown_parts
from poolsmith.ir.types import BOOL, F32, INDEX, U32, Type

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
    "sqrt": ("root", "sqrt({})"),
    "floor": ("whole", "floor({})"),
    "trunc": ("whole", "trunc({})"),
    "roundeven": ("whole", "rint({})"),
    "mul_add": ("sum", "fma({}, {}, {})"),
}
_UNSIGNED = "add", "sub", "mul", "shl", "div"
#: The operators of subscripts that need no name, with how loosely they bind.
_INLINE = {"add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT)}
_MOST_INLINE_CHARACTERS = 48


def evaluate(body: Body, expr: Expr) -> Value:
    for part in unknown_parts(expr, body.known, leaves=("load",)):
        body.known[part] = _compute(body, part)
    return body.known[expr]


def named(body: Body, value: Value, hint: str) -> Value:
    return each(body, hint, value.type, "{}", [value], is_index=True) if value.level else value


def subscript(body: Body, index: Expr) -> tuple[str, int]:
    """Its text without any constant term, and that term."""
    base, term = split_constant(index)
    return "" if base is None else evaluate(body, base).texts[0], term


def _compute(body: Body, expr: Expr) -> Value:
    if expr.op == "load":
        buffer, mask = expr.attr
        return memory.load(
            body,
            memory.Place(buffer, expr.args[0], *subscript(body, expr.args[0])),
            expr.type,
            mask,
        )
    args = [body.known[arg] for arg in expr.args]
    match expr.op:
        case "const":
            return constant(body, expr.type, expr.values)
        case "cast":
            return cast(body, expr.args[0].type, args[0], expr.type)
        case "bitcast":
            return bitcast(body, as_data(body, args[0]), expr.type)
        case "splat" | "shuffle":
            return picked(
                body,
                expr.type,
                [as_data(body, a) for a in args],
                expr.attr or [0] * expr.type.lanes,
            )
        case "sqrt" | "floor" | "trunc" | "roundeven" if body.dialect.is_bare:
            return evaluate(body, floats.spelled_out(expr.op, expr.args[0]))
        case "mul_add" if body.dialect.is_bare:
            return evaluate(body, expr.args[0] * expr.args[1] + expr.args[2])
        case "min" | "max" | "mul_high" if (
            expr.op == "mul_high" or "function" not in body.dialect.forms
        ):
            return evaluate(body, _simpler(expr.op, *expr.args))
        case "small_quotient":
            return evaluate(body, expr.args[0] // expr.args[1])
    if expr.op == "le" and args[1].is_index and expr.args[0].values:
        varying, term = split_constant(expr.args[1])
        if varying is not None and term:
            return evaluate(body, varying >= expr.args[0] - term)
    is_index = any(arg.is_index for arg in args) and all(
        value.is_index or part.type == BOOL or (part.type == INDEX and bool(part.values))
        for value, part in zip(args, expr.args, strict=True)
    )
    if is_index:
        args = [
            Value(p.type, (str(p.values[0]),)) if p.values else v
            for v, p in zip(args, expr.args, strict=True)
        ]
    else:
        args = [as_data(body, arg) for arg in args]
    if expr.op == "select":
        return _select(body, args[0], args[1], args[2], is_index)
    if expr.op in ("min", "max"):
        return _extreme(body, expr, args, is_index)
    if is_index and expr.op in _INLINE:
        return _inline(body, expr.op, *args)
    if expr.op in ("eq", "ne") and expr.args[0].type.is_float and args[0] == args[1]:
        return _nan_test(body, expr, args[0])
    return _operation(
        body, expr, args if expr.type == BOOL else [a.operand() for a in args], is_index
    )


def _inline(body: Body, op: str, left: Value, right: Value) -> Value:
    (sign, level), text = (
        _INLINE[op],
        right.operand(SUM if op == "add" else PRODUCT * (op == "sub")).texts[0],
    )
    if op == "add" and text.startswith("-"):
        sign, text = "-", text[1:]
    whole = Value(INDEX, (f"{left.operand(level).texts[0]} {sign} {text}",), True, level)
    return named(body, whole, "at") if len(whole.texts[0]) > _MOST_INLINE_CHARACTERS else whole


def _extreme(body: Body, expr: Expr, args: list[Value], is_index: bool) -> Value:
    type = body.type_name(expr.type, is_index)
    name, wins = f"{expr.op}_{type.removesuffix('_t')}", "a > b" if expr.op == "max" else "a < b"
    value = body.form("select").format(wins, "a", "b")
    form = "float_function" if expr.type.is_float else "function"
    body.functions[name] = body.form(form, name=name, type=type, value=value)
    hint = "greater" if expr.op == "max" else "lesser"
    return each(body, hint, expr.type, f"{name}({{}}, {{}})", args, is_index)


def _nan_test(body: Body, expr: Expr, x: Value) -> Value:
    form, type = "is_nan" if expr.op == "ne" else "is_number", body.type_name(body.piece(x.type))
    flags = Type("int", x.type.bits, x.type.lanes) if x.is_vector else expr.type
    return each(body, form, flags, body.form(form, type=type, value="{0}"), [x])


def _simpler(op: str, a: Expr, b: Expr) -> Expr:
    if op == "mul_high":
        wide = Type("uint", 2 * a.type.bits)
        return (a.cast(wide) * b.cast(wide) >> a.type.bits).cast(a.type)
    wins = a > b if op == "max" else a < b
    return select(wins | a.ne(a) if a.type.is_float else wins, a, b)


def _select(body: Body, test: Value, then: Value, otherwise: Value, is_index: bool) -> Value:
    if then == otherwise:
        return then._replace(is_index=is_index)
    if then.is_vector:
        otherwise = converted(body, otherwise, then.type)  # Masks may differ in width.
    if test.is_vector:
        test = converted(body, test, Type("int", then.type.bits, then.type.lanes))
    return each(body, "chosen", then.type, body.form("select"), [test, then, otherwise], is_index)


def _operation(body: Body, expr: Expr, args: list[Value], is_index: bool) -> Value:
    (hint, template), type, given = _OPERATIONS[expr.op], expr.type, args[0].type
    if type.kind == "bool" and args[0].is_vector:
        if expr.args[0].type.kind == "bool":
            # In a mask, true is the lesser.
            args = [args[0], converted(body, args[1], given)][
                :: -1 if expr.op in ("lt", "le") else 1
            ]
        type = Type("int", given.bits, given.lanes)
    if expr.op == "xor" and type.kind == "bool" and expr.args[1].values == (1,):
        return Value(type, tuple(f"!{text}".removeprefix("!!") for text in args[0].texts))
    if expr.op in ("lt", "le") and expr.args[0].values and not args[0].is_vector:
        hint, template = ("greater", "{1} > {0}") if expr.op == "lt" else ("at_least", "{1} >= {0}")
    if expr.op == "div" and type.element == F32 and "divide" in body.dialect.forms:
        name = body.type_name(body.piece(type))
        body.functions[name], template = (
            body.form("divide", type=name),
            f"divide_{name}({{}}, {{}})",
        )
    if expr.op in body.dialect.forms and type.kind in ("int", "uint") and not is_index:
        template = body.form(expr.op, type=body.type_name(type))
    if is_index and expr.op == "div" and "unsigned_index" in body.dialect.types:
        template = f"({body.dialect.types['unsigned_index']}){template}"
    if expr.op in ("shl", "shr") and expr.args[1].values[:1] == expr.args[1].values != ():
        template, args = template.format("{}", expr.args[1].values[0]), args[:1]
    if expr.op not in _UNSIGNED or type.is_float or is_index or body.dialect.wraps:
        return each(body, hint, type, template, args, is_index and type == INDEX)
    # Signed overflow is undefined, and a narrow scalar would be promoted to a signed one.
    unsigned = Type(
        "uint", type.bits if args[0].is_vector else max(type.bits, U32.bits), type.lanes
    )
    change = bitcast if args[0].is_vector else converted
    operands = [arg if arg.type == unsigned else change(body, arg, unsigned) for arg in args]
    if type != unsigned and args[0].is_vector:
        template = body.form("bitcast", type=body.type_name(type), value=template)
    return each(body, hint, type, template, operands)
