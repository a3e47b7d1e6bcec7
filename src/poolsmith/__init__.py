"""Fast, exact pooling over sliding windows, on kernels compiled for each problem."""

from typing import TYPE_CHECKING, Any

from poolsmith.api.functions import (
    adaptive_pool,
    avg_pool,
    global_pool,
    lazy,
    lp_pool,
    max_pool,
    max_unpool,
    min_pool,
    pool,
    sum_pool,
)
from poolsmith.api.operator import Pool
from poolsmith.api.reducer import Reducer
from poolsmith.errors import PoolError
from poolsmith.quant import Quant
from poolsmith.runtime.lock import engine

if TYPE_CHECKING:
    from poolsmith.api.expression import Expression

__version__ = "0.1.0"

__all__ = [
    "Expression",
    "Pool",
    "PoolError",
    "Quant",
    "Reducer",
    "adaptive_pool",
    "avg_pool",
    "global_pool",
    "lazy",
    "lp_pool",
    "max_pool",
    "max_unpool",
    "min_pool",
    "pool",
    "sum_pool",
]

#: Names that are loaded on first use, so that importing stays light, and their modules.
_DEFERRED = {"Expression": "api.expression"}


def __getattr__(name: str) -> Any:
    if name not in _DEFERRED:
        raise AttributeError(f"module 'poolsmith' has no attribute {name!r}")
    return getattr(engine(_DEFERRED[name]), name)
