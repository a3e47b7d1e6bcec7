"""Arrays for temporaries, kept between calls. Paging in fresh ones would outweigh the kernels."""

from typing import Any, TypeAlias

import numpy as np

from poolsmith.errors import PoolValueError
from poolsmith.runtime.host import memory_bytes

#: Arrays of one length, as int64.
Scratch: TypeAlias = list[np.ndarray[Any, Any]]

#: At most one set is kept, and only if each of its arrays is this short.
_MOST_KEPT_BYTES = 8 << 20
_kept: list[Scratch] = []


def borrow() -> Scratch:
    try:
        return _kept.pop()
    except IndexError:
        return []


def give_back(scratch: Scratch) -> None:
    if scratch[0].nbytes <= _MOST_KEPT_BYTES:
        _kept[:] = [scratch]


def with_room(scratch: Scratch, arrays: int, size: int) -> Scratch:
    """The same, or else new arrays, of at least so many bytes each."""
    if len(scratch) >= arrays and scratch[0].nbytes >= size:
        return scratch
    size = max(size + size // 4, scratch[0].nbytes if scratch else 0)
    checked_size(2 * size)
    return [np.empty(size // 8 + 1, np.int64) for _ in range(max(arrays, len(scratch)))]


def checked_size(size: int) -> int:
    if size > memory_bytes():
        raise PoolValueError(
            f"the windows overlap so much that the pixels spread over {size:,} bytes, which is "
            "more than this machine's memory"
        )
    return size
