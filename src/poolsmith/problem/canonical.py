"""Sorts axes by stride and merges what is contiguous, so that few shapes of problem remain."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from poolsmith.geometry.window import Window
from poolsmith.problem.problem import Access, Axis


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """Axis numbers, outermost first. An axis whose stride says nothing keeps its place."""
    telling = [i for i, size in enumerate(shape) if size > 1 and strides[i] != 0]
    ranked = iter(sorted(telling, key=lambda i: -abs(strides[i])))
    return [next(ranked) if i in telling else i for i in range(len(shape))]


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    strides, step = [0] * len(shape), 1
    for i in reversed(order):
        strides[i] = step
        step *= max(shape[i], 1)
    return strides


def canonical_axes(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """The fewest axes that do the work of ones in memory order, with a batch axis first."""
    merged: list[Axis] = []
    for axis in reversed([_simplified(axis) for axis in axes]):
        if axis.window == Window.unpooled(1):
            continue
        if axis.window.count == 1:
            # The stride of a lone output can be anything, so it is made that of a dense result.
            inner = merged[0].window.count * merged[0].out_stride if merged else 1
            axis = replace(axis, out_stride=inner)
        if merged and (both := _merged(axis, merged[0])):
            merged[0] = both
        else:
            merged.insert(0, axis)
    if not merged:
        return (_lone_batch(axes[0], 1, 1),)
    if merged[0].window.pools or merged[0].weight:
        # These strides are those of a dense batch, so that batches of one share its kernel.
        window, first = merged[0].window, merged[0]
        strides = window.size * abs(first.in_stride), window.count * first.out_stride
        merged.insert(0, _lone_batch(first, *strides))
    return tuple(merged)


def _lone_batch(like: Axis, in_stride: int, out_stride: int) -> Axis:
    still = (Access(0),) * len(like.at_taps), (0,) * len(like.at_outputs)
    return Axis(Window.unpooled(1), in_stride, out_stride, 0, *still)


def _simplified(axis: Axis) -> Axis:
    window = axis.window.normalised()
    if axis.weight:
        return replace(axis, window=window)
    if window.kernel == 1 and not window.clipped:
        # Windows of one cell only step through the input.
        return axis.stepping(Window.unpooled(window.count), window.stride)
    if window.count == 1 and not window.clipped:
        # One window is global over the cells that it reads.
        taps = window.kernel
        return axis.stepping(Window(taps, 1, taps, taps), window.dilation)
    return replace(axis, window=window)


def _can_absorb(window: Window) -> bool:
    return window.is_regular and window.dilation == 1 and window.is_plain


def _merged(outer: Axis, inner: Axis) -> Axis | None:
    size = inner.window.size

    def follow_on(strides: Callable[[Axis], Sequence[int]]) -> bool:
        return all(a == b * size for a, b in zip(strides(outer), strides(inner), strict=True))

    if (
        outer.weight
        or inner.weight
        or not follow_on(lambda axis: [axis.in_stride, *(a.stride for a in axis.at_taps)])
    ):
        return None
    if not outer.window.pools and not inner.window.pools:
        if follow_on(lambda axis: [axis.out_stride, *axis.at_outputs]):
            return replace(inner, window=Window.unpooled(outer.window.size * size))
    elif inner.window.is_global and outer.window.pools and _can_absorb(outer.window):
        window = outer.window.absorbing(size)
        return replace(
            inner, window=window, out_stride=outer.out_stride, at_outputs=outer.at_outputs
        )
    return None
