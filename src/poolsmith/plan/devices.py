"""The launches on a device: for a problem, and for a whole program."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Protocol

from poolsmith.arithmetic.reducer import Method
from poolsmith.emit.c.dialects import Dialect
from poolsmith.emit.c.kernels import BY_VALUE, DeviceSource, print_device_kernel
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.graph.nodes import Program
from poolsmith.interrupts import uninterrupted
from poolsmith.ir.stmt import Kernel
from poolsmith.lock import ENGINE_LOCK
from poolsmith.plan.layouts import problem_of
from poolsmith.plan.placing import Call, last_uses, placed
from poolsmith.problem.problem import Problem
from poolsmith.problem.spec import Spec
from poolsmith.runtime.launch import Layout
from poolsmith.runtime.queue import Argument, DeviceArray, Queue, Shape
from poolsmith.schedule.device.choose import choose_for_device
from poolsmith.target import Target


class DeviceRecipe(Protocol):
    @property
    def group(self) -> int: ...

    def items(self, batch: int) -> int: ...

    def is_narrow(self, batch: int) -> bool: ...

    def kernel(self) -> Kernel: ...

    def __hash__(self) -> int: ...


class DeviceCall:
    """A recipe for one batch. It has a kernel for each context and alignment of its arrays."""

    def __init__(self, recipe: DeviceRecipe, batch: int) -> None:
        self._recipe, self._narrow, items = recipe, recipe.is_narrow(batch), recipe.items(batch)
        self._shape = Shape(ceil_div(items, recipe.group), recipe.group, (batch, items))
        self._kernels: dict[Hashable, Any] = {}

    @staticmethod
    def of(problem: Problem, target: Target) -> "DeviceCall":
        with ENGINE_LOCK:
            return DeviceCall(choose_for_device(problem, target), problem.batch)

    def __call__(self, queue: Queue, *buffers: Argument) -> None:
        most, alignments = queue.dialect.aligned_bytes, []
        for each in buffers:
            if isinstance(each, DeviceArray):
                alignments.append(math.gcd(most, each.memory + each.offset) if most else 1)
            else:
                alignments.append(BY_VALUE)
        if (kernel := self._kernels.get(key := (queue.context, *alignments))) is None:
            with ENGINE_LOCK:
                source = print_device_kernel(
                    self._recipe.kernel(), queue.dialect, alignments, self._narrow
                )
                kept = _room_for_kernel(queue.context, source)
                kept[:] = kept or [uninterrupted(queue.compile)(source, buffers)]
            kernel = self._kernels[key] = kept[0]
        queue.launch(kernel, buffers, self._shape)


@lru_cache(maxsize=256)
def _room_for_kernel(context: Hashable, source: DeviceSource) -> list[Any]:
    """One serves every batch."""
    return []


def aligned_source(recipe: DeviceRecipe, batch: int, dialect: Dialect) -> DeviceSource:
    """For arrays that are aligned as allocators align them."""
    kernel = recipe.kernel()
    alignments = [dialect.aligned_bytes or 1] * len(kernel.buffers)
    return print_device_kernel(kernel, dialect, alignments, recipe.is_narrow(batch))


def copy(queue: Queue, source: Argument, to: DeviceArray) -> None:
    """A scalar goes everywhere."""
    everywhere = to.layout._replace(strides=(0,) * len(to.layout.shape))
    layout = source.layout if isinstance(source, DeviceArray) else everywhere
    if all(layout.shape):
        _copying(layout, to.layout, queue.target)(queue, source, to)


@lru_cache(maxsize=64)
def _copying(source: Layout, to: Layout, target: Target) -> DeviceCall:
    source, to = (Layout(each.dtype, (1, *each.shape), (0, *each.strides)) for each in (source, to))
    spec = Spec.bare(Method("copy"), to.dtype, list(map(Window.unpooled, to.shape)))
    return DeviceCall.of(problem_of(spec, source, to), target)


class DevicePlan:
    def __init__(self, program: Program, out: Layout | None, target: Target) -> None:
        self._passes = placed(program, out, writes_anywhere=True)
        self._done_with = last_uses(self._passes)
        self._calls = [[_fused(call, target) for call in each.calls] for each in self._passes]

    def run(self, queue: Queue, data: Sequence[Any], out: DeviceArray | None) -> DeviceArray:
        """`data` has the program's arrays, and its scalars on the host. None may overlap `out`."""
        arrays = list(data)
        for each, calls, done_with in zip(self._passes, self._calls, self._done_with, strict=True):
            result = out if out and each is self._passes[-1] else queue.empty(each.layout)
            for call, (launch, starts) in zip(each.calls, calls, strict=True):
                given = zip((result, *(arrays[node] for node in call.arrays)), starts, strict=True)
                launch(queue, *(array.moved(start) if start else array for array, start in given))
            arrays[each.work.target] = result
            for source in done_with:
                arrays[source] = None
        return result


def _fused(call: Call, target: Target) -> tuple[DeviceCall, list[int]]:
    """Arrays are moved to their starts, which shows how they are aligned. The result is first."""
    fusion = call.problem.fusion
    assert fusion is not None
    is_array = [operand.gives == "element" for operand in fusion.operands]
    *starts, corner = call.starts
    fixed = tuple(0 if moved else start for moved, start in zip(is_array, starts, strict=True))
    problem = replace(call.problem, fusion=replace(fusion, starts=(*fixed, 0)))
    return DeviceCall.of(problem, target), [corner, *itertools.compress(starts, is_array)]


device_plan = lru_cache(maxsize=256)(DevicePlan)
