"""One input cell at a time from a kernel's source, and one row of outputs to its sink."""

from collections.abc import Callable

import numpy as np

from poolsmith.arithmetic.reducer import State
from poolsmith.geometry.window import Window
from poolsmith.schedule.frame import Frame
from poolsmith.schedule.lanes import Cells
from poolsmith.schedule.nest import Span, Tile
from poolsmith.schedule.source import Reader, Site
from poolsmith.target import PORTABLE

_LANE, _LIVE = np.zeros((1, 1), np.int64), np.ones(1, np.bool_)


def read_cell(frame: Frame, site: Site) -> State:
    return Reader(frame.source, site, _LANE, 1, PORTABLE).read(_LANE, _LIVE, _LANE[0])


def write_row(
    frame: Frame, tile: Tile, window: Window, fold: Callable[[Span], State], is_padded: bool
) -> None:
    """Borders get loops of their own, unless `fold` reads pads and no divisor tells them apart."""
    interior, whole, reducer = window.interior, range(window.count), frame.reducer
    runs: list[tuple[range, int | None]] = [(whole, None)]
    if interior and (reducer.divides or not is_padded):
        runs = [(whole[: interior.start], None), (interior, interior.start)]
        runs.append((whole[interior.stop :], None))
    only = Cells(np.zeros((1, len(tile) + 1), np.int64), _LIVE)
    for outputs, like in (run for run in runs if run[0]):
        with frame.b.loop(outputs.start, outputs.stop, "column") as output:
            span = Span(output, 1, like)
            # Dividing integers by a constant is worth a branch.
            write = frame.sink.write if reducer.exact and like is not None else frame.sink.finish
            write(frame.b, (*tile, span), [(only, fold(span))])
