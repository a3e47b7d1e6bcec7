"""Keeps a mean finite when its total overflows, at next to no cost when it does not.

The guarded reducer gets that right, but adds everything twice. So a kernel sums plainly, and turns
to it only after an overflow. A CPU has a sticky flag for that, and reruns the call on a guarded
kernel. Devices and portable code cannot read one: they look at their totals, and repair them.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.arithmetic.reducers import build_reducer
from poolsmith.ir import floats
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, Operand, const, shuffle
from poolsmith.ir.stmt import Variable
from poolsmith.ir.types import BOOL, Type
from poolsmith.schedule import looped
from poolsmith.schedule.frame import Frame
from poolsmith.schedule.nest import Span, Tile
from poolsmith.schedule.sink import Outputs, Result
from poolsmith.schedule.stage import Stage
from poolsmith.schedule.task import Task
from poolsmith.schedule.weights import Weights
from poolsmith.target import Target

#: The overflow bit of x86's MXCSR, and that of AArch64's FPSR.
_X86_FLAG, _ARM_FLAG = 1 << 3, 1 << 2


@contextmanager
def watching_flag(b: Builder, reducer: Reducer, target: Target) -> Iterator[Variable]:
    """Yields a bool that is cleared if the reducer may overflow, and a float within has.

    The CPU's flag is left as it was found. NaN and infinite inputs do not raise it.
    """
    all_ordinary = b.variable("all_ordinary", const(True, BOOL))
    if not reducer.may_overflow:
        yield all_ordinary
        return
    cell, flag = b.call("stack_words", 1), _X86_FLAG if target.is_x86 else _ARM_FLAG
    before = b.call("float_flags", cell)
    with b.when((before & flag).ne(0)):
        b.do("set_float_flags", cell, before & ~flag)
    yield all_ordinary
    after = b.call("float_flags", cell)
    with b.when(((before | after) & flag).ne(0)):
        b.do("set_float_flags", cell, before)
        b.assign(all_ordinary, b.read(all_ordinary) & (after & flag).eq(0))


class Repair:
    """Changes a frame's sink to one that notes totals which are not finite, if that is needed."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._sink, self._noted = frame, frame.sink, None
        if frame.reducer.may_overflow:
            bits = Type("uint", frame.reducer.identity[0].type.bits)
            self._noted = frame.b.variable("not_finite", const(0, bits))
            frame.sink = _Noting(**vars(frame.sink), noted=self._noted)

    def write(self, region: Sequence[tuple[Operand, Operand]], batch: Tile = ()) -> None:
        """If any was noted, redo the windows that hold huge values, one by one.

        The region has a first output and a stop along each axis after those of `batch`.
        """
        if self._noted is None:
            return
        frame, b, target = self._frame, self._frame.b, self._frame.target
        problem = self._sink.problem.guarded()
        guarded = build_reducer(problem.numerics, target)
        reducer, sink = _with_magnitudes(guarded), _IfHuge(replace(self._sink, reducer=guarded))
        source = replace(frame.source, lift=lambda stored: reducer.lift(*stored))
        task = Task.whole(problem.axes, Weights.of(problem, target), target)
        stage = Stage(task, reducer, source, sink, frame.scratch, None, self._sink.anchors)
        with b.when((b.read(self._noted) << 1).ne(0)), ExitStack() as loops:
            b.assign(self._noted, 0)
            outputs = [loops.enter_context(b.loop(*ends, "output")) for ends in region]
            tile = *batch, *(Span(output, 1, None) for output in outputs)
            looped.one_by_one(task).write_tile(b, stage, tile)


@dataclass(frozen=True, kw_only=True)
class _Noting(Result):
    #: The bits of each total times zero, or-ed together. All but the sign are zero if it is finite.
    #: Unlike a comparison or a sum of floats, this leaves a compiler free to vectorise.
    noted: Variable

    def finish(self, b: Builder, tile: Tile, outputs: Outputs) -> None:
        super().finish(b, tile, outputs)
        first, *others = ((state[0] * 0).bitcast(self.noted.type) for _, state in outputs)
        for other in others:
            first |= other
        b.assign(self.noted, b.read(self.noted) | _or_of_lanes(first))


def _or_of_lanes(bits: Expr) -> Expr:
    while (lanes := bits.type.lanes) > 1:
        bits = shuffle([bits], range(lanes // 2)) | shuffle([bits], range(lanes // 2, lanes))
    return bits


def _with_magnitudes(reducer: Reducer) -> Reducer:
    """With one more part to its state: the sum of the magnitudes of what the first part sums."""

    def lift(*stored: Expr) -> State:
        state = reducer.lift(*stored)
        return *state, floats.magnitude(state[0])

    return replace(
        reducer,
        identity=(*reducer.identity, reducer.identity[0]),
        lift=lift,
        combine=lambda a, b: (*reducer.combine(a[:-1], b[:-1]), a[-1] + b[-1]),
    )


@dataclass(frozen=True)
class _IfHuge:
    """Writes only a window whose total could overflow in some order. The others keep their bits."""

    sink: Result

    def write(self, b: Builder, tile: Tile, outputs: Outputs) -> None:
        ((cells, (*state, magnitudes)),) = outputs
        with b.when(magnitudes >= floats.greatest(magnitudes.type) / 2):
            self.sink.finish(b, tile, [(cells, tuple(state))])
