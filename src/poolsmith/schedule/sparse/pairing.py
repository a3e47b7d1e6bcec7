"""Lists each (output, entry) pair of a step, sorted by output and then by tap.

The pairs of any one tap come sorted, so each tap gets a list, and the lists are merged.
"""

from dataclasses import dataclass
from typing import NamedTuple

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, Operand, const, load, minimum
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I64
from poolsmith.problem.sparse import AxisStep
from poolsmith.schedule.sparse.header import HEADER, Header, whole_kernel
from poolsmith.target import Target

#: Each tap takes a pass over the entries, so beyond this many a general sort is faster.
_MOST_LISTS = 8
_PAIRS = Buffer("pairs", I64, writable=True)


class _List(NamedTuple):
    """Pairs, with one before them whose key is less than any, and one after that is greater."""

    start: Expr
    length: Expr

    @property
    def next_start(self) -> Expr:
        return self.start + self.length + 2


@dataclass(frozen=True)
class Pairing:
    """Buffers: the entries' keys, the header, and pairs of an output's key and an entry's number."""

    step: AxisStep
    target: Target

    @property
    def sorts(self) -> bool:
        """Otherwise the caller must sort the pairs, stably."""
        return self.step.window.kernel <= _MOST_LISTS

    def capacity(self, entries: int) -> int:
        window = self.step.window
        levels = (window.kernel - 1).bit_length() if self.sorts else 0
        return (levels + 1) * entries * window.most_holders + 4 * _MOST_LISTS + 2

    def kernel(self, careful: bool = False) -> Kernel:
        b, keys, window = Builder(), Buffer("keys", I64), self.step.window
        header = [b.load(HEADER, field) for field in Header]
        if self.sorts:
            lists = [_List(const(-1), const(0))]
            for tap in range(window.kernel):
                start = b.let(lists[-1].next_start)
                end = self._append(b, keys, header, start, tap, 1)
                lists.append(_closed(b, start, end - start))
            whole = _merged(b, lists[1:], lists[-1])
        else:
            end_so_far = b.variable("end", const(0))
            with b.loop(0, (window.kernel - 1) // window.stride + 1, "round") as round:
                first = b.let(round * window.stride)
                taps = b.let(minimum(window.kernel - first, window.stride))
                b.assign(end_so_far, self._append(b, keys, header, b.read(end_so_far), first, taps))
            whole = _List(const(0), b.read(end_so_far))
        b.store(HEADER, Header.START, whole.start)
        b.store(HEADER, Header.COUNT, whole.length)
        return whole_kernel(b, keys, _PAIRS)

    def _append(
        self, b: Builder, keys: Buffer, header: list[Expr], at: Expr, first: Operand, taps: Operand
    ) -> Expr:
        """The pairs of some taps, which are at most a stride's worth. The result is where they end."""
        step, end = self.step, b.variable("end", at)
        with b.loop(
            header[Header.START], header[Header.START] + header[Header.COUNT], "entry"
        ) as entry:
            above, cell, below = step.keys.split(load(keys, entry), step.axis)
            output, found = step.window.holder(cell, first, taps)
            row = step.row(above, output)
            if step.axis == 0 and step.window.overlaps:
                found &= (row >= header[Header.FIRST_ROW]) & (row < header[Header.STOP_ROW])
            here = b.read(end)
            b.store(_PAIRS, here * 2, row << step.keys.shift(step.axis) | below)
            b.store(_PAIRS, here * 2 + 1, entry)
            b.assign(end, here + found.cast(I64))
        return b.read(end)


def _closed(b: Builder, start: Expr, length: Expr) -> _List:
    b.store(_PAIRS, start * 2 - 2, const(-1))
    b.store(_PAIRS, (start + length) * 2, const(I64.highest))
    return _List(b.let(start), b.let(length))


def _merged(b: Builder, lists: list[_List], newest: _List) -> _List:
    """Into the room after the newest list. Of equal keys, that of the earlier list comes first."""
    if len(lists) == 1:
        return lists[0]
    half = len(lists) // 2
    left = _merged(b, lists[:half], newest)
    right = _merged(b, lists[half:], left if half > 1 else newest)
    newest = right if len(lists) > 2 else newest
    whole = _closed(b, newest.next_start, left.length + right.length)
    # Each step waits for a load, so two merges run at once: from the front, and from the back.
    fronts = [b.variable("front", each.start) for each in (left, right)]
    backs = [b.variable("back", each.start + each.length - 1) for each in (left, right)]
    with b.loop(0, whole.length + 1 >> 1, "step") as step:
        for cursors, heading, to in ((fronts, 1, step), (backs, -1, whole.length - 1 - step)):
            i, j = map(b.read, cursors)
            right_is_less = b.load(_PAIRS, j * 2) < b.load(_PAIRS, i * 2)
            takes_right = (right_is_less if heading > 0 else ~right_is_less).cast(I64)
            pair = b.load(_PAIRS, (i + (j - i & 0 - takes_right)) * 2, lanes=2)
            b.store(_PAIRS, (whole.start + to) * 2, pair)
            b.assign(cursors[0], i + (1 - takes_right) * heading)
            b.assign(cursors[1], j + takes_right * heading)
    return whole
