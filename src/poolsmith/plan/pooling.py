"""The launch for a problem: on a kernel of its own, or for a passing shape on a shared one."""

import math
from collections import Counter
from collections.abc import Hashable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from poolsmith.lock import ENGINE_LOCK
from poolsmith.plan.kernels import compiled
from poolsmith.problem.problem import Problem
from poolsmith.runtime.host import host_target
from poolsmith.runtime.launch import Layout, Record, Work, make_record
from poolsmith.schedule.choose import choose
from poolsmith.schedule.indirect import Indirect, as_image

#: What one core moves in a cycle from beyond its own cache.
BYTES_PER_CYCLE = 32
#: Once a family has had this many shapes, a new one gets its own kernel only by coming back.
_SHAPES_TO_SUSPECT, _CALLS_TO_PROVE = 3, 3
_MOST_SHAPES_COUNTED = 4096
#: A call that moves more than this repays compiling at once.
_BYTES_TO_COMPILE = 256 << 20


def bytes_moved(*arrays: Layout) -> int:
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays)


def specialised(
    problem: Problem,
    x: Layout,
    y: Layout,
    threads: int,
    least_batch: int | None = None,
    borrows: bool = False,
) -> Record:
    return make_record(_work(problem, least_batch), x, y, threads, borrows)


def _work(problem: Problem, least_batch: int | None, is_careful: bool = False) -> Work:
    with ENGINE_LOCK:
        schedule, cycles = choose(problem, host_target(), least_batch)
        schedule = schedule.careful() if is_careful else schedule
        weights = schedule.task.weights
    moved = (
        math.prod(axis.window.size for axis in problem.axes if axis.in_stride)
        * weights.in_bytes
        // (1 + schedule.problem.in_pairs)
    )
    moved += math.prod(axis.window.count for axis in problem.axes) * weights.out_bytes
    return Work(
        partial(compiled, schedule),
        problem.batch,
        schedule.items(problem.batch),
        schedule.scratch_bytes,
        max(cycles, moved / BYTES_PER_CYCLE),
        partial(_work, problem, least_batch, is_careful=True),
    )


@lru_cache(maxsize=32)
def _history(family: Indirect, caller: Hashable) -> tuple[Indirect, Counter[Problem]]:
    """The family's one instance, which keeps what it has worked out, and the calls per shape."""
    return family, Counter()


def provisional(
    problem: Problem, x: Layout, y: Layout, threads: int, caller: Hashable, borrows: bool
) -> tuple[Record, tuple[np.ndarray[Any, Any], ...]] | None:
    """A launch and its tables, if this shape is one of a caller's many that have yet to repeat."""
    if (image := as_image(problem)) is None or bytes_moved(x, y) > _BYTES_TO_COMPILE:
        return None
    with ENGINE_LOCK:
        family, calls = _history(Indirect.family_of(problem, image, host_target()), caller)
        shape = problem.with_batch(1)
        if len(calls) >= _MOST_SHAPES_COUNTED:
            del calls[next(iter(calls))]
        calls[shape] += (
            1 if shape in calls or len(calls) >= _SHAPES_TO_SUSPECT else _CALLS_TO_PROVE + 1
        )
        if calls[shape] > _CALLS_TO_PROVE or not family.serves(problem, image):
            return None
    items, cycles = problem.batch * image.rows.window.count, 2 * bytes_moved(x, y) / BYTES_PER_CYCLE
    scratch, careful = family.scratch_bytes(image), partial(_work, problem, None, is_careful=True)
    work = Work(partial(compiled, family), problem.batch, items, scratch, cycles, careful)
    return make_record(work, x, y, threads, borrows), family.tables(image)
