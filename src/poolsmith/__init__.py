"""Fast, exact pooling over sliding windows, on kernels compiled for each problem."""

from poolsmith.api.functions import (
    adaptive_pool,
    avg_pool,
    global_pool,
    lp_pool,
    max_pool,
    max_unpool,
    min_pool,
    pool,
    sum_pool,
)
from poolsmith.api.operator import Pool
from poolsmith.errors import PoolError
from poolsmith.quant import Quant

__version__ = "0.1.0"

__all__ = [
    "Pool",
    "PoolError",
    "Quant",
    "adaptive_pool",
    "avg_pool",
    "global_pool",
    "lp_pool",
    "max_pool",
    "max_unpool",
    "min_pool",
    "pool",
    "sum_pool",
]
