"""Small models, and ONNX Runtime's results for them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

onnxruntime.disable_telemetry_events()
LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


def node(op_type, inputs="x", outputs="y", **attributes):
    domain = "com.microsoft" if op_type.startswith(("QLinear", "Nhwc")) else ""
    return helper.make_node(op_type, inputs.split(), outputs.split(), domain=domain, **attributes)


def model(nodes, shape=(1, 2, 9, 8), dtype=np.float32, outputs=None, opset=22, **constants):
    nodes = nodes if isinstance(nodes, list) else [nodes]
    x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    results = [onnx.ValueInfoProto(name=name) for name in outputs or nodes[-1].output]
    weights = [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "test", [x], results, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def scalings(dtype=np.uint8, out_dtype=None):
    return {
        "s": np.float32(0.1),
        "z": dtype(7),
        "out_s": np.float32(0.07),
        "out_z": (out_dtype or dtype)(3),
    }


def between_conversions(pooling):
    """The pooling reads "real" and writes "pooled"."""
    return [
        node("DequantizeLinear", "x s z", "real"),
        pooling,
        node("QuantizeLinear", "pooled out_s out_z"),
    ]


def by_ort(model, x):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
