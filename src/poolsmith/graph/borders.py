"""Nodes that add cells at the ends of axes, or take them away."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from poolsmith.errors import bad_value
from poolsmith.geometry.paths import shifted
from poolsmith.geometry.window import Window
from poolsmith.graph.nodes import Node, Step, constant, step_of
from poolsmith.problem import arguments, numbers
from poolsmith.problem.axes import pooled_axes
from poolsmith.problem.options import remembering
from poolsmith.problem.windows import FILLS, check_fill


def pad(x: Node, padding: Any, axes: Any, layout: Any, mode: Any, value: Any) -> Node:
    step, held = _checked_pad(x.step, mode, padding, axes, layout, value)
    return Node(step, (x, constant(held, x.dtype)) if mode == "constant" else (x,))


def crop(x: Node, size: Any, offset: Any, axes: Any, layout: Any) -> Node:
    return Node(_crop_step(x.step, layout, size, offset, axes), (x,))


def border_step(op: str, x: Step, windows: Mapping[int, Window]) -> Step:
    steps = tuple(windows.get(i, Window.unpooled(size)) for i, size in enumerate(x.shape))
    return step_of(op, tuple(step.count for step in steps), x.dtype, steps)


def _axes(x: Step, sizes: Any, axes: Any, layout: Any, verb: str) -> list[int]:
    entries = len(sizes) if arguments.is_sequence(sizes) else None
    return pooled_axes(len(x.shape), axes, layout, entries, verb)


@remembering
def _checked_pad(
    x: Step, mode: Any, padding: Any, axes: Any, layout: Any, value: Any
) -> tuple[Step, float]:
    mode, chosen = arguments.choice("mode", mode, FILLS[1:]), _axes(x, padding, axes, layout, "pad")
    pads, windows = arguments.per_axis("padding", padding, arguments.pads, len(chosen)), {}
    for axis, (before, after) in zip(chosen, pads, strict=True):
        windows[axis] = shifted(x.shape[axis], before + x.shape[axis] + after, before, mode)
        check_fill(axis, windows[axis], "mode")
    return border_step("pad", x, windows), numbers.pad_value("value", value, mode, x.dtype)


@remembering
def _crop_step(x: Step, layout: Any, size: Any, offset: Any, axes: Any) -> Step:
    chosen, natural = _axes(x, size, axes, layout, "crop"), partial(arguments.integer, least=0)
    counts, windows = arguments.per_axis("size", size, natural, len(chosen)), {}
    starts = [(x.shape[axis] - count) // 2 for axis, count in zip(chosen, counts, strict=True)]
    if offset is not None:
        starts = arguments.per_axis("offset", offset, natural, len(chosen))
    for axis, count, start in zip(chosen, counts, starts, strict=True):
        if max(start, 0) + count > x.shape[axis]:
            where = "" if offset is None else f" from offset {start}"
            raise bad_value(
                "size", size, f"{count} cells{where} overrun axis {axis}, which has {x.shape[axis]}"
            )
        windows[axis] = shifted(x.shape[axis], count, -start)
    return border_step("crop", x, windows)
