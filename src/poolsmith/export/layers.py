"""What is exported: one pooling or unpooling, over arrays in row-major order."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from poolsmith.arithmetic.formats import FORMATS
from poolsmith.errors import bad_value
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import Type
from poolsmith.problem.canonical import dense_strides
from poolsmith.problem.options import Options
from poolsmith.problem.problem import Axis, Problem
from poolsmith.problem.spec import Spec
from poolsmith.quant import Quant
from poolsmith.schedule.portable.choose import portable_kernel
from poolsmith.schedule.portable.unpooling import unpooling_kernel
from poolsmith.target import PORTABLE, Target

#: A machine of 32 bits can then count them.
_MOST_ELEMENTS = 2**31 - 1


class Argument(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    #: With a batch of one, if that is given at run time.
    shape: tuple[int, ...]
    is_written: bool
    quant: Quant | None = None

    @property
    def type(self) -> Type:
        return FORMATS[self.dtype.name].storage

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Layer:
    identifier: str
    #: What it comes from, as the text of a comment.
    title: str
    dtype: np.dtype[Any]
    #: It starts with None if the batch is given at run time.
    given_shape: tuple[int | None, ...]
    #: None for an unpooling, which has the sides of its result instead.
    options: Options | None
    unpooled: tuple[Any, ...] = ()
    disputes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.takes_batch and self.options and 0 in self.spec.pooled_axes:
            raise bad_value("shape", self.given_shape, "an axis that is pooled needs a size")
        for each in self.arguments:
            if not 0 < each.size <= _MOST_ELEMENTS:
                raise bad_value(
                    f"the shape of the {each.name}", each.shape, "must have 1 to 2**31 - 1 elements"
                )

    @property
    def takes_batch(self) -> bool:
        return self.given_shape[0] is None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(1 if size is None else size for size in self.given_shape)

    @cached_property
    def spec(self) -> Spec:
        assert self.options
        return Spec.of(self.options, self.shape, self.dtype)

    @cached_property
    def arguments(self) -> list[Argument]:
        """In the order in which every function takes them."""
        if not self.options:
            return [
                Argument("input", self.dtype, self.shape, False),
                Argument("output", self.dtype, (*self.shape[:2], *self.unpooled), True),
                Argument("indices", np.dtype(np.int64), self.shape, False),
            ]
        spec, method = self.spec, self.spec.method
        found = [
            Argument("input", self.dtype, self.shape, False, method.quant),
            Argument(
                "output", np.dtype(spec.out_dtype.type), spec.out_shape, True, method.out_quant
            ),
        ]
        if method.indices:
            found.append(Argument("indices", spec.index_dtype, spec.out_shape, True))
        return found

    @cached_property
    def problem(self) -> Problem:
        """For a batch of one. It is made for two, so that the batch is not merged away."""
        assert self.options
        shape = (2, *self.shape[1:]) if self.takes_batch else self.shape
        spec, order = Spec.of(self.options, shape, self.dtype), range(len(shape))
        steps = (dense_strides(sizes, order) for sizes in (shape, [w.count for w in spec.windows]))
        problem = spec.problem(list(map(Axis, spec.windows, *steps)), order)
        return problem.with_batch(problem.batch // (1 + self.takes_batch))

    @property
    def planes(self) -> int:
        """For a batch of one. It is these that a kernel counts."""
        return self.problem.batch if self.options else math.prod(self.shape[:2])

    def scalar_kernel(self, target: Target = PORTABLE) -> Kernel:
        """Its items are planes."""
        if self.options:
            return portable_kernel(self.problem)
        values, cells = (each.size // self.planes for each in self.arguments[:2])
        return unpooling_kernel(self.arguments[0].type, values, cells, target)

    def description(self) -> list[str]:
        """Lines for a comment."""
        lines = [f"{self.title}: {self._summary()}.", ""]
        for each in self.arguments:
            sizes = ["batch", *each.shape[1:]] if self.takes_batch else each.shape
            held = " as bits" * FORMATS[each.dtype.name].is_half
            lines.append(f"- `{each.name}`: {' x '.join(map(str, sizes))} {each.dtype.name}{held}")
        return lines + [
            line for each in self.disputes for line in ("", f"Runtimes disagree: {each}.")
        ]

    def _summary(self) -> str:
        if not self.options:
            return "puts values where their indices say, among zeros"
        spec = self.spec
        windows, name = [spec.windows[axis] for axis in spec.pooled_axes], spec.method.op
        parts = [f"{name} pooling of axes {', '.join(map(str, spec.pooled_axes))}"]
        if not all(window.is_regular for window in windows):
            return f"adaptive {parts[0]}"
        for key in ("kernel", "stride", "dilation"):
            sizes = [getattr(window, key) for window in windows]
            parts += [f"{key} {'x'.join(map(str, sizes))}"] * (key != "dilation" or max(sizes) > 1)
        pads = " ".join(f"({window.before},{window.after})" for window in windows)
        return "; ".join([*parts, f"pads {pads}"])
