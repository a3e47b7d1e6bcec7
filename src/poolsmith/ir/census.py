"""Counts the operators that a block becomes in hardware, once its loops are wholly unrolled."""

import operator
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolsmith.ir import stmt
from poolsmith.ir.expr import Expr, unknown_parts
from poolsmith.ir.types import BOOL, INDEX

_KINDS = {
    **dict.fromkeys(("lt", "le", "eq", "ne"), ("comparators",)),
    **dict.fromkeys(("min", "max"), ("comparators", "multiplexers")),
    **dict.fromkeys(("add", "sub"), ("adders",)),
    "mul": ("multipliers",),
    "div": ("dividers",),
    "select": ("multiplexers",),
}


@dataclass(frozen=True)
class Census:
    """Subscripts, constant shifts and single-bit logic are left out."""

    comparators: int = 0
    adders: int = 0
    multipliers: int = 0
    dividers: int = 0
    multiplexers: int = 0
    #: Those of arrays that are too long to be registers.
    memory_bits: int = 0

    def __str__(self) -> str:
        return ", ".join(
            f"{count:,} {name.replace('_', ' ')}" for name, count in vars(self).items()
        )


def census(block: stmt.Block) -> Census:
    counts: Counter[str] = Counter()
    _count(block, {}, np.ones((), np.bool_), {}, counts)
    return Census(**counts)


def _count(
    block: stmt.Block,
    indices: dict[Expr, Any],
    copies: Any,
    known: dict[object, object],
    counts: Counter[str],
) -> None:
    """`copies` has an axis for each unrolled loop, and says at which indices the block exists."""

    def see(*roots: Expr) -> None:
        for root in roots:
            for expr in unknown_parts(root, known):
                # Equal operations are one.
                shape = expr.op, expr.type, expr.attr, *(known[arg] for arg in expr.args)
                is_data = expr.args and expr.args[-1].type not in (BOOL, INDEX)
                if shape not in known and is_data:
                    counts.update(dict.fromkeys(_KINDS.get(expr.op, ()), int(copies.sum())))
                known[expr] = known.setdefault(shape, expr)

    for statement in block:
        match statement:
            case stmt.Let(value) | stmt.Assign(value=value) | stmt.Store(value=value):
                see(value)
            case stmt.Local(buffer, size, banks) if banks < size:
                counts["memory_bits"] += size * buffer.element.bits
            case stmt.For(index, start, stop, body, hint):
                turns = np.arange(start.values[0], stop.values[0] if hint != "pipeline" else 1)
                inner = {i: at[..., None] for i, at in indices.items()} | {index: turns}
                _count(
                    body,
                    inner,
                    copies[..., None] & np.ones(len(turns), np.bool_),
                    dict(known),
                    counts,
                )
            case stmt.If(test, then):
                see(test)
                sides = [indices.get(arg, arg.values) for arg in test.args]
                is_settled = test.op == "lt" and all(map(np.size, sides))
                _count(
                    then,
                    indices,
                    copies & operator.lt(*map(np.asarray, sides)) if is_settled else copies,
                    dict(known),
                    counts,
                )
