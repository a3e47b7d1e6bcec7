"""Fast, exact pooling over sliding windows, on kernels compiled for each problem."""

from poolsmith.api.functions import avg_pool, global_pool, max_pool, min_pool, pool, sum_pool
from poolsmith.errors import PoolError

__version__ = "0.1.0"

__all__ = ["PoolError", "avg_pool", "global_pool", "max_pool", "min_pool", "pool", "sum_pool"]
