"""The nodes of an expression, and the flat program that a whole expression comes to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from poolsmith.arithmetic.formats import FORMATS, Format
from poolsmith.problem import arguments
from poolsmith.problem.canonical import dense_strides

Shape: TypeAlias = tuple[int, ...]

#: By every float. Silencing a warning of overflow is slow.
_SURELY_HELD = 65504


@dataclass(frozen=True, eq=False)
class Step:
    """What a node does, without its operands or its data. Like steps are mostly one object, so
    that programs are quick to compare.

    | `op` | `detail` |
    |---|---|
    | "array" | `Stored` |
    | a ufunc, "where", "cast", a `Fixed` | The formats of the operands and of the result |
    | "pad", "crop" | A one-tap window for each axis |
    | "pool" | `pooling.Pooling` |
    | "gather" | `gradient.Gathering` |
    | "position" | What a step along each axis adds to it |
    | "anchor" | None. Within a gather's term, its operand at the cell that is being summed for |
    | "variable" | Its number, in a reducer that is being traced |
    """

    op: str
    shape: Shape
    dtype: np.dtype[Any]
    detail: Any

    @cached_property
    def format(self) -> Format:
        return FORMATS[self.dtype.name]


class Stored(NamedTuple):
    #: In elements.
    strides: tuple[int, ...]
    byte_swapped: bool = False
    #: Its own strides are not whole elements, so kernels are given a dense copy.
    copied: bool = False


step_of = lru_cache(maxsize=4096)(Step)


class Node:
    __slots__ = ("args", "data", "origin", "step")

    def __init__(
        self, step: Step, args: tuple["Node", ...] = (), data: Any = None, origin: object = None
    ) -> None:
        """Arrays that have the same step and the very same `origin` are read as one."""
        self.step, self.args, self.data, self.origin = step, args, data, origin

    @property
    def shape(self) -> Shape:
        return self.step.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.step.dtype


@lru_cache(maxsize=1024)
def array_step(dtype: np.dtype[Any], shape: Shape, strides: Shape, name: str = "x") -> Step:
    arguments.dtype(f"{name}.dtype", dtype)
    copied = any(stride % dtype.itemsize for stride in strides)
    steps = (
        dense_strides(shape, range(len(shape)))
        if copied
        else (s // dtype.itemsize for s in strides)
    )
    stored = Stored(tuple(steps), not dtype.isnative, copied)
    return step_of("array", shape, np.dtype(dtype.type), stored)


def array_node(array: np.ndarray[Any, Any], name: str = "x") -> Node:
    view = array[...]  # One of our own, which nobody can reshape before it is read.
    return Node(array_step(view.dtype, view.shape, view.strides, name), (), view, array)


def constant(value: float, dtype: np.dtype[Any]) -> Node:
    """Its value is data, and so is no part of any kernel."""
    if abs(value) <= _SURELY_HELD or dtype.kind != "f":
        data = np.array(value, dtype)
    else:
        with np.errstate(over="ignore"):
            data = np.array(value, dtype)
    return Node(_scalar_step(dtype), (), data, data)


@cache
def _scalar_step(dtype: np.dtype[Any]) -> Step:
    return array_step(dtype, (), ())


#: Steps with the numbers of their operands, which come before them. The last is the result.
Program: TypeAlias = tuple[tuple[Step, tuple[int, ...]], ...]


def flattened(*roots: Node) -> tuple[Program, list[Any], list[int]]:
    """The program, in which equal nodes are one; each entry's data; and the roots' numbers."""
    numbers: dict[Node, int] = {}
    known: dict[tuple[Step, tuple[int, ...], int], int] = {}
    data: list[Any] = []
    program, pending = [], list(roots[::-1])
    while pending:
        node = pending[-1]
        for arg in node.args:
            if arg not in numbers:
                pending.append(arg)
                break
        else:
            args = tuple([numbers[arg] for arg in node.args])
            number = numbers[pending.pop()] = known.setdefault(
                (node.step, args, id(node.origin)), len(data)
            )
            if number == len(data):
                program.append((node.step, args))
                data.append(node.data)
    return tuple(program), data, [numbers[root] for root in roots]


def unflattened(program: Program, data: list[Any], leaf: Callable[[Any], Node]) -> Node:
    """Over arrays that may lie otherwise than the program says, as copies do."""
    nodes: list[Node] = []
    for (step, args), array in zip(program, data, strict=True):
        operands = tuple(nodes[arg] for arg in args)
        nodes.append(leaf(array) if step.op == "array" else Node(step, operands))
    return nodes[-1]
