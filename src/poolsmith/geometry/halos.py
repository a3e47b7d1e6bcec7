"""Divides an axis's windows among chunks, each with the cells that it must fetch."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from poolsmith.geometry.bins import adaptive
from poolsmith.geometry.window import Window, ceil_div

#: Adaptive bins are taken one by one if that makes no more than so many times the chunks.
_MOST_SPLITTING = 16


class Portion(NamedTuple):
    #: Those of pads that repeat the input are among them, as they may come from anywhere.
    cells: range
    #: Over those cells alone.
    window: Window


def portions(window: Window, chunks: Sequence[int]) -> list[Portion]:
    """About one for each chunk. The axis must have some cells."""
    starts = list(itertools.accumulate(chunks[:-1]))
    if not window.is_regular:
        return _of_bins(window, starts)
    # Each but the first starts within the input, so none is all padding.
    firsts = {ceil_div(start, window.stride) for start in starts}
    cuts = [
        n for n in sorted(firsts) if 0 < n < window.count and 0 <= window.position(n) < window.size
    ]
    return [_of_windows(window, *ends) for ends in itertools.pairwise([0, *cuts, window.count])]


def _of_windows(window: Window, first: int, stop: int) -> Portion:
    repeats = window.fill not in ("ignore", "constant")
    data, corner = window.data if repeats else range(window.size), window.position(first)
    start = max(corner, data.start)
    cells = range(start, max(min(corner + window.reach(stop - first), data.stop), start + 1))
    # Only a pad that some window reaches matters.
    after = (
        min(window.size + window.after, max(corner + window.reach(stop - first), cells.stop))
        - cells.stop
    )
    fill = "ignore" if repeats else window.fill
    return Portion(
        cells,
        replace(
            window,
            size=len(cells),
            count=stop - first,
            before=start - corner,
            after=after,
            fill=fill,
        ),
    )


def _of_bins(bins: Window, starts: list[int]) -> list[Portion]:
    """Only one bin, or whole periods of them, are the bins of their own cells."""
    periods = math.gcd(bins.size, bins.count)
    cuts = {start * periods // bins.size * (bins.count // periods) for start in starts}
    if periods <= len(starts) and bins.count <= _MOST_SPLITTING * (len(starts) + 1):
        cuts = set(range(bins.count))
    found = []
    for first, stop in itertools.pairwise(sorted({0, *cuts, bins.count})):
        cells = range(bins.position(first), bins.position(stop - 1) + bins.taps(stop - 1)[1])
        found.append(Portion(cells, adaptive(len(cells), stop - first)))
    return found
