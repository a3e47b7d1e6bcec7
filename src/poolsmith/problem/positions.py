"""The weights by which a kernel tracks where a cell lies."""

import math
from collections.abc import Sequence

from poolsmith.errors import bad_value
from poolsmith.geometry.window import Window
from poolsmith.ir.types import I32, I64, U8, U16, U32, U64, Type


def are_flat_indices(windows: Sequence[Window], indices: str | None) -> bool:
    """Whether a position can simply be the row-major index. Otherwise it is a bit field per axis,
    counted from the first pad, which gives the tap and the source of a filled cell."""
    return indices not in ("window", "columns") and not any(window.filled for window in windows)


def index_type(indices: str | None, taps: int, position: Type) -> Type:
    if indices == "window":
        # The type's own maximum is the sentinel.
        return next(type for type in (U8, U16, U32, U64) if taps <= type.highest)
    return position if indices == "narrow" else I64


def position_weights(windows: Sequence[Window], indices: str | None) -> tuple[list[int], Type]:
    if are_flat_indices(windows, indices):
        spans = [max(window.size, 1) for window in windows]
    else:
        spans = [1 << max(w.before + w.size, w.reach(w.count)).bit_length() for w in windows]
    if math.prod(spans) > I64.highest:
        raise bad_value("return_indices", True, "the padded axes may have at most 2**62 cells")
    weights = [math.prod(spans[i + 1 :]) for i in range(len(spans))]
    return weights, I32 if math.prod(spans) < I32.highest else I64
