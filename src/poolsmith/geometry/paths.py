"""From a cell of an expression, through its pads and crops, to the cell of an array beneath."""

from dataclasses import dataclass, replace
from typing import Any

from poolsmith.geometry.window import Window
from poolsmith.ir.expr import Number


def shifted(size: int, count: int, before: int, fill: str = "ignore") -> Window:
    """A pad, as windows of one tap; or a crop, if `before` is negative."""
    return Window(size, count, before=before, after=count - size - before, fill=fill)


@dataclass(frozen=True)
class Path:
    """Along one axis, cell c of `count` leads to cell `start + c`, and from there through `steps`.

    A path of one cell has no steps, and stands for a broadcast.
    """

    count: int
    start: int = 0
    #: From the first pad that some cell lies in. Each is made by `shifted`.
    steps: tuple[Window, ...] = ()

    def through(self, step: Window) -> "Path | None":
        """None if it is plain to see that every cell ends in a constant pad."""
        longer = replace(self, steps=(*self.steps, step))
        if not self.steps and len(longer.plain) == self.count:
            return Path(self.count, longer.shift)
        repeats = any(each.fill not in ("ignore", "constant") for each in longer.steps)
        if not step.size or not (repeats or longer.plain):
            return None
        return Path(1, step.source(longer.shift)) if self.count == 1 else longer

    @property
    def shift(self) -> int:
        """What is added to the cells that meet no pad."""
        return self.start - sum(step.before for step in self.steps)

    @property
    def plain(self) -> range:
        """Those cells."""
        first, stop, shift = 0, self.count, self.start
        for step in self.steps:
            shift -= step.before
            first, stop = max(first, -shift), min(stop, step.size - shift)
        return range(first, stop) if first < stop else range(0)

    def follow(self, cell: Number) -> tuple[Number, Any]:
        """Where a cell ends, less `shift`, and whether it has met no constant pad."""
        cell, inside = cell + self.start, True
        for step in self.steps:
            cell = step.position(cell)
            inside, cell = step.is_real(cell) & inside, step.source(cell)
        return cell - self.shift, inside


def margins(paths: list[Path]) -> tuple[int, int]:
    """How many cells at either end meet a pad on some of these paths, which are equally long."""
    padded = [path for path in paths if path.steps]
    first = max((path.plain.start for path in padded), default=0)
    return first, max((path.count - max(path.plain.stop, first) for path in padded), default=0)
