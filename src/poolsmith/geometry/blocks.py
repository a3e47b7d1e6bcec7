"""Cuts an axis's outputs into blocks, and groups the blocks that can share code."""

from typing import NamedTuple

from poolsmith.geometry.window import Window, ceil_div


class Run(NamedTuple):
    """Neighbouring blocks of `size` outputs each, whose windows are clipped alike."""

    blocks: range
    size: int


def _interior_blocks(window: Window, outputs: range, block: int) -> range:
    start = ceil_div(max(window.interior.start - outputs.start, 0), block)
    stop = (min(window.interior.stop, outputs.stop) - outputs.start) // block
    return range(start, stop) if start < stop else range(0)


def count_runs(window: Window, outputs: range, block: int) -> int:
    """How many runs there are, without listing what may be billions."""
    interior = _interior_blocks(window, outputs, block)
    return ceil_div(len(outputs), block) - len(interior) + bool(interior)


def runs(window: Window, outputs: range, block: int) -> list[Run]:
    """One run for the whole blocks of interior windows, and one for each other block."""
    interior = _interior_blocks(window, outputs, block)

    def singles(start: int, stop: int) -> list[Run]:
        sizes = ((i, min(block, len(outputs) - i * block)) for i in range(start, stop))
        return [Run(range(i, i + 1), size) for i, size in sizes]

    middle = [Run(interior, block)] if interior else []
    total = ceil_div(len(outputs), block)
    return [*singles(0, interior.start), *middle, *singles(interior.stop, total)]
