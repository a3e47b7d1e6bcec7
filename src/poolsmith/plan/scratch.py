"""Arrays for temporaries, kept between calls. Paging in fresh ones would outweigh the kernels."""

from typing import Any, TypeAlias

import numpy as np

from poolsmith.errors import PoolValueError
from poolsmith.runtime.host import memory_bytes

Array: TypeAlias = np.ndarray[Any, Any]

#: At most one set of shelves is kept, and only if none of its arrays is longer.
_MOST_KEPT_BYTES = 10 << 20
_kept: list["Shelves"] = []


class Shelves:
    """Each holds int64 arrays of one length."""

    def __init__(self) -> None:
        self._shelves: dict[int, list[Array]] = {}
        self._longest = 0

    @staticmethod
    def borrow() -> "Shelves":
        try:
            return _kept.pop()
        except IndexError:
            return Shelves()

    def give_back(self) -> None:
        if self._longest <= _MOST_KEPT_BYTES:
            _kept[:] = [self]

    def arrays(self, shelf: int, count: int, size: int) -> list[Array]:
        """Those that are there, or else new ones, of at least so many bytes each."""
        held = self._shelves.get(shelf)
        if not held or len(held) < count or held[0].nbytes < size:
            check_size(count * size)
            size = max(size + size // 4, held[0].nbytes if held else 0)
            held = self._shelves[shelf] = [np.empty(size // 8 + 1, np.int64) for _ in range(count)]
            self._longest = max(self._longest, size)
        return held[:count]


def check_size(size: int) -> None:
    if size > memory_bytes():
        raise PoolValueError(
            f"the windows overlap so much that the pixels spread over {size:,} bytes, which is "
            "more than this machine's memory"
        )
