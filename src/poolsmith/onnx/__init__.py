"""ONNX's pooling operators: run them, or find them in a whole model."""

from poolsmith.extras import require

require("onnx", "onnx")

from poolsmith.onnx.backend import Backend  # noqa: E402
from poolsmith.onnx.listing import PoolNode, pools  # noqa: E402

__all__ = ["Backend", "PoolNode", "pools"]
