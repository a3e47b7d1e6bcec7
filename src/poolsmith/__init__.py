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
from poolsmith.fixed import Fixed
from poolsmith.lock import engine
from poolsmith.quant import Quant

if TYPE_CHECKING:
    from poolsmith import export, hls4ml, sparse
    from poolsmith import image as image
    from poolsmith import onnx as onnx
    from poolsmith import torch as torch
    from poolsmith.api.expression import Expression

__version__ = "0.1.0"

__all__ = [
    "Expression",
    "Fixed",
    "Pool",
    "PoolError",
    "Quant",
    "Reducer",
    "adaptive_pool",
    "avg_pool",
    "export",
    "global_pool",
    "hls4ml",
    "lazy",
    "lp_pool",
    "max_pool",
    "max_unpool",
    "min_pool",
    "pool",
    "sparse",
    "sum_pool",
]


def __getattr__(name: str) -> Any:
    """These are loaded on first use, so that importing stays light."""
    if name in ("export", "hls4ml", "image", "onnx", "sparse", "torch"):
        return engine(name)
    if name == "Expression":
        return engine("api.expression").Expression
    raise AttributeError(f"module 'poolsmith' has no attribute {name!r}")
