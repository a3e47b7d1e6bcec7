"""A pooling of sparse pixels. It goes axis by axis, so that each step only merges sorted runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from poolsmith.errors import bad_value
from poolsmith.geometry.keys import Keys, bits_for
from poolsmith.geometry.window import Window
from poolsmith.ir.expr import Number
from poolsmith.problem import arguments
from poolsmith.problem.options import Options
from poolsmith.problem.problem import Axis, Problem
from poolsmith.problem.spec import Spec

#: Dense kernels fold a lone window of so many taps across lanes, and so in an order of their own.
_LEAST_GLOBAL_TAPS = 4


@dataclass(frozen=True)
class AxisStep:
    """The pooling of one spatial axis."""

    #: Those of its input.
    keys: Keys
    axis: int
    window: Window

    @property
    def pooled_keys(self) -> Keys:
        sizes = self.keys.sizes
        return Keys((*sizes[: self.axis], self.window.count, *sizes[self.axis + 1 :]))

    @property
    def keeps_order(self) -> bool:
        """No axis inside it has more than one cell, so its outputs come sorted."""
        return not self.keys.shift(self.axis)

    def row(self, above: Number, output: Number) -> Number:
        """An output's key, without the fields below this axis's."""
        return (above << bits_for(self.window.count)) + output


@dataclass(frozen=True)
class SparseProblem:
    #: The same pooling of one dense image, which has its numbers.
    dense: Problem
    #: One for each spatial axis.
    windows: tuple[Window, ...]
    channels: int
    #: Cells that are not stored take no part. Otherwise they are zeros.
    skips_empty: bool

    @staticmethod
    def of(
        options: Options, shape: tuple[int, ...], dtype: np.dtype[Any], empty: Any
    ) -> tuple["SparseProblem", np.dtype[Any]]:
        """`shape` is that of one image. The dtype of the result comes second."""
        skips = arguments.choice("empty", empty, ("zero", "skip")) == "skip"
        spec = Spec.of(options._replace(axes=tuple(range(len(shape) - 1))), shape, dtype)
        method, windows = spec.method, spec.windows[:-1]
        if method.in_order or (method.custom and not skips):
            rule = "a Reducer needs empty='skip', and must be free to regroup its taps"
            raise bad_value("op", options.op, rule)
        if skips and spec.include_pad:
            raise bad_value(
                "count_include_pad", True, "with empty='skip', only stored pixels count"
            )
        has_zero_for_nothing = method.op in ("sum", "lp") or spec.include_pad or spec.divisor
        if not (skips or has_zero_for_nothing or all(w.always_has_data for w in windows)):
            rule = "some windows hold only padding, and their result would not be zero"
            raise bad_value("padding", options.padding, rule)
        dense = spec.problem([Axis(window, 0, 1) for window in spec.windows], range(len(shape)))
        return SparseProblem(dense, windows, shape[-1], skips), np.dtype(spec.out_dtype.type)

    @property
    def counts_pixels(self) -> bool:
        """Whether a result depends on how many stored pixels its window has."""
        method = self.dense.method
        if self.skips_empty:
            return method.op in ("avg", "custom") and not self.dense.divisor
        return method.op in ("max", "min")

    @cached_property
    def steps(self) -> tuple[AxisStep, ...]:
        """From the outermost axis, as dense kernels sum; but global axes at the end go first."""
        order, first = list(range(len(self.windows))), []
        while (
            order
            and (last := self.windows[order[-1]]).count == 1
            and last.kernel >= _LEAST_GLOBAL_TAPS
        ):
            first.append(order.pop())
        pooled = [axis for axis in first + order if self.windows[axis].pools] or order[-1:]
        keys, steps = Keys(tuple(window.size for window in self.windows)), []
        for axis in pooled:
            steps.append(AxisStep(keys, axis, self.windows[axis]))
            keys = steps[-1].pooled_keys
        return tuple(steps)
