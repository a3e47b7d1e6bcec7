"""The price of a problem's arithmetic, found by counting the IR that it makes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from poolsmith.arithmetic.formula import Formula
from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.arithmetic.reducers import build_reducer
from poolsmith.ir import floats
from poolsmith.ir.expr import Expr, const
from poolsmith.ir.types import Type
from poolsmith.problem.fusion import Fusion
from poolsmith.problem.problem import Problem
from poolsmith.target import Target


@dataclass(frozen=True)
class Weights:
    """The instructions that one vector of a stage's arithmetic takes."""

    lanes: int
    #: The bytes of an input and of an output, or zero for ones in scratch.
    in_bytes: int
    out_bytes: int
    #: The bytes of each part of a state.
    part_bytes: tuple[int, ...]
    lift: int
    combine: int
    #: Those of the reducer's shortcut, or else those of `combine`.
    quick_combine: int
    finish: int
    exact: bool
    ordered: bool
    divides: bool
    #: The loads that go into one vector of states.
    loads: int = 1
    #: The arrays that are as large as the input.
    sweeps: int = 1
    #: A cell costs more to read again than to shuffle.
    has_prologue: bool = False

    @staticmethod
    def of(problem: Problem, target: Target) -> "Weights":
        numerics, fusion = problem.numerics, problem.fusion
        reducer, stored = build_reducer(numerics, target), numerics.loaded
        operands = [stored, *[numerics.position] * bool(numerics.method.indices)]
        loaded = [operand.format.storage for operand in fusion.at_taps] if fusion else []
        parts = [part.type for part in reducer.identity]
        # On a GPU, only memory comes in vectors.
        held = [stored, *loaded] if target.work_group else [*operands, *loaded, *parts]
        lanes = min(target.vector_bytes // max(t.itemsize for t in held), target.most_lanes)

        def symbols() -> State:
            return tuple(_symbol(part.type, lanes) for part in reducer.identity)

        result = reducer.finish(symbols(), const(numerics.most_divisor))
        combine = _instructions(reducer.combine(symbols(), symbols()), target)
        weights = Weights(
            lanes,
            stored.itemsize,
            result.type.itemsize,
            tuple(part.itemsize for part in parts),
            _instructions(reducer.lift(*(_symbol(t, lanes) for t in operands)), target),
            combine,
            _quick_instructions(reducer, symbols(), symbols(), target) or combine,
            _instructions([result], target),
            reducer.exact,
            reducer.ordered,
            reducer.divides,
        )
        return weights._with_fusion(problem, fusion, target) if fusion else weights

    def from_scratch(self) -> "Weights":
        return replace(self, lift=0, in_bytes=0, loads=1, has_prologue=False)

    def _with_fusion(self, problem: Problem, fusion: Fusion, target: Target) -> "Weights":
        uniform, inner = {operand.number for operand in fusion.uniform}, problem.axes[-1]

        def price(formula: Formula) -> int:
            inputs = (term for term in formula.terms if term.op == "input")
            symbols = {
                t.value: _symbol(t.format.storage, 1 if t.value in uniform else self.lanes)
                for t in inputs
            }
            return _instructions(formula(symbols, target), target, vectors_only=True)

        def loads(strides: Iterable[int], usual: int) -> int:
            """An array that lies otherwise than the lanes do is pieced together."""
            return sum(1 if s in (0, usual) else 2 * min(self.lanes, 1 + abs(s)) for s in strides)

        swept = (o for o, sweeps in zip(fusion.at_taps, problem.sweeps, strict=True) if sweeps)
        prologue = price(fusion.prologue)
        return replace(
            self,
            in_bytes=max(1, sum(operand.format.storage.itemsize for operand in swept)),
            out_bytes=fusion.epilogue.formats[0].storage.itemsize,
            lift=self.lift + prologue,
            finish=self.finish
            + price(fusion.epilogue)
            + 2 * loads(inner.at_outputs, inner.out_stride),
            loads=max(1, loads((access.stride for access in inner.at_taps), inner.in_stride)),
            sweeps=sum(problem.sweeps),
            has_prologue=prologue > 0,
        )


def _symbol(type: Type, lanes: int) -> Expr:
    return Expr("symbol", type.times(lanes))


def _quick_instructions(reducer: Reducer, a: State, b: State, target: Target) -> int:
    # A comparison fuses with the selection that it makes.
    return _instructions(reducer.shortcut.combine(a, b), target) // 2 if reducer.shortcut else 0


def _instructions(roots: Iterable[Expr], target: Target, vectors_only: bool = False) -> int:
    seen, pending, total = set(), list(roots), 0
    while pending:
        expr = pending.pop()
        if expr in seen or expr.op in ("symbol", "const") or (vectors_only and expr.op == "splat"):
            continue
        seen.add(expr)
        pending += expr.args
        type = expr.type
        if expr.op == "small_quotient":
            a, b = (arg if arg.values else _symbol(type, type.lanes) for arg in expr.args)
            total += _instructions([floats.quotient(a, b, expr.attr)], target)
        elif expr.op == "div" and type.bits == 64 and not type.is_float:
            total += 8 * type.lanes  # No vector unit divides these.
        elif expr.op in ("min", "max") and type.is_float and not target.max_keeps_nan:
            total += 2 if target.masks else 3
        elif expr.op == "div":
            total += 6
        elif expr.op != "bitcast":
            total += max(1, type.lanes * type.itemsize // target.vector_bytes)
    return total
