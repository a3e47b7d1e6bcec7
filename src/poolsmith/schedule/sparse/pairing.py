"""Lists each (output, entry) pair of a step, so that an output's entries come in tap order.

Along the innermost axis, going entry by entry does that. Along any other, the pairs of one tap come
sorted, so each tap gets a list, and the lists are merged.
"""

from dataclasses import dataclass
from typing import NamedTuple

from poolsmith.geometry.window import ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, load, maximum, minimum, select, shuffle
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I32, I64
from poolsmith.problem.sparse import AxisStep
from poolsmith.schedule.lanes import power_of_two
from poolsmith.schedule.sparse.header import HEADER, Header, whole_kernel
from poolsmith.schedule.sweeps import append_kept, unknown_run
from poolsmith.target import Target

#: Each tap takes a pass over the entries, so beyond this many a general sort is faster.
_MOST_LISTS = 16
_KEYS = Buffer("keys", I64)
_OUTPUTS, _ENTRIES = (Buffer(name, I64, writable=True) for name in ("outputs", "entries"))


class _List(NamedTuple):
    """Pairs, with one before them whose key is less than any, and one after that is greater."""

    start: Expr
    length: Expr

    @property
    def next_start(self) -> Expr:
        return self.start + self.length + 2


@dataclass(frozen=True)
class Pairing:
    """Buffers: the entries' keys and the header; then each pair's output key, and its entry."""

    step: AxisStep
    target: Target

    @property
    def merges(self) -> bool:
        return not self.step.keeps_order and self.step.window.kernel <= _MOST_LISTS

    @property
    def leaves_unsorted(self) -> bool:
        """The caller must then sort the pairs, stably."""
        return not self.step.keeps_order and not self.merges

    @property
    def room(self) -> tuple[int, int]:
        """The pairs that there must be room for: so many for each one found, and so many more."""
        window = self.step.window
        levels = (window.kernel - 1).bit_length() if self.merges else 0
        return levels + 1, 4 * _MOST_LISTS + self._lanes + 2

    @property
    def _lanes(self) -> int:
        return self.target.vector_bytes // I64.itemsize

    def kernel(self) -> Kernel:
        b = Builder()
        header = [b.load(HEADER, field) for field in Header]
        if self.merges:
            lists = [_List(const(-1), const(0))]
            for tap in range(self.step.window.kernel):
                start = b.let(lists[-1].next_start)
                lists.append(_closed(b, start, self._append(b, header, start, tap) - start))
            whole = _merged(b, lists[1:], lists[-1])
        else:
            whole = _List(const(0), self._append(b, header, const(0), None))
        b.store(HEADER, Header.START, whole.start)
        b.store(HEADER, Header.COUNT, whole.length)
        return whole_kernel(b, _KEYS, _OUTPUTS, _ENTRIES)

    def _append(self, b: Builder, header: list[Expr], at: Expr, tap: int | None) -> Expr:
        """The pairs of one tap, or of all. The result is where they end."""
        step, window, end = self.step, self.step.window, b.variable("end", at)
        # Each entry takes so many neighbouring lanes, for the windows that may hold it.
        holders = window.most_holders if tap is None else 1
        each = min(power_of_two(holders), self._lanes)
        is_chunked = step.axis == 0 and window.overlaps
        # A chunk may have far fewer rows than span one entry.
        skips_rows = is_chunked and holders > _MOST_LISTS
        rows = header[Header.STOP_ROW] - header[Header.FIRST_ROW]
        wanted = minimum(rows, holders) if skips_rows else const(holders)
        number = I32 if 2 * window.greatest_number + self._lanes <= I32.highest else I64
        for first, entries in unknown_run(b, header[Header.COUNT], self._lanes // each):
            first, lanes = first + header[Header.START], range(entries * each)
            key = shuffle([load(_KEYS, first, entries)], [lane // each for lane in lanes])
            entry = first + const([lane // each for lane in lanes])
            above, cell, below = step.keys.split(key, step.axis)
            with b.loop(0, ceil_div(wanted, each), "round") as round:
                if tap is None:
                    output, stop = window.holders(cell.cast(number))
                    if skips_rows:
                        first_wanted = header[Header.FIRST_ROW] - step.row(above, const(0))
                        output = maximum(
                            output, minimum(maximum(first_wanted, 0), window.count).cast(number)
                        )
                    output += (round * each).cast(number) + const([n % each for n in lanes], number)
                    found = output < stop
                else:
                    output, found = window.holder(cell.cast(number), tap)
                row = step.row(above, output.cast(I64))
                if is_chunked:
                    found &= (row >= header[Header.FIRST_ROW]) & (row < header[Header.STOP_ROW])
                values = {_OUTPUTS: row << step.keys.shift(step.axis) | below, _ENTRIES: entry}
                b.assign(end, append_kept(b, values, b.read(end), found, self.target))
        return b.read(end)


def _closed(b: Builder, start: Expr, length: Expr) -> _List:
    b.store(_OUTPUTS, start - 1, const(-1))
    b.store(_OUTPUTS, start + length, const(I64.highest))
    return _List(b.let(start), b.let(length))


def _merged(b: Builder, lists: list[_List], newest: _List) -> _List:
    """Into the room after the newest list. Of equal keys, that of the earlier list comes first."""
    if len(lists) == 1:
        return lists[0]
    half = len(lists) // 2
    left = _merged(b, lists[:half], newest)
    right = _merged(b, lists[half:], left if half > 1 else newest)
    whole = _closed(b, (right if len(lists) > 2 else newest).next_start, left.length + right.length)
    # Each step waits for a load, so two merges run at once: from the front, and from the back.
    fronts = [b.variable("front", each.start) for each in (left, right)]
    backs = [b.variable("back", each.start + each.length - 1) for each in (right, left)]
    with b.loop(0, whole.length + 1 >> 1, "step") as step:
        for cursors, heading, to in ((fronts, 1, step), (backs, -1, whole.length - 1 - step)):
            usual, other = map(b.read, cursors)
            first, second = b.load(_OUTPUTS, usual), b.load(_OUTPUTS, other)
            switches = b.let(second < first if heading > 0 else first < second)
            b.store(_ENTRIES, whole.start + to, b.load(_ENTRIES, select(switches, other, usual)))
            b.store(_OUTPUTS, whole.start + to, select(switches, second, first))
            b.assign(cursors[0], usual + (~switches).cast(I64) * heading)
            b.assign(cursors[1], other + switches.cast(I64) * heading)
    return whole
