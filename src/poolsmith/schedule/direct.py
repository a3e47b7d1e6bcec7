"""Chooses among the strategies that go straight from source to sink."""

from collections.abc import Iterable
from functools import lru_cache

from poolsmith.schedule import across, looped, unrolled
from poolsmith.schedule.stage import Strategy
from poolsmith.schedule.task import Task


def cheapest(
    strategies: Iterable[Strategy], most_instructions: float, other_cycles: float = 0
) -> Strategy:
    """The fastest that is short enough, or the shortest if none is."""
    return min(
        strategies,
        key=lambda s: (
            max(s.estimate.instructions, most_instructions),
            s.estimate.score(other_cycles),
        ),
    )


def direct_candidates(task: Task) -> list[Strategy]:
    strategies = list[Strategy](across.candidates(task)) if across.suits(task) else []
    # `Across` sums floats in its own order, so the batch, which prices depend on, has no say there.
    if task.weights.exact or not strategies:
        strategies += [*unrolled.candidates(task), *looped.candidates(task)]
    return strategies


@lru_cache(maxsize=64)
def choose_direct(task: Task, most_instructions: float) -> Strategy:
    return cheapest(direct_candidates(task), most_instructions)
