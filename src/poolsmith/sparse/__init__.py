"""Pooling of images that are nearly empty, in time and memory that follow the stored pixels."""

from poolsmith.sparse.dense import from_dense
from poolsmith.sparse.interop import from_scipy, from_torch
from poolsmith.sparse.pixels import Pixels
from poolsmith.sparse.pooling import global_pool, pool

__all__ = ["Pixels", "from_dense", "from_scipy", "from_torch", "global_pool", "pool"]
