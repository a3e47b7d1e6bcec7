"""Chooses among the strategies that go straight from source to sink."""

from collections.abc import Iterable
from functools import lru_cache

from poolsmith.schedule import looped, unrolled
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


@lru_cache(maxsize=64)
def choose_direct(task: Task, most_instructions: float) -> Strategy:
    """For a stage within another strategy. All of these sum floats in the same order."""
    return cheapest([*unrolled.candidates(task), *looped.candidates(task)], most_instructions)
