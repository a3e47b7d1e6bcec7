"""Constants, conversions and shuffles: values that come of others with no arithmetic."""

import math
from collections.abc import Sequence

import numpy as np

from poolsmith.emit.c.text import Body, Value
from poolsmith.ir.expr import ANY_LANE
from poolsmith.ir.types import BOOL, F16, I32, U8, Type


def each(
    body: Body, hint: str, type: Type, template: str, args: Sequence[Value], is_index: bool = False
) -> Value:
    name, pieces = body.type_name(body.piece(type), is_index), max(len(arg.texts) for arg in args)
    columns = zip(*(arg.texts * (pieces // len(arg.texts)) for arg in args), strict=True)
    return Value(
        type, tuple(body.define(hint, name, template.format(*c)) for c in columns), is_index
    )


def constant(body: Body, type: Type, values: Sequence[float]) -> Value:
    is_mask = type.kind == "bool" and body.piece(type).lanes > 1
    type, values = (I32.times(type.lanes), [-v for v in values]) if is_mask else (type, values)
    texts = [literal(body, type.element, value) for value in values]
    if body.piece(type).lanes > 1:
        return Value(type, (f"(({body.type_name(type)})({', '.join(texts)}))",))
    return Value(type, tuple(texts * (type.lanes // len(texts))))


def literal(body: Body, type: Type, value: float) -> str:
    name = body.type_name(type)
    if type == BOOL:
        return "true" if value else "false"
    if not type.is_float:
        # In C a literal has no sign, so the least of a wide type is written as its bits.
        is_long = abs(value) > I32.highest and "long" in body.dialect.forms
        return body.form(
            "long" if is_long else "integer", type=name, value=value, bits=int(value) % 2**64
        )
    with np.errstate(over="ignore"):
        held = np.array(value, f"f{type.itemsize}")
    if math.isfinite(held):
        return body.form(f"float{type.bits}", value=str(held[()]))
    if math.isinf(held) and "infinity" in body.dialect.forms:
        if "infinity_function" in body.dialect.forms:
            body.functions[f"infinity_{name}"] = body.form("infinity_function", type=name)
        return "-" * (value < 0) + body.form("infinity", type=name)
    bits = Type("uint", type.bits)
    spelled = literal(body, bits, held.view(f"u{type.itemsize}").item())
    return body.form("bitcast", type=name, source=body.type_name(bits), value=spelled)


def as_data(body: Body, value: Value) -> Value:
    return converted(body, value, value.type)


def converted(body: Body, value: Value, to: Type) -> Value:
    """As C converts it."""
    if value.type == to and not value.is_index:
        return value
    name = body.type_name(body.piece(to))
    form = "convert" if value.is_vector else "cast"
    texts = tuple(body.form(form, type=name, value=text) for text in value.operand().texts)
    return (
        Value(to, texts)
        if body.dialect.casts_bind
        else each(body, "converted", to, "{}", [Value(to, texts)])
    )


def bitcast(body: Body, value: Value, to: Type) -> Value:
    if F16 in (value.type.element, to.element):
        return Value(to, value.texts)
    if not value.is_vector and not (value.type.is_float or to.is_float):
        return converted(body, value, to)
    names = {
        "type": body.type_name(body.piece(to)),
        "source": body.type_name(body.piece(value.type)),
    }
    return Value(to, tuple(body.form("bitcast", value=text, **names) for text in value.texts))


def cast(body: Body, source: Type, value: Value, to: Type) -> Value:
    if F16 in (source.element, to.element):
        piece, names = body.piece(to), tuple(body.fresh("converted") for _ in value.texts)
        # OpenCL takes the bits by their address.
        held = each(body, "held", source, "{}", [value])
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
    elif source.kind == "bool" and to.is_float:
        value = converted(body, value, U8.times(to.lanes))  # Rust has no direct way.
    result = converted(body, value, to)
    return result if body.dialect.wraps else each(body, "converted", to, "{}", [result])


def picked(body: Body, type: Type, sources: list[Value], picks: Sequence[int]) -> Value:
    is_flags, lanes = type.kind == "bool", sources[0].type.lanes
    first = next(pick for pick in picks if pick != ANY_LANE)
    places = [divmod(first if pick == ANY_LANE else pick, lanes) for pick in picks]
    if is_flags and body.piece(type).lanes > 1:
        masks = [v if v.is_vector else Value(I32, (f"-(int){v.texts[0]}",)) for v in sources]
        sources, type = (
            [converted(body, mask, masks[0].type) for mask in masks],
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
