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
    """Along one axis, cell c of `count` leads to `start + c * slope`, and then through `steps`.

    A path of one cell has no steps, and stands for a broadcast.
    """

    count: int
    start: int = 0
    #: -1 within a mirrored pad, and 0 within one that repeats the edge.
    slope: int = 1
    #: From the first pad that bends it. Each is made by `shifted`.
    steps: tuple[Window, ...] = ()

    def through(self, step: Window) -> "Path | None":
        """None if it is plain to see that every cell ends in a constant pad."""
        longer = replace(self, steps=(*self.steps, step))
        is_constant = all(each.fill in ("ignore", "constant") for each in longer.steps)
        if not step.size or (is_constant and not longer.plain):
            return None
        if self.steps or (is_constant and len(longer.plain) < self.count):
            return longer
        last = self.count - 1
        first, end = (step.source(step.position(self.start + c * self.slope)) for c in (0, last))
        # No pad but "wrap" jumps, so the ends show whether all between lie in a line.
        slopes = {"wrap": [self.slope], "edge": [self.slope, 0]}.get(
            step.fill, [self.slope, -self.slope]
        )
        straight = (Path(self.count, first, s) for s in slopes if end - first == s * last)
        return next(straight, longer)

    @property
    def shift(self) -> int:
        """Where cell 0 would end if it met no pad."""
        return self.start - sum(step.before for step in self.steps)

    @property
    def plain(self) -> range:
        """The cells that meet none."""
        first, stop, shift = 0, self.count, self.start
        for step in self.steps:
            shift -= step.before
            if self.slope:
                ends = (-shift * self.slope, (step.size - 1 - shift) * self.slope)
                first, stop = max(first, min(ends)), min(stop, max(ends) + 1)
            elif not 0 <= shift < step.size:
                stop = 0
        return range(first, stop) if first < stop else range(0)

    def as_far_as_pads(self) -> "Path":
        """Without the crops that come last, which move `shift` and nothing else."""
        pads = max(i for i, step in enumerate(self.steps) if step.filled)
        return replace(self, steps=self.steps[: pads + 1])

    def follow(self, cell: Number) -> tuple[Number, Any]:
        """How far from `shift` a cell ends, in steps of `slope`; and whether it has met no
        constant pad. A path with no slope never has steps."""
        cell, inside = cell * self.slope + self.start, True
        for step in self.steps:
            cell = step.position(cell)
            inside, cell = step.is_real(cell) & inside, step.source(cell)
        return (cell - self.shift) * self.slope, inside


def margins(paths: list[Path]) -> tuple[int, int]:
    """How many cells at either end meet a pad on some of these paths, which are equally long."""
    padded = [path for path in paths if path.steps]
    first = max((path.plain.start for path in padded), default=0)
    return first, max((path.count - max(path.plain.stop, first) for path in padded), default=0)
