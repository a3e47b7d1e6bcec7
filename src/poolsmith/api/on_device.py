"""Poolings, programs and unpooling on an OpenCL or CUDA device."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arrays.devices import Session
from poolsmith.errors import PoolValueError, bad_type
from poolsmith.geometry.window import Window
from poolsmith.graph.nodes import Program, array_step
from poolsmith.plan import layouts
from poolsmith.plan.devices import DeviceCall, copy, device_plan
from poolsmith.problem.canonical import memory_order
from poolsmith.problem.options import Options, remembering
from poolsmith.problem.spec import Spec
from poolsmith.runtime.launch import Layout
from poolsmith.runtime.queue import DeviceArray
from poolsmith.schedule.device.scatter import DeviceScatter, ScatterAxis
from poolsmith.target import Target


class _Pooling:
    def __init__(self, x: Layout, op: Any, *given: Any) -> None:
        options = Options(op, *given)
        spec = Spec.of(options, x.shape, x.dtype)
        if not spec.out_dtype.isnative:
            raise bad_type("dtype", options.dtype, "a device cannot write byte-swapped results")
        self._spec, self._x, self.result = spec, x, layouts.result_layout(spec, x)
        self.indices = layouts.index_layout(spec, self.result) if spec.method.indices else None
        self.call = lru_cache(maxsize=8)(self._call)

    def _call(self, y: Layout, target: Target) -> DeviceCall:
        return DeviceCall.of(layouts.problem_of(self._spec, self._x, y), target)


_checked = remembering(_Pooling)


def pool(session: Session, x: Any, out: Any, given: Sequence[Any]) -> Any:
    queue, source = session.queue, session.taken(x, "x")
    pooling = _checked(source.layout, *given)
    to = session.destination(out, pooling.result.shape, pooling.result.dtype)
    # Indices are laid out as the result is.
    is_direct = to and not pooling.indices and not queue.overlap(source, to)
    y = to if to and is_direct else queue.empty(pooling.result)
    indices = [queue.empty(pooling.indices)] if pooling.indices else []
    if all(y.layout.shape):
        pooling.call(y.layout, queue.target)(queue, source, y, *indices)
    if to and not is_direct:
        copy(queue, y, to)
    pooled = session.given_back(y, out)
    if not indices:
        return pooled
    may_narrow = math.prod(source.layout.shape) < 2**31
    return pooled, session.given_back(indices[0], None, may_narrow)


def evaluate(session: Session, program: Program, data: Sequence[Any], out: Any) -> Any:
    arrays = [None if each is None else _operand(session, each) for each in data]
    for (step, _), array in zip(program, arrays, strict=True):
        if isinstance(array, DeviceArray) and array.layout[:2] != (step.dtype, step.shape):
            raise PoolValueError(
                "an array's shape or dtype has changed since it joined the expression"
            )
    # An array that was uploaded may lie otherwise than it did.
    program = tuple(
        (array_step(*array.layout) if isinstance(array, DeviceArray) else step, args)
        for (step, args), array in zip(program, arrays, strict=True)
    )
    queue, last = session.queue, program[-1][0]
    to = session.destination(out, last.shape, last.dtype, "astype()")
    is_direct = to and not any(isinstance(a, DeviceArray) and queue.overlap(a, to) for a in arrays)
    direct = to if is_direct else None
    result = device_plan(program, direct and direct.layout, queue.target).run(queue, arrays, direct)
    if to and not is_direct:
        copy(queue, result, to)
    return session.given_back(result, out)


def _operand(session: Session, array: Any) -> Any:
    if isinstance(array, np.ndarray) and not array.ndim and array.dtype.isnative:
        return array
    return session.taken(array, "operand")


def scatter(
    session: Session,
    y: DeviceArray,
    indices: DeviceArray,
    shape: Sequence[int],
    windows: dict[int, Window],
    zero: int,
    checks: bool,
) -> tuple[Any, int | None]:
    """`windows` has the pooled axes. If it `checks`, it waits, to give any index that is bad."""
    queue, (dtype, counts, strides) = session.queue, y.layout
    if checks and queue.is_recording():
        raise PoolValueError(
            "a captured graph cannot wait to check the indices; pass check_indices=False"
        )
    result = queue.empty(layouts.dense_layout(dtype, shape, memory_order(counts, strides)))
    copy(queue, np.array(zero, dtype), result)
    if not (all(shape) and all(counts)):
        return session.given_back(result), None
    steps = (
        [s // each.layout.dtype.itemsize for s in each.layout.strides]
        for each in (y, result, indices)
    )
    axes = tuple(
        ScatterAxis(windows.get(axis, Window.unpooled(shape[axis])), axis in windows, each)
        for axis, each in enumerate(zip(*steps, strict=True))
    )
    index_type = FORMATS[indices.layout.dtype.name].storage
    call = _scattering(DeviceScatter(dtype.itemsize, index_type, axes, queue.target, False, checks))
    if not checks:
        call(queue, y, result, indices)
        return session.given_back(result), None
    no_cell = np.array(-1).astype(indices.layout.dtype)
    report, stray = queue.empty(Layout(no_cell.dtype, (), ())), no_cell.copy()
    copy(queue, no_cell, report)
    call(queue, y, result, indices, report)
    queue.read(report, stray)
    return session.given_back(result), None if stray == no_cell else stray.item()


@lru_cache(maxsize=32)
def _scattering(recipe: DeviceScatter) -> DeviceCall:
    return DeviceCall(recipe, 1)
