"""A validated call: its windows and numbers for one input shape and dtype, in any layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolsmith.arithmetic.convert import Encoding
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.geometry.window import Window
from poolsmith.problem import arguments, numbers
from poolsmith.problem.canonical import canonical_axes
from poolsmith.problem.options import Options
from poolsmith.problem.problem import Axis, Problem
from poolsmith.problem.windows import resolve_windows


@dataclass(frozen=True)
class Spec:
    op: str
    in_dtype: np.dtype[Any]
    out_dtype: np.dtype[Any]
    encoding: Encoding
    #: One for every axis of the input, pooled or not.
    windows: tuple[Window, ...]
    #: The input's axes that the result keeps.
    kept_axes: tuple[int, ...]
    include_pad: bool
    divisor: int | None

    @staticmethod
    def of(options: Options, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "Spec":
        op = numbers.resolve_op(options)
        out_dtype = numbers.result_dtype(options, op, dtype)
        encoding = numbers.resolve_encoding(options, out_dtype)
        pooled = resolve_windows(options, shape)
        windows = tuple(pooled.get(i, Window.unpooled(size)) for i, size in enumerate(shape))
        keepdims = arguments.flag("keepdims", options.keepdims)
        kept = tuple(i for i in range(len(shape)) if keepdims or i not in pooled)
        divisor = numbers.resolve_divisor(options, op)
        return Spec(op, dtype, out_dtype, encoding, windows, kept, *divisor)

    @property
    def out_shape(self) -> tuple[int, ...]:
        return tuple(self.windows[i].count for i in self.kept_axes)

    def problem(
        self, order: Sequence[int], in_strides: Sequence[int], out_strides: Sequence[int]
    ) -> Problem:
        """Strides count elements, and there is one for each axis of the input."""
        axes = canonical_axes([Axis(self.windows[i], in_strides[i], out_strides[i]) for i in order])
        source, swapped = FORMATS[self.in_dtype.name], not self.in_dtype.isnative
        return Problem(
            self.op, source, swapped, self.encoding, axes, self.include_pad, self.divisor
        )
