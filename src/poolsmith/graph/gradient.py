"""A pooling's gradient, as an expression: each cell sums a term over the windows that hold it."""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from poolsmith.errors import bad_type, bad_value
from poolsmith.geometry.paths import shifted
from poolsmith.geometry.window import Window
from poolsmith.graph import elementwise
from poolsmith.graph.borders import border_step
from poolsmith.graph.elementwise import apply, cast, where
from poolsmith.graph.nodes import Node, array_node, step_of
from poolsmith.graph.pooling import pool_with
from poolsmith.graph.unpadding import folded_back
from poolsmith.problem import arguments
from poolsmith.problem.options import Narrow, Options
from poolsmith.problem.positions import position_weights
from poolsmith.problem.spec import Spec
from poolsmith.problem.windows import check_transposable

_F32, _F64 = np.dtype(np.float32), np.dtype(np.float64)


class Gathering(NamedTuple):
    """The operands are the term, and the pooling's input, which gives the memory order alone."""

    spec: Spec
    options: Options
    #: The sum is divided by this.
    divisor: int | None


def gradient(x: Node, options: Options, upstream: Node, ties: Any = "first") -> Node:
    """The options must have been checked."""
    ties = arguments.choice("ties", ties, ("first", "all"))
    options = options._replace(return_indices=False)
    spec: Spec = pool_with(x, options).step.detail.spec
    if spec.method.custom:
        raise bad_value("op", options.op, "only the built-in reducers have a gradient")
    for name, chosen in (("x.dtype", x.dtype), ("dtype", spec.out_dtype)):
        if chosen.kind in "biu":
            raise bad_type(name, chosen, "only floats have a gradient")
    if upstream.shape != spec.out_shape:
        rule = f"must be the result's shape, {spec.out_shape}"
        raise bad_value("grad_output.shape", upstream.shape, rule)
    check_transposable(spec.windows)
    working = _F64 if x.dtype == _F64 else _F32
    upstream, options = cast(upstream, working), options._replace(dtype=working.name, clamp=None)
    low, high = spec.encoding.clamp
    if (low, high) != (None, None):
        y = cast(pool_with(x, options), np.dtype(spec.out_dtype.type))
        below, above = (
            apply("less", y, -math.inf if low is None else low),
            apply("greater", y, math.inf if high is None else high),
        )
        upstream = where(apply("logical_or", below, above), 0, upstream)
    if options.pad_mode in ("ignore", "constant"):
        return cast(_Backward(x, spec, options, upstream, ties).of(spec.method.op), x.dtype)
    return cast(_through_repeated_pads(cast(x, working), spec, options, upstream, ties), x.dtype)


def from_indices(x: Node, options: Options, upstream: Node, indices: Node) -> Node:
    """The gradient of an extreme with no filled pads, from its indices. `x` is not read."""
    spec: Spec = pool_with(x, options).step.detail.spec
    backward = _Backward(
        x, spec, options, cast(upstream, _F64 if x.dtype == _F64 else _F32), "first"
    )
    return cast(backward.to_named(indices), x.dtype)


def _position(shape: tuple[int, ...], dtype: np.dtype[Any], steps: dict[int, int]) -> Node:
    along = tuple(steps.get(axis, 0) for axis in range(len(shape)))
    return Node(step_of("position", shape, dtype, along))


def _through_repeated_pads(
    x: Node, spec: Spec, options: Options, upstream: Node, ties: str
) -> Node:
    """Take the gradient for the pads too, and hand each one's back to the cell that it repeats."""
    windows = {axis: spec.windows[axis].normalised() for axis in spec.pooled_axes}
    pads = {i: shifted(w.size, len(w.data), -w.data.start, w.fill) for i, w in windows.items()}
    padded = Node(border_step("pad", x.step, pads), (x,))
    counts = tuple(window.count for window in windows.values())
    unpadded = options._replace(padding=0, pad_mode="ignore", output_size=counts)
    whole = gradient(padded, unpadded, upstream, ties)
    return reduce(lambda node, axis: folded_back(node, axis, pads[axis]), pads, whole)


def _anchor(node: Node) -> Node:
    return Node(step_of("anchor", (), node.dtype, None), (node,))


class _Backward(NamedTuple):
    x: Node
    spec: Spec
    options: Options
    upstream: Node
    ties: str

    def of(self, op: str) -> Node:
        rules: dict[str, Callable[[], Node]] = {
            "sum": self._of_sum,
            "avg": self._of_average,
            "lp": self._of_norm,
        }
        return rules.get(op, self._of_extreme)()

    def _forward(self, x: Node, **changes: Any) -> Node:
        return pool_with(x, self.options._replace(**changes))

    def _gather(self, term: Node, divisor: int | None = None) -> Node:
        detail = Gathering(self.spec, self.options, divisor)
        return Node(step_of("gather", self.x.shape, term.dtype, detail), (term, self.x))

    def _unless_skipped(self, result: Node) -> Node:
        return where(apply("isnan", self.x), 0, result) if self.spec.method.skip_nan else result

    def to_named(self, indices: Node) -> Node:
        """Unsigned indices are tap numbers, and others flat positions."""
        windows = {axis: self.spec.windows[axis] for axis in sorted(self.spec.pooled_axes)}
        are_taps = indices.dtype.kind == "u"
        spans = [Window.unpooled(w.kernel if are_taps else w.size) for w in windows.values()]
        steps = dict(zip(windows, position_weights(spans, None)[0], strict=True))
        if are_taps:
            # Tap numbers that differ still do so once scaled, and moved to the window's corner.
            scale = math.lcm(*(w.dilation for w in windows.values()))
            dtype = np.dtype("i4" if scale * math.prod(w.size for w in spans) < 2**31 else "i8")
            steps = {axis: steps[axis] * scale // w.dilation for axis, w in windows.items()}
            corners = _position(
                indices.shape, dtype, {axis: steps[axis] * w.stride for axis, w in windows.items()}
            )
            first = sum(steps[axis] * w.before for axis, w in windows.items())
            scaled = (
                apply("multiply", cast(indices, dtype), scale)
                if scale > 1
                else cast(indices, dtype)
            )
            indices = apply("add", scaled, apply("subtract", corners, first))
        chosen = apply("equal", indices, _anchor(_position(self.x.shape, indices.dtype, steps)))
        return self._gather(where(chosen, self.upstream, 0))

    def _of_extreme(self) -> Node:
        x = self.x
        if self.ties == "first":
            return self.to_named(self._forward(x, return_indices=Narrow, dtype=None))
        chosen = apply("equal", self._forward(x, dtype=None), _anchor(x))
        if not self.spec.method.skip_nan:
            # NaN is the extreme of every window that holds it.
            chosen = apply("logical_or", chosen, _anchor(apply("isnan", x)))
        return self._gather(where(chosen, self.upstream, 0))

    def _of_sum(self) -> Node:
        return self._unless_skipped(self._gather(self.upstream))

    def _of_average(self) -> Node:
        spec, working = self.spec, self.upstream.dtype
        fixed, varying = _divisors(spec, working)
        counts_nan = spec.method.skip_nan and not spec.divisor
        if fixed and not varying and not counts_nan:
            return self._unless_skipped(self._gather(self.upstream, fixed))
        factors = [*varying, *[cast(fixed, working)] * (fixed != 1 or not varying)]
        divisor = reduce(lambda a, b: apply("multiply", a, b), factors)
        if counts_nan:
            pad_is_nan = int(math.isnan(self.options.pad_value))
            nans = self._forward(
                apply("isnan", self.x), op="sum", count_include_pad=False, pad_value=pad_is_nan
            )
            divisor = apply("subtract", divisor, nans)
        return self._unless_skipped(self._gather(apply("divide", self.upstream, divisor)))

    def _of_norm(self) -> Node:
        """It is sign(x) |x / y|**(p - 1), and zero where x is. The ratio is always in range."""
        x, p = self.x, self.spec.method.p
        if p == math.inf:
            options = self.options._replace(op="max", p=2, pad_value=abs(self.options.pad_value))
            result = self._replace(x=apply("absolute", x), options=options)._of_extreme()
        elif p == 1:
            result = self._gather(self.upstream)
        else:
            # Any other power would magnify the rounding of y.
            y = self._forward(x, dtype=self.upstream.dtype.name if p == 2 else "float64")
            ratio = apply("divide", _anchor(cast(apply("absolute", x), y.dtype)), y)
            share = ratio if p == 2 else elementwise.power(ratio, p - 1)
            result = self._gather(apply("multiply", self.upstream, share))
        signed = apply("multiply", result, apply("sign", cast(x, result.dtype)))
        vanishes = apply("logical_or", apply("equal", x, 0), apply("equal", result, 0))
        return self._unless_skipped(where(vanishes, 0, signed))


@lru_cache(maxsize=32)
def _divisors(spec: Spec, dtype: np.dtype[Any]) -> tuple[int, list[Node]]:
    """The factor that all windows share, and one for each axis along which they differ."""
    fixed, varying = spec.divisor or 1, []
    for axis in () if spec.divisor else spec.pooled_axes:
        window = spec.windows[axis]
        along = window.divisors(spec.include_pad) if window.clipped else np.array([window.kernel])
        if (along == along[0]).all():
            fixed *= int(along[0])
        else:
            varying.append(
                array_node(along.astype(dtype).reshape(-1, *[1] * (len(spec.windows) - 1 - axis)))
            )
    return fixed, varying
