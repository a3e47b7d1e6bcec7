"""How a call's arrays lie in memory, and the canonical problem that this makes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from poolsmith.errors import PoolValueError
from poolsmith.problem.canonical import dense_strides, memory_order
from poolsmith.problem.problem import Axis, Problem
from poolsmith.problem.spec import Spec
from poolsmith.runtime.host import memory_bytes
from poolsmith.runtime.launch import Layout

_USE_OUT = "check the sizes and padding, or pass a memory-mapped array as out="


def check_fits_memory(shape: Sequence[int], dtype: np.dtype[Any], advice: str = _USE_OUT) -> None:
    # Overcommitted memory would be granted, and the process killed as the kernel filled it.
    most = memory_bytes() if all(shape) else 1 << 62
    if math.prod(size or 1 for size in shape) * dtype.itemsize > most:
        raise PoolValueError(
            f"a {dtype} array of shape {tuple(shape)} is larger than this machine's memory; "
            + advice
        )


def dense_layout(dtype: np.dtype[Any], shape: Sequence[int], order: Sequence[int]) -> Layout:
    check_fits_memory(shape, dtype)
    strides = (stride * dtype.itemsize for stride in dense_strides(shape, order))
    return Layout(dtype, tuple(shape), tuple(strides))


def result_layout(spec: Spec, x: Layout) -> Layout:
    """A dense result in the input's memory order."""
    counts = [window.count for window in spec.windows]
    strides = dense_layout(spec.out_dtype, counts, memory_order(x.shape, x.strides)).strides
    return Layout(spec.out_dtype, spec.out_shape, tuple(strides[i] for i in spec.kept_axes))


def index_layout(spec: Spec, y: Layout) -> Layout:
    dtype = spec.index_dtype
    check_fits_memory(y.shape, dtype)
    return Layout(dtype, y.shape, tuple(s // y.dtype.itemsize * dtype.itemsize for s in y.strides))


def is_in_order(out: Layout, order: Sequence[int]) -> bool:
    """Whether a kernel that goes through the axes in this order can store whole vectors there."""
    span = None
    for axis in reversed(order):
        if out.shape[axis] > 1:
            step, misfit = divmod(out.strides[axis], out.dtype.itemsize)
            if misfit or (step != 1 if span is None else step < span):
                return False
            span = (span or 1) + (out.shape[axis] - 1) * step
    return out.dtype.isnative


def writes_directly(spec: Spec, x: Layout, out: Layout) -> bool:
    spread = Layout(out.dtype, tuple(w.count for w in spec.windows), _spread_strides(spec, out))
    return is_in_order(spread, memory_order(x.shape, x.strides))


def problem_of(spec: Spec, x: Layout, y: Layout) -> Problem:
    in_strides = [stride // x.dtype.itemsize for stride in x.strides]
    out_strides = [stride // y.dtype.itemsize for stride in _spread_strides(spec, y)]
    axes = list(map(Axis, spec.windows, in_strides, out_strides))
    return spec.problem(axes, memory_order(x.shape, x.strides))


def _spread_strides(spec: Spec, y: Layout) -> tuple[int, ...]:
    """The result's strides, with one for each axis of the input."""
    kept = dict(zip(spec.kept_axes, y.strides, strict=True))
    return tuple(kept.get(axis, 0) for axis in range(len(spec.windows)))
