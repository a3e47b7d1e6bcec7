"""Rough prices in cycles and in instructions: enough to rank tilings and to bound compile time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from poolsmith.arithmetic.reducers import Reducer
from poolsmith.ir.expr import Expr, const
from poolsmith.ir.types import Type
from poolsmith.target import Target

#: Cycles for each instruction of a kind, when many are in flight.
_LOAD, _ARITHMETIC, _STORE, _LOOP = 0.75, 0.4, 1.5, 1.5
#: Code that is longer compiles too slowly to be worth any speed.
MOST_INSTRUCTIONS = 2400


class Estimate(NamedTuple):
    cycles: float
    instructions: float

    @property
    def score(self) -> float:
        """Lower is better. Longer code has to earn its compile time."""
        return self.cycles * (1 + self.instructions / (4 * MOST_INSTRUCTIONS))


@dataclass(frozen=True)
class Weights:
    """The instructions that one vector of a stage's arithmetic takes."""

    lanes: int
    #: The bytes of each part of a state.
    part_bytes: tuple[int, ...]
    lift: int
    combine: int
    #: Those of the reducer's shortcut, or else those of `combine`.
    quick_combine: int
    finish: int
    exact: bool

    @staticmethod
    def of(reducer: Reducer, stored: Type, divisor: int, target: Target) -> "Weights":
        part_bytes = tuple(part.type.itemsize for part in reducer.identity)
        lanes = target.vector_bytes // max(stored.itemsize, *part_bytes)

        def symbols() -> tuple[Expr, ...]:
            return tuple(Expr("symbol", part.type.times(lanes)) for part in reducer.identity)

        combine = _instructions(reducer.combine(symbols(), symbols()), target)
        return Weights(
            lanes,
            part_bytes,
            _instructions(reducer.lift(Expr("symbol", stored.times(lanes))), target),
            combine,
            1 if reducer.shortcut else combine,
            _instructions([reducer.finish(symbols(), const(divisor))], target),
            reducer.exact,
        )


def _instructions(roots: Iterable[Expr], target: Target) -> int:
    seen, pending, total = set(), list(roots), 0
    while pending:
        expr = pending.pop()
        if expr in seen or expr.op in ("symbol", "const"):
            continue
        seen.add(expr)
        pending += expr.args
        type = expr.type
        if expr.op == "div" and type.bits == 64 and not type.is_float:
            total += 8 * type.lanes  # No vector unit divides these.
        elif expr.op in ("min", "max") and type.is_float and not target.max_keeps_nan:
            total += 2 if target.masks else 3
        else:
            total += max(1, type.lanes * type.itemsize // target.vector_bytes)
    return total


class Tally:
    """Adds up the work of one tile."""

    def __init__(self, weights: Weights, target: Target) -> None:
        self._weights, self._target = weights, target
        self.cycles, self.instructions = _LOOP, 6.0

    def _add(self, count: float, cycles: float, times: float) -> None:
        self.instructions += count
        self.cycles += count * cycles * times

    def loads(self, count: float, times: float = 1) -> None:
        self._add(count, _LOAD, times)
        self._add(count * self._weights.lift, _ARITHMETIC, times)

    def combines(self, count: float, times: float = 1, quick: bool = False) -> None:
        each = self._weights.quick_combine if quick else self._weights.combine
        self._add(count * each, _ARITHMETIC, times)

    def shuffles(self, count: float, sources: float, times: float = 1) -> None:
        """Vectors that are each put together from some others."""
        each = sum(
            1 if size >= self._target.permute_bytes else 2 if size >= 4 else 3
            for size in self._weights.part_bytes
        )
        self._add(count * max(1, sources - 1) * each, _ARITHMETIC, times)

    def stores(self, count: float) -> None:
        self._add(count, _STORE, 1)
        self._add(count * self._weights.finish, _ARITHMETIC, 1)

    def loop(self, times: float) -> None:
        self._add(4, _LOOP / 4, times)

    def spills(self, live_states: float) -> None:
        excess = live_states * len(self._weights.part_bytes) + 4 - self._target.registers
        self._add(2 * max(0, excess), _LOAD, 1)

    def total(self, tiles: int, copies: float = 1) -> Estimate:
        return Estimate(self.cycles * tiles, self.instructions * copies)
