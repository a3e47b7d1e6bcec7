"""What every kernel for a problem starts from: its parameters, source, sink and reducer."""

from poolsmith.arithmetic.convert import swap_bytes
from poolsmith.arithmetic.reducer import State
from poolsmith.arithmetic.reducers import build_reducer
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import U8, Type
from poolsmith.problem.problem import Problem
from poolsmith.schedule.indices import first_position
from poolsmith.schedule.sink import Result
from poolsmith.schedule.source import Source
from poolsmith.target import Target


class Frame:
    """Buffers are the input, the result, and then indices if they are written or routed by."""

    def __init__(self, problem: Problem, target: Target) -> None:
        method, storage = problem.method, problem.source.storage
        self.b = b = Builder()
        self.batch, self.begin, self.end = map(b.symbol, ("batch", "begin", "end"))
        self.reducer = build_reducer(problem.numerics, target)
        self.scratch = Buffer("scratch", U8, writable=True)

        def lift(loaded: State) -> State:
            stored = swap_bytes(loaded[0]) if problem.byte_swapped else loaded[0]
            return self.reducer.lift(stored, *loaded[1:])

        x, y = Buffer("x", storage), Buffer("y", problem.result.format.storage, writable=True)
        routes = (Buffer("routes", problem.position),) if method.routes else ()
        indices = (Buffer("indices", problem.index_type, writable=True),) if method.indices else ()
        self.buffers = x, y, *routes, *indices
        constant = any(axis.window.fill == "constant" for axis in problem.axes)
        pad = const(problem.pad_bits, Type("uint", storage.bits)).bitcast(storage)
        first = const(first_position(problem), problem.position) if routes or indices else None
        self.source = Source(
            (x, *routes), const(problem.in_start), lift, None, first, (pad,) if constant else ()
        )
        self.sink = Result(y, problem, self.reducer, *indices)

    def kernel(self, scratch_bytes: int, status: Expr, *more_buffers: Buffer) -> Kernel:
        buffers, work = (*self.buffers, *more_buffers), ((self.batch,), self.begin, self.end)
        return Kernel(buffers, self.scratch, scratch_bytes, *work, self.b.block, status)
