"""Picks the strategy for a problem, can say why, and writes its kernel."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

from poolsmith.arithmetic.convert import swap_bytes
from poolsmith.arithmetic.reducers import REDUCERS, Reducer, State
from poolsmith.geometry.window import ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, const
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import BOOL, INDEX, U8
from poolsmith.problem.problem import Problem
from poolsmith.schedule import across, lines, looped, scanned, streamed, unrolled
from poolsmith.schedule.cost import MOST_INSTRUCTIONS
from poolsmith.schedule.direct import cheapest
from poolsmith.schedule.nest import Share, Span
from poolsmith.schedule.sink import Result
from poolsmith.schedule.source import Source
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.task import Task, Weights
from poolsmith.target import Target

#: Work is cut into items of at most about this many cycles, if its axes allow.
_ITEM_CYCLES = 2000
#: What a call from Python costs whatever its kernel.
_CALL_CYCLES = 1500
_DISTANT_BYTES = 640 << 10


@dataclass(frozen=True)
class Schedule:
    """Everything that shapes a kernel. It serves any batch of at least `problem.batch`."""

    problem: Problem
    target: Target
    strategy: Strategy
    #: How many of the outermost axes are cut into items of work.
    depth: int
    #: The input is too large for a core's own caches.
    distant: bool

    @cached_property
    def task(self) -> Task:
        return task_of(self.problem, self.target)

    @cached_property
    def scratch_bytes(self) -> int:
        return self.strategy.scratch_bytes(self.task)

    def items(self, batch: int) -> int:
        sizes = (batch, *self.task.sizes[1 : self.depth])
        return math.prod(map(ceil_div, sizes, self.strategy.sides))

    def describe(self) -> str:
        tile = " x ".join(map(str, self.strategy.sides))
        return f"{self.strategy.describe(self.task)}; tiles of {tile} outputs"

    def kernel(self, careful: bool = False) -> Kernel:
        """Unless `careful`, it may take a shortcut, and return 1 if the data did not allow that."""
        problem, task = self.problem, self.task
        reducer = _reducer(problem, self.target)

        def lift(stored: State) -> State:
            return reducer.lift(swap_bytes(stored[0]) if problem.byte_swapped else stored[0])

        b = Builder()
        x = Buffer("x", problem.source.storage)
        y = Buffer("y", problem.result.format.storage, writable=True)
        scratch = Buffer("scratch", U8, writable=True)
        share = Share(b.symbol("batch"), self.depth, b.symbol("begin"), b.symbol("end"))
        source, sink = Source((x,), const(0), lift, self.distant), Result(y, problem, reducer)
        region = tuple(Span(const(0), size, 0) for size in task.sizes)
        ordinary = b.variable("all_ordinary", const(True, BOOL))
        stage = Stage(task, reducer, source, sink, scratch, None if careful else ordinary)
        self.strategy.write(b, stage, region, share)
        status = (~b.read(ordinary)).cast(INDEX)
        return Kernel(
            (x, y),
            scratch,
            self.scratch_bytes,
            (share.batch,),
            share.begin,
            share.end,
            b.block,
            status,
        )


def _reducer(problem: Problem, target: Target) -> Reducer:
    return REDUCERS[problem.op](problem.numerics, target)


def task_of(problem: Problem, target: Target) -> Task:
    reducer, divisor = _reducer(problem, target), problem.numerics.most_divisor
    weights = Weights.of(reducer, problem.source.storage, divisor, target)
    sizes = tuple(axis.window.count for axis in problem.axes)
    return Task(problem.axes, sizes, (0,) * len(sizes), weights, target)


def candidates(task: Task) -> list[Strategy]:
    """Some strategies sum floats in an order of their own. Prices depend on the batch, so where one
    of those suits such a sum, it has no rival."""
    own_order = [module for module in (scanned, across) if module.suits(task)]
    found: list[Strategy] = [s for module in own_order for s in module.candidates(task)]
    if own_order and not task.weights.exact:
        return [s for s in found if type(s) is type(found[0])]
    shared_order = (unrolled, looped, lines, streamed)
    return [*found, *(s for module in shared_order for s in module.candidates(task))]


def choose(problem: Problem, target: Target) -> tuple[Schedule, float]:
    """The schedule, and about how many cycles it will take."""
    # Batches within a factor of two are scheduled alike, and others mostly get the same kernel.
    batch = 1 << problem.batch.bit_length() - 1
    schedule = _choose(problem.with_batch(batch), target)
    return schedule, schedule.strategy.estimate.cycles * problem.batch / batch


@lru_cache(maxsize=256)
def _choose(problem: Problem, target: Target) -> Schedule:
    task = task_of(problem, target)
    strategy = cheapest(candidates(task), MOST_INSTRUCTIONS, _CALL_CYCLES)

    steps = list(map(ceil_div, task.sizes, strategy.sides))
    depth = 1
    while depth < len(steps) and strategy.estimate.cycles > _ITEM_CYCLES * math.prod(steps[:depth]):
        depth += 1
    in_bytes = math.prod(window.size for window in task.windows) * task.weights.in_bytes
    least_batch = problem.with_batch(strategy.sides[0])
    return Schedule(least_batch, target, strategy, depth, in_bytes >= _DISTANT_BYTES)
