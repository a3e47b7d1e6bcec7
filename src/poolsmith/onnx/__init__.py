"""ONNX's pooling operators: run them, or find them in a whole model."""

from importlib.util import find_spec

from poolsmith.errors import PoolImportError

if not find_spec("onnx"):
    raise PoolImportError("ONNX models need the onnx package; install poolsmith[onnx]")

from poolsmith.onnx.backend import Backend
from poolsmith.onnx.listing import PoolNode, pools

__all__ = ["Backend", "PoolNode", "pools"]
