"""A validated call: its windows and numbers for one input shape and dtype, in any layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolsmith.arithmetic.convert import Encoding
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.reducer import Method
from poolsmith.geometry.window import Window
from poolsmith.ir.types import I32
from poolsmith.problem import arguments, numbers
from poolsmith.problem.canonical import canonical_axes
from poolsmith.problem.method import resolve_divisor, resolve_method, resolve_op
from poolsmith.problem.options import Options
from poolsmith.problem.positions import position_weights
from poolsmith.problem.problem import Axis, Problem
from poolsmith.problem.windows import resolve_windows


@dataclass(frozen=True, eq=False)
class Spec:
    method: Method
    in_dtype: np.dtype[Any]
    out_dtype: np.dtype[Any]
    encoding: Encoding
    #: One for every axis of the input, pooled or not.
    windows: tuple[Window, ...]
    #: In the order that per-axis arguments follow.
    pooled_axes: tuple[int, ...]
    #: The input's axes that the result keeps.
    kept_axes: tuple[int, ...]
    pad_bits: int
    include_pad: bool
    divisor: int | None

    @staticmethod
    def of(options: Options, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "Spec":
        arguments.dtype("x.dtype", dtype)
        op, pooled = resolve_op(options), resolve_windows(options, shape)
        divisor = resolve_divisor(options)
        keepdims = arguments.flag("keepdims", options.keepdims)
        out_dtype = numbers.result_dtype(options, op, dtype)
        return Spec(
            resolve_method(options, dtype, out_dtype),
            dtype,
            out_dtype,
            numbers.resolve_encoding(options, out_dtype),
            tuple(pooled.get(i, Window.unpooled(size)) for i, size in enumerate(shape)),
            tuple(pooled),
            tuple(i for i in range(len(shape)) if keepdims or i not in pooled),
            numbers.pad_bits(options, dtype),
            *divisor,
        )

    @property
    def out_shape(self) -> tuple[int, ...]:
        return tuple(self.windows[i].count for i in self.kept_axes)

    def problem(
        self, order: Sequence[int], in_strides: Sequence[int], out_strides: Sequence[int]
    ) -> Problem:
        """Strides count elements, and there is one for each axis of the input."""
        weights, position = {}, I32
        if self.method.needs_axis_order:
            pooled = sorted(self.pooled_axes)
            windows = [self.windows[i].normalised() for i in pooled]
            found, position = position_weights(windows, self.method.indices)
            weights = dict(zip(pooled, found, strict=True))
        axes = [
            Axis(self.windows[i], in_strides[i], out_strides[i], weights.get(i, 0)) for i in order
        ]
        return Problem(
            self.method,
            FORMATS[self.in_dtype.name],
            not self.in_dtype.isnative,
            self.encoding,
            canonical_axes(axes),
            self.include_pad,
            self.divisor,
            self.pad_bits,
            position,
        )
