"""The one schedule for devices: a CPU strategy's tile for each work-item, or a cooperative fold."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from poolsmith.ir.expr import const
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I32
from poolsmith.problem.problem import Problem
from poolsmith.schedule import across, looped, unrolled
from poolsmith.schedule.choose import nominal_batch, task_of
from poolsmith.schedule.device.cooperative import Cooperative, cooperative
from poolsmith.schedule.device.grid import at_tile, fits_narrow, tile_bounds, tile_count
from poolsmith.schedule.direct import cheapest
from poolsmith.schedule.frame import Frame
from poolsmith.schedule.overflow import Repair
from poolsmith.schedule.stage import Stage, Strategy
from poolsmith.schedule.task import Task
from poolsmith.target import Target

#: A device's compiler optimises, and so takes far longer over each instruction than LLVM does here.
_MOST_INSTRUCTIONS = 500, 2200
#: Longer code must be this much faster.
_WORTH_WAITING = 1.4
#: A processor that runs a work-group as a loop does better with this many in each.
_CPU_GROUP = 64


@dataclass(frozen=True)
class DeviceSchedule:
    """Everything that shapes a device's kernel. It serves any batch."""

    problem: Problem
    target: Target
    strategy: Strategy | Cooperative

    @cached_property
    def task(self) -> Task:
        return task_of(self.problem, self.target)

    @property
    def group(self) -> int:
        if isinstance(self.strategy, Cooperative):
            return self.strategy.group
        return self.target.work_group or _CPU_GROUP

    def items(self, batch: int) -> int:
        sizes = (batch, *self.task.sizes[1:])
        if isinstance(self.strategy, Cooperative):
            return tile_count(sizes, self.strategy.sides(self.task)) * self.strategy.parts
        return tile_count(sizes, self.strategy.sides)

    def is_narrow(self, batch: int) -> bool:
        """Whether every subscript, position and count fits in 32 bits."""
        axes = self.problem.with_batch(batch).axes
        reach = sum(
            max(axis.window.greatest_number if axis.window.pools else 0, axis.window.size)
            * max(
                1,
                *map(abs, (axis.out_stride, *axis.at_outputs, *(a.stride for a in axis.accesses))),
            )
            for axis in axes
        )
        taps = math.prod(axis.window.kernel for axis in axes)
        return self.problem.position == I32 and fits_narrow(reach, taps, self.items(batch))

    def describe(self) -> str:
        described = self.strategy.describe(self.task)
        if isinstance(self.strategy, Cooperative):
            return described
        return (
            f"{described}; {' x '.join(map(str, self.strategy.sides))} outputs for each work-item"
        )

    def kernel(self) -> Kernel:
        frame, strategy = Frame(self.problem, self.target), self.strategy
        b, task, repair = frame.b, self.task, Repair(frame)
        stage = Stage(
            task, frame.reducer, frame.source, frame.sink, frame.scratch, None, frame.sink.anchors
        )
        if isinstance(strategy, Cooperative):
            strategy.write(b, stage, frame.begin, frame.end)
        else:
            with b.when(frame.begin < frame.end):
                at_tile(
                    b,
                    task,
                    strategy,
                    frame.begin,
                    frame.batch,
                    lambda tile: strategy.write_tile(b, stage, tile),
                )
                repair.write(tile_bounds(task, strategy.sides, frame.begin, frame.batch))
        return frame.kernel(0, const(0))


def choose_for_device(problem: Problem, target: Target) -> DeviceSchedule:
    return _choose(problem.with_batch(nominal_batch(problem, None)), target)


@lru_cache(maxsize=256)
def _choose(problem: Problem, target: Target) -> DeviceSchedule:
    # One work-item would take far too long to repair a large window, so those are always guarded.
    task = task_of(guarded := problem.guarded(), target)
    if target.work_group and (shared := cooperative(task)):
        return DeviceSchedule(guarded.with_batch(shared.sides(task)[0]), target, shared)
    strategy = _tiling(task_of(problem, target))
    return DeviceSchedule(problem.with_batch(strategy.sides[0]), target, strategy)


def _tiling(task: Task) -> Strategy:
    found = _candidates(task)
    short, long = (cheapest(found, most) for most in _MOST_INSTRUCTIONS)
    return long if short.estimate.cycles > _WORTH_WAITING * long.estimate.cycles else short


def _candidates(task: Task) -> list[Strategy]:
    modules = [unrolled, looped, *[across] * (across.suits(task) and not task.target.work_group)]
    found: list[Strategy] = [s for module in modules for s in module.candidates(task)]
    most_outputs: float = math.inf
    if not _lies_in_order(task):
        most_outputs = 1
    elif task.target.work_group:
        # A vector for each work-item, or two where they share rows, keeps accesses together.
        most_outputs = task.weights.lanes * (1 + any(w.overlaps for w in task.windows[:-1]))

    def suits(s: Strategy) -> bool:
        in_lanes = math.prod(s.sides[s.lane_axis :])
        is_together = not task.target.work_group or in_lanes <= task.weights.lanes
        return math.prod(s.sides) <= most_outputs and is_together

    return [_with_tails(task, s) for s in found if suits(s)]


def _lies_in_order(task: Task) -> bool:
    """Whether the result's axes nest as the input's do, so that its vectors mirror memory."""
    span = 1
    for size, stride in zip(task.sizes[::-1], task.out_strides[::-1], strict=True):
        if size > 1 and stride < span:
            return False
        span += (size - 1) * stride
    return True


def _with_tails(task: Task, strategy: Strategy) -> Strategy:
    """A last, partial tile has code of its own."""
    tails = [
        size % side and not w.clipped
        for size, side, w in zip(task.sizes, strategy.sides, task.windows, strict=True)
    ]
    copies = 2 ** sum(map(bool, [strategy.sides[0] > 1, *tails[1:]]))
    return replace(
        strategy,
        estimate=strategy.estimate._replace(instructions=strategy.estimate.instructions * copies),
    )
