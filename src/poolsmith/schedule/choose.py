"""Picks the strategy for a problem, can say why, and writes its kernel."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from poolsmith.geometry.window import ceil_div
from poolsmith.ir.expr import const
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import INDEX
from poolsmith.problem.pairing import in_pairs
from poolsmith.problem.problem import Problem
from poolsmith.schedule import across, lines, looped, scanned, streamed, unrolled
from poolsmith.schedule.cost import MOST_INSTRUCTIONS
from poolsmith.schedule.direct import cheapest
from poolsmith.schedule.frame import Frame
from poolsmith.schedule.nest import Share, Span
from poolsmith.schedule.overflow import watching_flag
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.task import Task
from poolsmith.schedule.weights import Weights
from poolsmith.target import Target

#: Work is cut into items of at most about this many cycles, if its axes allow.
_ITEM_CYCLES = 2000
#: What a call from Python costs whatever its kernel.
_CALL_CYCLES = 1500
#: An input of this size is taken to lie beyond a core's own caches.
_DISTANT_BYTES = 640 << 10


@dataclass(frozen=True)
class Schedule:
    """Everything that shapes a kernel. It serves any batch of at least `problem.batch`."""

    problem: Problem
    target: Target
    strategy: Strategy
    #: How many of the outermost axes are cut into items of work.
    depth: int
    is_careful: bool = False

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

    def careful(self) -> "Schedule":
        """The twin that serves any data. It folds in the same order, so gives the same bits."""
        return replace(self, problem=self.problem.guarded(), is_careful=True)

    def kernel(self) -> Kernel:
        """Unless it is careful, it returns 1 if it met a NaN or an overflow that it cannot take."""
        frame, task = Frame(self.problem, self.target), self.task
        b = frame.b
        share = Share(frame.batch, self.depth, frame.begin, frame.end)
        item_bytes = math.prod(w.size for w in task.windows[1:]) * task.weights.in_bytes
        distant = b.let(share.batch >= ceil_div(_DISTANT_BYTES, max(item_bytes, 1)))
        source = replace(frame.source, distant=distant)
        with watching_flag(b, frame.reducer, self.target) as ordinary:
            watched = None if self.is_careful else ordinary
            stage = Stage(
                task, frame.reducer, source, frame.sink, frame.scratch, watched, frame.sink.anchors
            )
            whole = tuple(Span(const(0), size, 0) for size in task.sizes)
            self.strategy.write(b, stage, whole, share)
        return frame.kernel(self.scratch_bytes, (~b.read(ordinary)).cast(INDEX))


def task_of(problem: Problem, target: Target) -> Task:
    return Task.whole(problem.read_axes, Weights.of(problem, target), target)


def candidates(task: Task) -> list[Strategy]:
    """Some strategies sum floats in an order of their own. Prices depend on the batch, so where one
    of those suits such a sum, it has no rival."""
    own_order = [module for module in (scanned, across) if module.suits(task)]
    found: list[Strategy] = [s for module in own_order for s in module.candidates(task)]
    if own_order and not task.weights.exact:
        return [s for s in found if type(s) is type(found[0])]
    shared_order = (unrolled, looped, lines, streamed)
    return [*found, *(s for module in shared_order for s in module.candidates(task))]


def choose(
    problem: Problem, target: Target, least_batch: int | None = None
) -> tuple[Schedule, float]:
    """The schedule, and about how many cycles it will take.

    Given `least_batch`, the schedule is the same for every batch of at least that.
    """
    batch = nominal_batch(problem, least_batch)
    schedule = _choose(in_pairs(problem).with_batch(batch), target)
    return schedule, schedule.strategy.estimate.cycles * problem.batch / batch


def rivals(
    problem: Problem, target: Target, least_batch: int | None = None
) -> list[tuple[float, float, str]]:
    """Cycles, instructions and a description of the best tiling of each strategy that applies."""
    batch = nominal_batch(problem, least_batch)
    task = task_of(in_pairs(problem).with_batch(batch), target)
    groups = itertools.groupby(candidates(task), type)
    best = (cheapest(group, MOST_INSTRUCTIONS, _CALL_CYCLES) for _, group in groups)
    scale = problem.batch / batch
    return sorted(
        (s.estimate.cycles * scale, s.estimate.instructions, s.describe(task)) for s in best
    )


def nominal_batch(problem: Problem, least_batch: int | None) -> int:
    # Batches within a factor of two are scheduled alike, and others mostly get the same kernel.
    return 1 << (least_batch or problem.batch).bit_length() - 1


@lru_cache(maxsize=256)
def _choose(problem: Problem, target: Target) -> Schedule:
    task = task_of(problem, target)
    strategy = cheapest(candidates(task), MOST_INSTRUCTIONS, _CALL_CYCLES)

    steps = list(map(ceil_div, task.sizes, strategy.sides))
    depth = 1
    while depth < len(steps) and strategy.estimate.cycles > _ITEM_CYCLES * math.prod(steps[:depth]):
        depth += 1
    return Schedule(problem.with_batch(strategy.sides[0]), target, strategy, depth)
