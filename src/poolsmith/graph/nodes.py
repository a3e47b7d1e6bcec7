"""The nodes of an expression, and the flat program that a whole expression comes to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from poolsmith.arithmetic.formats import FORMATS, Format
from poolsmith.problem import arguments
from poolsmith.problem.options import plain

Shape: TypeAlias = tuple[int, ...]
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Step:
    """What a node does, without its operands or its data. Like steps are mostly one object, so
    that programs are quick to compare.

    | `op` | `detail` |
    |---|---|
    | "array" | `Stored` |
    | a ufunc's name, "where", "cast" | The formats of the operands and of the result |
    | "pad", "crop", "unpad" | A one-tap window for each axis |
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

    @property
    def format(self) -> Format:
        return FORMATS[self.dtype.name]


class Stored(NamedTuple):
    #: In elements.
    strides: tuple[int, ...]
    byte_swapped: bool = False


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
    stored = Stored(tuple(stride // dtype.itemsize for stride in strides), not dtype.isnative)
    return step_of("array", shape, np.dtype(dtype.type), stored)


def array_node(array: np.ndarray[Any, Any], name: str = "x") -> Node:
    view = array[...]  # One of our own, which nobody can reshape before it is read.
    return Node(array_step(view.dtype, view.shape, view.strides, name), (), view, array)


def constant(value: float, dtype: np.dtype[Any]) -> Node:
    """Its value is data, and so is no part of any kernel."""
    data = np.array(value, dtype)
    return Node(array_step(dtype, (), ()), (), data, data)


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


def remembering(build: Callable[..., T]) -> Callable[..., T]:
    """Caches a function that checks a user's arguments, and hands it those as plain values."""

    @lru_cache(maxsize=1024)
    def cached(x: Step, given: tuple[Any, ...], spelling: str) -> T:
        return build(x, *given)

    def call(x: Step, *given: Any) -> T:
        given = plain(given, depth=5)
        try:
            hash(given)
        except TypeError:
            return build(x, *given)
        # To a cache, 2.0 and True would pass for the integers that they equal.
        return cached(x, given, repr(given))

    return call
