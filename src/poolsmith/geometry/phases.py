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

    Its cell 0 is output `first_output`, and it may run past either end of the outputs.
    """

    offsets: range
    period: int
    first_output: int
    window: Window


def transposed(window: Window) -> list[Phases]:
    """Cells that are in no window are left out."""
    if not window.is_regular:
        return [Phases(range(1), 1, 0, adaptive(window.count, window.size))]
    period = window.stride
    step = window.dilation // math.gcd(period, window.dilation)

    def gather(offset: int) -> tuple[int, Window] | None:
        # Relative to q, the windows that have a tap on this phase.
        last = (offset + window.before) // period
        nearby = range(
            max(ceil_div(offset + window.before - window.extent + 1, period), -window.size),
            min(last, window.count + step) + 1,
        )
        first = next(
            (j for j in nearby if (offset - window.position(j)) % window.dilation == 0), None
        )
        if first is None:
            return None
        cells, taps = ceil_div(window.size - offset, period), (nearby[-1] - first) // step + 1
        return first, Window(cells + (taps - 1) * step, cells, taps, 1, step)

    found = []
    for shared, group in itertools.groupby(range(min(period, window.size)), gather):
        offsets = list(group)
        if shared:
            found.append(Phases(range(offsets[0], offsets[-1] + 1), period, *shared))
    return found
