"""The values that a model holds, or that follow from those alone."""

from importlib import import_module

import numpy as np
import onnx

from poolsmith.arrays.host import Array
from poolsmith.errors import PoolValueError
from poolsmith.onnx import reading

#: No shape depends on the values of a larger tensor.
MOST_ELEMENTS = 1024
#: Exporters put pads and sizes together with these.
_FOLDED = (
    "Identity",
    "Cast",
    "Concat",
    "ConstantOfShape",
    "Gather",
    "Reshape",
    "Shape",
    "Slice",
    "Squeeze",
    "Sub",
    "Transpose",
    "Unsqueeze",
)


class Constants:
    """By name. Each is decoded, or worked out, when it is first asked for."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._weights = {
            t.name: t for each in reading.graphs(model.graph) for t in each.initializer
        }
        self._makers = {
            node.output[0]: node for _, node in reading.nodes(model.graph) if node.output
        }
        versions = [each.version for each in model.opset_import if each.domain in reading.STANDARD]
        self._opsets = {"": max(versions, default=1)}
        self._known: dict[str, Array] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._weights

    def __getitem__(self, name: str) -> Array:
        if name not in self._known:
            self._known[name] = self._value(name)
        return self._known[name]

    def _value(self, name: str) -> Array:
        node = self._makers.get(name, onnx.NodeProto())
        if name in self._weights:
            return _decoded(name, self._weights[name])
        if reading.is_standard(node, "Constant") and node.attribute:
            value = onnx.helper.get_attribute_value(held := node.attribute[0])
            is_tensor = isinstance(value, onnx.TensorProto)
            return (
                _decoded(name, value)
                if is_tensor
                else np.array(value, "f4" if "float" in held.name else "i8")
            )
        if node.domain in reading.STANDARD and node.op_type in _FOLDED:
            given = {each: self[each] for each in node.input if each}
            sizes = [
                each.prod(dtype=float)
                if node.op_type == "ConstantOfShape"
                else each.size * len(node.input)
                for each in given.values()
            ]
            if max(sizes) <= MOST_ELEMENTS:
                evaluator = import_module("onnx.reference").ReferenceEvaluator(node, self._opsets)
                return np.asarray(evaluator.run(None, given)[0])
        raise PoolValueError(f"{name!r} must be a constant, and is known only at run time")


def _decoded(name: str, tensor: onnx.TensorProto) -> Array:
    if onnx.external_data_helper.uses_external_data(tensor):
        raise PoolValueError(f"{name!r} is external data, which is not loaded")
    return onnx.numpy_helper.to_array(tensor)
