"""A validated call: its windows and numbers for one input shape and dtype, in any layout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from poolsmith.arithmetic.convert import Encoding
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.reducer import Method
from poolsmith.geometry.window import Window
from poolsmith.ir.types import I32, Type
from poolsmith.problem import arguments, numbers
from poolsmith.problem.canonical import canonical_axes
from poolsmith.problem.fusion import Fusion
from poolsmith.problem.method import resolve_divisor, resolve_method, resolve_op
from poolsmith.problem.options import Options
from poolsmith.problem.positions import index_type, position_weights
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
        if options.threads is not None:
            arguments.positive("threads", options.threads)
        if options.backend is not None:
            arguments.choice("backend", options.backend, arguments.BACKENDS)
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

    @staticmethod
    def bare(
        method: Method,
        dtype: np.dtype[Any],
        windows: Sequence[Window],
        pooled: Sequence[int] = (),
        divisor: int | None = None,
    ) -> "Spec":
        """One that no user called for, and which keeps its dtype."""
        encoding, kept = Encoding(FORMATS[dtype.name]), tuple(range(len(windows)))
        return Spec(
            method, dtype, dtype, encoding, tuple(windows), tuple(pooled), kept, 0, False, divisor
        )

    @property
    def out_shape(self) -> tuple[int, ...]:
        return tuple(self.windows[i].count for i in self.kept_axes)

    @property
    def index_dtype(self) -> np.dtype[Any]:
        taps = math.prod(window.kernel for window in self.windows)
        type = index_type(self.method.indices, taps, self._positions()[1])
        return np.dtype(f"{type.kind}{type.bits}")

    def _positions(self, axes: Sequence[Axis] = ()) -> tuple[dict[int, int], Type]:
        if not self.method.needs_axis_order:
            return {}, I32
        pooled = sorted(self.pooled_axes)
        windows = [(axes[i].window if axes else self.windows[i]).normalised() for i in pooled]
        weights, type = position_weights(windows, self.method.indices)
        return dict(zip(pooled, weights, strict=True)), type

    def problem(
        self, axes: Sequence[Axis], order: Sequence[int], fusion: Fusion | None = None
    ) -> Problem:
        """There is an axis for each of the input's, and `order` lists them from the outermost."""
        weights, position = self._positions(axes)
        return Problem(
            self.method,
            FORMATS[self.in_dtype.name],
            not self.in_dtype.isnative,
            self.encoding,
            canonical_axes([replace(axes[i], weight=weights.get(i, 0)) for i in order]),
            self.include_pad,
            self.divisor,
            self.pad_bits,
            position,
            fusion,
        )
