"""Long windows along a line, by folding windows of about 4, 16, 64... taps out of one another.

Each pass is a flat loop in the first-level cache, the passes number the logarithm of the window,
and sums come out pairwise.
"""

from operator import itemgetter
from typing import NamedTuple

#: How many groups a pass may join. It takes the first that leaves the fewest over.
_RADIXES = (4, 5, 3)
#: The stage that finishes the results folds up to this many terms itself.
_MOST_LAST_TERMS = 5


class Pass(NamedTuple):
    """Offsets count taps from a window's first."""

    #: Terms that do not make up a whole group, which are set aside into a line of their own.
    aside: list[int]
    #: The terms of the next, longer group.
    grouped: list[int]
    #: How many taps beyond a window's first are still needed afterwards.
    reach: int


def passes(kernel: int, idempotent: bool) -> tuple[list[Pass], list[int]]:
    """The passes, and the offsets of the groups that then make up a window with what is aside."""
    found, group, taps = [], 1, kernel
    while taps > _MOST_LAST_TERMS * group:
        # Where taps may count twice, the last group simply overlaps the one before.
        radix, odd = min(
            ((r, 0 if idempotent else taps // group % r) for r in _RADIXES), key=itemgetter(1)
        )
        offsets = [n * group for n in range(odd + radix)]
        taps, group = taps - odd * group, group * radix
        found.append(Pass(offsets[:odd], offsets[odd:], taps - group))
    return found, [*range(0, taps - group, group), taps - group]
