"""Poolings, programs and unpooling on an OpenCL or CUDA device."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arrays.devices import Session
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


class _Pooling(NamedTuple):
    spec: Spec
    #: The result's, and that of any indices.
    layouts: list[Layout]


@remembering
def _checked(x: Layout, op: Any, *given: Any) -> _Pooling:
    options = Options(op, *given)
    spec = Spec.of(options, x.shape, x.dtype)
    if not spec.out_dtype.isnative:
        spec = Spec.of(options._replace(dtype=spec.out_dtype.type), x.shape, x.dtype)
    y = layouts.result_layout(spec, x)
    return _Pooling(spec, [y, layouts.index_layout(spec, y)] if spec.method.indices else [y])


@lru_cache(maxsize=256)
def _call(spec: Spec, x: Layout, y: Layout, target: Target) -> DeviceCall:
    return DeviceCall.of(layouts.problem_of(spec, x, y), target)


def pool(session: Session, x: Any, out: Any, given: Sequence[Any]) -> Any:
    queue, source = session.queue, session.taken(x, "x")
    spec, wanted = _checked(source.layout, *given)
    to = session.destination(out, spec.out_shape, spec.out_dtype)
    # Indices are laid out as the result is.
    is_direct = to and not wanted[1:] and not queue.overlap(source, to)
    results = [to] if to and is_direct else list(map(queue.empty, wanted))
    if all(spec.out_shape):
        # An empty input has no memory, but a kernel must be given some.
        read = source if all(source.layout.shape) else results[0]._replace(layout=source.layout)
        _call(spec, source.layout, results[0].layout, queue.target)(queue, read, *results)
    if to and not is_direct:
        copy(queue, results[0], to)
    pooled = session.given_back(results[0], out)
    return (pooled, session.given_back(results[1])) if wanted[1:] else pooled


def evaluate(session: Session, program: Program, data: Sequence[Any], out: Any) -> Any:
    arrays = [None if each is None else _operand(session, each) for each in data]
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
) -> Any:
    """`windows` has the pooled axes."""
    queue, (dtype, counts, strides) = session.queue, y.layout
    result = queue.empty(layouts.dense_layout(dtype, shape, memory_order(counts, strides)))
    copy(queue, np.array(zero, dtype), result)
    if all(shape) and all(counts):
        steps = (
            [s // each.layout.dtype.itemsize for s in each.layout.strides]
            for each in (y, result, indices)
        )
        axes = tuple(
            ScatterAxis(windows.get(axis, Window.unpooled(shape[axis])), axis in windows, each)
            for axis, each in enumerate(zip(*steps, strict=True))
        )
        index_type = FORMATS[indices.layout.dtype.name].storage
        _scattering(DeviceScatter(dtype.itemsize, index_type, axes, queue.target))(
            queue, y, result, indices
        )
    return session.given_back(result)


@lru_cache(maxsize=32)
def _scattering(recipe: DeviceScatter) -> DeviceCall:
    return DeviceCall(recipe, 1)
