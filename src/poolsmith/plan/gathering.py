"""The problems for a gradient: one stride-1 pooling for each phase of the strides."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from poolsmith.arithmetic.reducer import Method
from poolsmith.geometry.phases import border_apart, transposed
from poolsmith.geometry.window import Window
from poolsmith.graph.nodes import Step
from poolsmith.problem.fusion import Fusion
from poolsmith.problem.problem import Access, Axis, Problem
from poolsmith.problem.spec import Spec

_MOST_UNROLLED_TAPS, _ENOUGH_CHANNELS = 16, 8


def _lane_row(axes: Sequence[Axis], order: Sequence[int]) -> int | None:
    """The innermost pooled axis, unless there are enough channels within it to fill the lanes."""
    channels = 1
    for axis in reversed(order):
        if axes[axis].window.pools and channels < _ENOUGH_CHANNELS:
            return axis
        channels *= axes[axis].window.size
    return None


def phase_problems(
    gather: Step, axes: Sequence[Axis], order: Sequence[int], fusion: Fusion, starts: Sequence[int]
) -> Iterator[tuple[Problem, list[int]]]:
    """Each with its starts. The axes have the pooling's windows, and the gradient's strides."""
    forward, _, divisor = gather.detail
    phases = [transposed(axis.window.normalised()) for axis in axes]
    taps = math.prod(max((each.window.kernel for each in along), default=0) for along in phases)
    if (
        fusion.anchors
        and taps > _MOST_UNROLLED_TAPS
        and (row := _lane_row(axes, order)) is not None
    ):
        # These taps are folded in order, by a loop, whose lanes must all be clipped alike.
        phases[row] = [part for each in phases[row] for part in border_apart(each)]
    for chosen in itertools.product(*phases):
        split, moved = [], list(starts)
        for axis, (offsets, period, first, window) in zip(axes, chosen, strict=True):
            at_outputs = tuple(period * stride for stride in axis.at_outputs)
            still = (Access(0),) * len(axis.at_taps)
            split += [
                replace(
                    axis, window=window, out_stride=period * axis.out_stride, at_outputs=at_outputs
                ),
                replace(axis, window=Window.unpooled(len(offsets)), in_stride=0, at_taps=still),
            ]
            for operand, access in zip(fusion.at_taps, axis.at_taps, strict=True):
                moved[operand.number] += first * access.stride
            for operand, stride in zip(fusion.at_outputs, axis.at_outputs, strict=True):
                moved[operand.number] += offsets.start * stride
            moved[-1] += offsets.start * axis.out_stride
        spec = Spec.bare(
            Method("avg" if divisor else "sum", in_order=bool(fusion.anchors)),
            gather.dtype,
            [axis.window for axis in split],
            [2 * axis for axis in forward.pooled_axes],
            divisor,
        )
        yield (
            spec.problem(split, [2 * axis + half for axis in order for half in (0, 1)], fusion),
            moved,
        )
