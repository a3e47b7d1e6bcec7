"""Expressions to text. Each operation gets a constant of its own type, so nothing is promoted."""

import math
import struct
from collections.abc import Sequence

from poolsmith.emit.c import memory
from poolsmith.emit.c.text import Body, Value
from poolsmith.ir.expr import ANY_LANE, Expr, select, split_constant, unknown_parts
from poolsmith.ir.types import BOOL, F16, F32, I32, INDEX, U32, Type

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


def evaluate(body: Body, expr: Expr) -> Value:
    for part in unknown_parts(expr, body.known, leaves=("load",)):
        body.known[part] = _compute(body, part)
    return body.known[expr]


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
            return _constant(body, expr.type, expr.values)
        case "cast":
            return _cast(body, expr.args[0].type, args[0], expr.type)
        case "bitcast":
            return _bitcast(body, as_data(body, args[0]), expr.type)
        case "splat" | "shuffle":
            return _picked(
                body,
                expr.type,
                [as_data(body, a) for a in args],
                expr.attr or [0] * expr.type.lanes,
            )
        case "min" | "max" | "mul_high":
            return evaluate(body, _simpler(expr.op, *expr.args))
        case "small_quotient":
            return evaluate(body, expr.args[0] // expr.args[1])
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
    return _operation(body, expr, args, is_index)


def as_data(body: Body, value: Value) -> Value:
    if not value.is_index:
        return value
    return Value(value.type, (f"({body.type_name(value.type)}){value.texts[0]}",))


def _simpler(op: str, a: Expr, b: Expr) -> Expr:
    if op == "mul_high":
        wide = Type("uint", 2 * a.type.bits)
        return (a.cast(wide) * b.cast(wide) >> a.type.bits).cast(a.type)
    wins = a > b if op == "max" else a < b
    return select(wins | a.ne(a) if a.type.is_float else wins, a, b)


def _constant(body: Body, type: Type, values: Sequence[float]) -> Value:
    is_mask = type.kind == "bool" and body.piece(type).lanes > 1
    type, values = (I32.times(type.lanes), [-v for v in values]) if is_mask else (type, values)
    texts = [_literal(body, type.element, value) for value in values]
    if body.piece(type).lanes > 1:
        return Value(type, (f"(({body.type_name(type)})({', '.join(texts)}))",))
    return Value(type, tuple(texts * (type.lanes // len(texts))))


def _literal(body: Body, type: Type, value: float) -> str:
    if type == BOOL:
        return "true" if value else "false"
    if type.is_float:
        code, integer = ("f", "I") if type == F32 else ("d", "Q")
        packed = struct.pack(code, value)
        if math.isfinite(value):
            return f"({struct.unpack(code, packed)[0]!r}{'f' * (type == F32)})"
        bits = _literal(body, Type("uint", type.bits), struct.unpack(integer, packed)[0])
        return body.form("bitcast", type=body.type_name(type), value=bits)
    # A literal has no sign, so the least of a wide type is written as its bits.
    text = (
        str(value)
        if abs(value) <= I32.highest or body.dialect.wraps
        else body.form("long", value=f"{int(value) % 2**64}U")
    )
    return f"({body.type_name(type)}){text}"


def _each(
    body: Body, hint: str, type: Type, template: str, args: Sequence[Value], is_index: bool = False
) -> Value:
    name, pieces = body.type_name(body.piece(type), is_index), max(len(arg.texts) for arg in args)
    columns = zip(*(arg.texts * (pieces // len(arg.texts)) for arg in args), strict=True)
    return Value(
        type, tuple(body.define(hint, name, template.format(*c)) for c in columns), is_index
    )


def _converted(body: Body, value: Value, to: Type) -> Value:
    """As C converts it."""
    if value.type == to and not value.is_index:
        return value
    name = body.type_name(body.piece(to))
    if value.is_vector:
        return Value(to, (body.form("convert", type=name, value=value.texts[0]),))
    return Value(to, tuple(f"({name}){text}" for text in value.texts))


def _bitcast(body: Body, value: Value, to: Type) -> Value:
    if F16 in (value.type.element, to.element):
        return Value(to, value.texts)
    if not value.is_vector and not (value.type.is_float or to.is_float):
        return _converted(body, value, to)
    name = body.type_name(body.piece(to))
    return Value(to, tuple(body.form("bitcast", type=name, value=text) for text in value.texts))


def _cast(body: Body, source: Type, value: Value, to: Type) -> Value:
    if F16 in (source.element, to.element):
        piece, names = body.piece(to), tuple(body.fresh("converted") for _ in value.texts)
        # OpenCL takes the bits by their address.
        held = _each(body, "held", source, "{}", [value])
        for name, text in zip(names, held.texts, strict=True):
            fields = {"type": body.type_name(piece), "lanes": str(piece.lanes) * (piece.lanes > 1)}
            body.line(
                body.form(
                    "narrow" if to.element == F16 else "widen", name=name, value=text, **fields
                )
            )
        return Value(to, names)
    if source.kind == "bool" and value.is_vector:
        value = Value(value.type, (f"(-{value.texts[0]})",))
    converted = _converted(body, value, to)
    return converted if body.dialect.wraps else _each(body, "converted", to, "{}", [converted])


def _picked(body: Body, type: Type, sources: list[Value], picks: Sequence[int]) -> Value:
    is_flags, lanes = type.kind == "bool", sources[0].type.lanes
    first = next(pick for pick in picks if pick != ANY_LANE)
    places = [divmod(first if pick == ANY_LANE else pick, lanes) for pick in picks]
    if is_flags and body.piece(type).lanes > 1:
        masks = [v if v.is_vector else Value(I32, (f"-(int){v.texts[0]}",)) for v in sources]
        sources, type = (
            [_converted(body, mask, masks[0].type) for mask in masks],
            masks[0].type.times(type.lanes),
        )
    texts = [sources[source].lanes([lane])[0] for source, lane in places]
    if body.piece(type).lanes == 1:
        return Value(type, tuple(texts))
    name = body.type_name(type)
    return Value(
        type,
        (
            body.define(
                "picked",
                name,
                f"({name})({', '.join(texts if len(set(texts)) > 1 else texts[:1])})",
            ),
        ),
    )


def _select(body: Body, test: Value, then: Value, otherwise: Value, is_index: bool) -> Value:
    if then.is_vector:
        otherwise = _converted(body, otherwise, then.type)  # Masks may differ in width.
    if test.is_vector:
        test = _converted(body, test, Type("int", then.type.bits, then.type.lanes))
    return _each(body, "chosen", then.type, "{} ? {} : {}", [test, then, otherwise], is_index)


def _operation(body: Body, expr: Expr, args: list[Value], is_index: bool) -> Value:
    (hint, template), type, given = _OPERATIONS[expr.op], expr.type, args[0].type
    if type.kind == "bool" and args[0].is_vector:
        if expr.args[0].type.kind == "bool":
            # In a mask, true is the lesser.
            args = [args[0], _converted(body, args[1], given)][
                :: -1 if expr.op in ("lt", "le") else 1
            ]
        type = Type("int", given.bits, given.lanes)
    if expr.op == "xor" and type.kind == "bool" and expr.args[1].values == (1,):
        return Value(type, tuple(f"!{text}" for text in args[0].texts))
    if expr.op == "div" and type.element == F32 and "divide" in body.dialect.forms:
        template = body.form(
            "divide", lanes=str(body.piece(type).lanes) * (body.piece(type).lanes > 1)
        )
    if is_index and expr.op == "div":
        template = f"({body.dialect.types['unsigned_index']}){template}"
    if expr.op in ("shl", "shr") and expr.args[1].values[:1] == expr.args[1].values != ():
        template, args = template.format("{}", expr.args[1].values[0]), args[:1]
    if expr.op not in _UNSIGNED or type.is_float or is_index or body.dialect.wraps:
        return _each(body, hint, type, template, args, is_index and type == INDEX)
    # Signed overflow is undefined, and a narrow scalar would be promoted to a signed one.
    unsigned = Type(
        "uint", type.bits if args[0].is_vector else max(type.bits, U32.bits), type.lanes
    )
    change = _bitcast if args[0].is_vector else _converted
    operands = [arg if arg.type == unsigned else change(body, arg, unsigned) for arg in args]
    if type != unsigned and args[0].is_vector:
        template = body.form("bitcast", type=body.type_name(type), value=template)
    return _each(body, hint, type, template, operands)
