"""The vectorised kernels as one object file, which needs nothing else to link."""

from collections.abc import Sequence
from typing import Any

from poolsmith.arithmetic.reducers import build_reducer
from poolsmith.emit.llvm.library import Entry, print_library
from poolsmith.export import c
from poolsmith.export.layers import Layer
from poolsmith.runtime.compiler import compile_object
from poolsmith.runtime.host import named_target
from poolsmith.schedule.choose import choose
from poolsmith.target import Target


def library(
    name: str, layers: Sequence[Layer], triple: Any = None, cpu: Any = None
) -> dict[str, str | bytes]:
    target = named_target(triple, cpu)
    entries = [_entry(f"{name}_{layer.identifier}", layer, target) for layer in layers]
    note = f" Link with {name}.o, which is for {target.cpu} on {target.triple}."
    return {
        f"{name}.h": c.header(name, layers, [entry.scratch_bytes for entry in entries], note),
        f"{name}.o": compile_object(print_library(entries, target), target),
    }


def _entry(symbol: str, layer: Layer, target: Target) -> Entry:
    if not layer.options:
        return Entry(symbol, [layer.scalar_kernel(target)], layer.takes_batch, layer.planes, 1, 1)
    schedule, _ = choose(layer.problem, target, layer.planes)
    kernels = [schedule.kernel()]
    reducer = build_reducer(layer.problem.numerics, target)
    if reducer.shortcut or reducer.may_overflow:
        kernels.append(schedule.careful().kernel())
    side = schedule.strategy.sides[0]
    return Entry(symbol, kernels, layer.takes_batch, layer.planes, side, schedule.items(side))
