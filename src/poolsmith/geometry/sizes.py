"""Output sizes and automatic padding."""

from dataclasses import replace
from typing import Literal, TypeAlias

from poolsmith.geometry.window import Window, ceil_div

Padding: TypeAlias = tuple[int, int] | Literal["same", "same_lower"]


def place_windows(
    size: int, kernel: int, stride: int, dilation: int, padding: Padding, ceil_mode: bool
) -> Window:
    """The windows that fit along an axis. Their count may be less than one."""
    window = Window(size, 0, kernel, stride, dilation)
    if isinstance(padding, str):
        count = ceil_div(size, stride)
        total = max(0, window.reach(count) - size)
        before = total // 2 if padding == "same" else total - total // 2
        return replace(window, count=count, before=before, after=total - before)
    before, after = padding
    room = size + before + after - window.extent
    count = (ceil_div(room, stride) if ceil_mode else room // stride) + 1
    if ceil_mode and (count - 1) * stride >= size + before:
        count -= 1
    return replace(window, count=count, before=before, after=after)
