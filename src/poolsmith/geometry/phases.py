"""The transpose of regular windows, for gradients.

Cell q*stride + r is held by windows that depend on its phase r alone, shifted by q. So each phase
is an ordinary pooling, of stride 1, over the outputs; and neighbouring phases are often the same.
"""

import itertools
import math
from typing import NamedTuple

from poolsmith.geometry.bins import adaptive
from poolsmith.geometry.window import Window, ceil_div


class Phases(NamedTuple):
    """Cells q*period + r, for r in `offsets`, gather from window q of `window`.

    That runs over the outputs from `first_output` on.
    """

    offsets: range
    period: int
    first_output: int
    window: Window


def transposed(window: Window) -> list[Phases]:
    """Phases that are in no window are left out."""
    if not window.is_regular:
        return [Phases(range(1), 1, 0, adaptive(window.count, window.size))]
    period = window.stride
    step = window.dilation // math.gcd(period, window.dilation)

    def gather(offset: int) -> tuple[int, Window] | None:
        # Relative to q, the windows that have a tap on this phase, as far as they can exist.
        cells, cell = ceil_div(window.size - offset, period), offset + window.before
        start = max(ceil_div(cell - window.extent + 1, period), 1 - cells)
        nearby = range(start, min(cell // period + 1, window.count))
        first = next((j for j in nearby if (cell - j * period) % window.dilation == 0), None)
        if first is None:
            return None
        skipped, taps = max(first, 0), len(range(first, nearby.stop, step))
        return skipped, Window(window.count - skipped, cells, taps, 1, step, skipped - first)

    found = []
    stretches = itertools.pairwise(_changes(window))
    for shared, group in itertools.groupby(stretches, lambda stretch: gather(stretch[0])):
        starts, stops = zip(*group, strict=True)
        if shared:
            found.append(Phases(range(starts[0], stops[-1]), period, *shared))
    return found


def covers(window: Window) -> bool:
    """Whether every cell is in one of the phases."""
    found = transposed(window.normalised())
    return sum(len(phases.offsets) * phases.window.count for phases in found) == window.size


def _changes(window: Window) -> list[int]:
    """The phases that may gather otherwise than the one before, and the end of the phases."""
    cells = [-window.before, window.extent - window.before, window.size]
    if window.dilation > 1:
        taps = range(min(window.kernel, window.stride))
        cells += [window.position(0, tap) + after for tap in taps for after in (0, 1)]
    end = min(window.stride, window.size)
    return sorted({0, end, *(min(cell % window.stride, end) for cell in cells)})


def border_apart(phases: Phases) -> list[Phases]:
    """The same, with the windows that are clipped at either end apart from those between."""
    offsets, period, first, window = phases
    inside = window.interior
    parts = filter(None, (range(inside.start), inside, range(inside.stop, window.count)))
    found = []
    for part in parts:
        if not inside or not (cropped := window.cropped(part)):
            return [phases]
        shift = part.start * period
        moved = range(offsets.start + shift, offsets.stop + shift)
        found.append(Phases(moved, period, first + cropped[0], cropped[1]))
    return found
