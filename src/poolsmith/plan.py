"""From a validated call to a launch: the one road that every front end takes."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

from poolsmith.emit.llvm import KERNEL_NAME, print_kernel
from poolsmith.errors import PoolValueError
from poolsmith.problem.canonical import dense_strides, memory_order
from poolsmith.problem.problem import Problem
from poolsmith.problem.spec import Spec
from poolsmith.runtime.compiler import Library
from poolsmith.runtime.host import host_target, memory_bytes
from poolsmith.runtime.launch import Layout, Record, Work, make_record
from poolsmith.runtime.lock import ENGINE_LOCK
from poolsmith.schedule.choose import Schedule, choose

MOST_KERNELS = 256
#: What one core moves in a cycle from beyond its own cache.
_BYTES_PER_CYCLE = 32


def result_layout(spec: Spec, x: Layout) -> Layout:
    """A dense result in the input's memory order."""
    shape, itemsize = spec.out_shape, spec.out_dtype.itemsize
    # Overcommitted memory would be granted, and the process killed as the kernel filled it.
    if math.prod(size or 1 for size in shape) * itemsize > (
        memory_bytes() if all(shape) else 1 << 62
    ):
        raise PoolValueError(
            f"a {spec.out_dtype} result of shape {shape} is larger than this machine's memory; "
            "check padding and output_size, or pass a memory-mapped array as out="
        )
    counts = [window.count for window in spec.windows]
    strides = dense_strides(counts, memory_order(x.shape, x.strides))
    return Layout(spec.out_dtype, shape, tuple(strides[i] * itemsize for i in spec.kept_axes))


def writes_directly(spec: Spec, x: Layout, out: Layout) -> bool:
    """Whether a kernel can store whole vectors into `out`, with its axes in the input's order."""
    if not out.dtype.isnative:
        return False
    strides, span = _spread_strides(spec, out), None
    for axis in reversed(memory_order(x.shape, x.strides)):
        count, stride = spec.windows[axis].count, strides[axis]
        if count > 1:
            step, misfit = divmod(stride, out.dtype.itemsize)
            if misfit or (step != 1 if span is None else step < span):
                return False
            span = (span or 1) + (count - 1) * step
    return True


def problem_of(spec: Spec, x: Layout, y: Layout) -> Problem:
    in_strides = [stride // x.dtype.itemsize for stride in x.strides]
    out_strides = [stride // y.dtype.itemsize for stride in _spread_strides(spec, y)]
    return spec.problem(memory_order(x.shape, x.strides), in_strides, out_strides)


def plan(spec: Spec, x: Layout, y: Layout, threads: int) -> Record:
    if 0 in y.shape:
        return make_record(Work(), x, y, threads)
    problem = problem_of(spec, x, y)
    with ENGINE_LOCK:
        schedule, cycles = choose(problem, host_target())
    moved = sum(math.prod(array.shape) * array.dtype.itemsize for array in (x, y))
    work = Work(
        partial(_compile, schedule),
        problem.batch,
        schedule.items(problem.batch),
        schedule.scratch_bytes,
        max(cycles, moved / _BYTES_PER_CYCLE),
    )
    return make_record(work, x, y, threads)


def _compile(schedule: Schedule, careful: bool) -> Library:
    with ENGINE_LOCK:  # Callers that need the same kernel then compile it once.
        return _library(schedule, careful)


@lru_cache(maxsize=MOST_KERNELS)
def _library(schedule: Schedule, careful: bool) -> Library:
    text = print_kernel(schedule.kernel(careful), schedule.target)
    return Library(text, schedule.target, [KERNEL_NAME])


def _spread_strides(spec: Spec, y: Layout) -> Sequence[int]:
    """The result's strides, with one for each axis of the input."""
    kept = dict(zip(spec.kept_axes, y.strides, strict=True))
    return [kept.get(axis, 0) for axis in range(len(spec.windows))]
