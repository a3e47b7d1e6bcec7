"""A bit-exact model of hls4ml's pooling kernels, and HLS C++ for them. It does not need hls4ml."""

from poolsmith.hls4ml.auditing import Audit, audit
from poolsmith.hls4ml.dense import dense_pool
from poolsmith.hls4ml.emitting import emit_dense, emit_sparse
from poolsmith.hls4ml.packing import flatten, input_reduce
from poolsmith.hls4ml.pooling import sparse_pool

__all__ = [
    "Audit",
    "audit",
    "dense_pool",
    "emit_dense",
    "emit_sparse",
    "flatten",
    "input_reduce",
    "sparse_pool",
]
