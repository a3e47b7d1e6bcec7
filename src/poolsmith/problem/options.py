"""A call's options, as the user gave them."""

import operator
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from poolsmith.quant import Quant

T = TypeVar("T")

#: No array has more axes.
MOST_AXES = 64


class Global:
    """As `kernel`, this class stands for one window over the whole of each pooled axis."""


class Adaptive:
    """As `kernel`, this class stands for `output_size` adaptive bins."""


class Narrow:
    """As `return_indices`, this class asks for flat indices in the type that a kernel tracks."""


class Planar:
    """As `return_indices`, this class asks for flat indices that count the planes before their own.

    The array must be in row-major order, with its pooled axes last.
    """


class PlanarByColumns:
    """As `Planar`, but column-major within a plane."""


class Custom(ABC):
    """As `op`, a reducer that is not one of the named ones. It must never change."""

    __slots__ = ()

    @abstractmethod
    def traced(self, dtype: np.dtype[Any]) -> Any:
        """Its `Definition` for inputs of a dtype."""


class Options(NamedTuple):
    """Nothing here has been checked. A public function passes these by position, up to the last
    one that it offers."""

    op: Any
    kernel: Any
    stride: Any = None
    padding: Any = 0
    dilation: Any = 1
    axes: Any = None
    layout: Any = None
    ceil_mode: Any = False
    output_size: Any = None
    rounding: Any = "half_even"
    clamp: Any = None
    dtype: Any = None
    threads: Any = None
    backend: Any = None
    pad_mode: Any = "ignore"
    pad_value: Any = 0
    nan: Any = "propagate"
    quant: Any = None
    out_quant: Any = None
    compat: Any = None
    return_indices: Any = False
    count_include_pad: Any = False
    divisor: Any = None
    p: Any = 2
    keepdims: Any = True
    #: Choose one kernel for every length of the first axis.
    any_batch: bool = False
    #: Run on torch's threads.
    on_openmp: bool = False


def plain(value: Any, depth: int = 3) -> Any:
    """NumPy's numbers as Python's, and sequences as tuples, which cannot change during a call.

    A value that is plain already comes back as the same object.
    """
    if isinstance(value, np.generic | np.ndarray):
        if max((value.size, *value.shape)) > 2 * MOST_AXES:
            return value
        converted = value.tolist()
        return value if isinstance(converted, np.generic) else plain(converted, depth)
    if depth and isinstance(value, tuple | list | range):
        # One entry too many is as good as any number, and far quicker to refuse.
        items = tuple(plain(item, depth - 1) for item in value[: MOST_AXES + 1])
        if (
            type(value) in (tuple, Quant)
            and len(value) == len(items)
            and all(map(operator.is_, value, items))
        ):
            return value
        return Quant(*items) if isinstance(value, Quant) else items
    return value


def remembering(build: Callable[..., T]) -> Callable[..., T]:
    """Caches `build(x, name, *arguments)`, which checks a user's arguments as plain values."""

    @lru_cache(maxsize=1024)
    def entry(x: Hashable, name: Any, spelling: bytes) -> list[T]:
        return []

    def call(x: Hashable, name: Any, *given: Any) -> T:
        try:
            # By equality, 2.0 and True would pass for an integer that was checked before.
            found = entry(x, name, pickle.dumps(given))
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
            found = []
        if not found:
            found.append(build(x, name, *plain(given, depth=5)))
        return found[0]

    return call
