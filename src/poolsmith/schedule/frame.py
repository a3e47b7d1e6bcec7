"""What every kernel for a problem starts from: its parameters, source, sink and reducer."""

from dataclasses import replace

from poolsmith.arithmetic.convert import from_bits, swap_bytes
from poolsmith.arithmetic.reducer import State
from poolsmith.arithmetic.reducers import build_reducer
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import U8
from poolsmith.problem.problem import Problem
from poolsmith.schedule.fused import Fused
from poolsmith.schedule.indices import first_position
from poolsmith.schedule.sink import Result
from poolsmith.schedule.source import Source, Stream
from poolsmith.target import Target


class Frame:
    """Without a fusion, buffers are the input, the result, and then indices if they are written."""

    def __init__(self, problem: Problem, target: Target) -> None:
        self.b = b = Builder()
        self.target = target
        self.batch, self.begin, self.end = map(b.symbol, ("batch", "begin", "end"))
        self.reducer = reducer = build_reducer(problem.numerics, target)
        self.scratch = Buffer("scratch", U8, writable=True)

        if problem.fusion:
            fused = Fused(b, problem, problem.fusion, target)
            self.buffers, source = fused.buffers, fused.source
            self.sink = Result(fused.result, problem, reducer, fused=fused)
        else:
            x = Buffer("x", problem.numerics.loaded)
            y = Buffer("y", problem.result.format.storage, writable=True)
            indices = [Buffer("positions", problem.index_type, writable=True)] * bool(
                problem.method.indices
            )
            self.buffers, source = (x, y, *indices), Source((Stream((x,)),))
            if problem.byte_swapped:
                source = replace(source, prologue=lambda loaded: (swap_bytes(loaded[0]),))
            self.sink = Result(y, problem, reducer, next(iter(indices), None))

        def lift(stored: State) -> State:
            return reducer.lift(*stored)

        constant = any(axis.window.fill == "constant" for axis in problem.axes)
        self.source = replace(
            source,
            lift=lift,
            first_position=const(first_position(problem), problem.position)
            if problem.method.indices
            else None,
            pad=(from_bits(problem.pad_bits, problem.source),) if constant else (),
        )

    def kernel(self, scratch_bytes: int, status: Expr, *more_buffers: Buffer) -> Kernel:
        buffers, work = (*self.buffers, *more_buffers), ((self.batch,), self.begin, self.end)
        return Kernel(buffers, self.scratch, scratch_bytes, *work, self.b.block, status)
