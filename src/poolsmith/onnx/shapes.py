"""The shapes of a model's tensors: onnx's inference, put right where it gets a pooling wrong."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import onnx

from poolsmith.errors import PoolError, bad_value, blaming
from poolsmith.onnx import reading
from poolsmith.onnx.constants import MOST_ELEMENTS, Constants

#: A size is None if it is not known.
Shape = tuple[int | None, ...]

_OWN_DOMAIN = "poolsmith"
#: ONNX Runtime's operators, as standard ones of the same shape, and their data inputs.
_STAND_INS = {
    **dict.fromkeys(("QLinearAdd", "QLinearMul"), ("Add", slice(0, 4, 3))),
    **dict.fromkeys(
        ("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"), ("Identity", slice(1))
    ),
    "FusedConv": ("Conv", slice(3)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    **{name: (name, slice(3)) for name in ("QuantizeLinear", "DequantizeLinear")},
}


class Tensor(NamedTuple):
    dtype: np.dtype[Any] | None = None
    shape: Shape | None = None


def tensor_of(info: onnx.ValueInfoProto) -> Tensor:
    type = info.type.tensor_type
    sizes = (
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None
        for d in type.shape.dim
    )
    is_typed = type.elem_type in onnx.helper.get_all_tensor_dtypes()
    dtype = reading.dtype_of(type.elem_type) if is_typed else None
    return Tensor(dtype, tuple(sizes) if type.HasField("shape") else None)


def agree(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(None in (m, n) or m == n for m, n in zip(a, b, strict=True))


class Inference:
    """It works on a copy that has no weights."""

    def __init__(
        self, model: onnx.ModelProto, constants: Constants, given: Mapping[str, Shape]
    ) -> None:
        self._model = copy = onnx.ModelProto()
        copy.CopyFrom(model)
        copy.opset_import.add(domain=_OWN_DOMAIN, version=1)
        self._declared, inputs = (
            _tensors(copy.graph),
            {each.name: each for each in copy.graph.input},
        )
        #: What a model says of its inner tensors holds only for the inputs that it declares.
        self._trusts_declared = all(
            agree(tensor_of(inputs[name]).shape or given[name], given[name])
            for name in given.keys() & inputs.keys()
        )
        self._makers = {
            name: (graph, node) for graph, node in reading.nodes(copy.graph) for name in node.output
        }
        self._known: dict[str, Tensor] | None = None
        for graph in reading.graphs(copy.graph):
            _simplify(graph, constants, self._trusts_declared)
        for name, shape in given.items():
            if name in inputs:
                inputs[name].CopyFrom(_info(name, Tensor(tensor_of(inputs[name]).dtype, shape)))
            elif name in self._makers:
                self.pin({name: Tensor(self.likely_dtype(name), shape)})
            else:
                raise bad_value(
                    "shapes", name, f"the model has no such tensor; it takes {self.free_inputs}"
                )

    def maker(self, name: str) -> onnx.NodeProto:
        return self._makers[name][1] if name in self._makers else onnx.NodeProto()

    def likely_dtype(self, name: str) -> np.dtype[Any]:
        """An unknown operator is taken to keep that of its first input."""
        for _ in self._makers:
            if self[name].dtype is not None or not self.maker(name).input:
                break
            name = self.maker(name).input[0]
        return self[name].dtype or np.dtype(np.float32)

    @property
    def free_inputs(self) -> dict[str, Shape | None]:
        graph = self._model.graph
        weights = {each.name for each in graph.initializer}
        return {
            each.name: tensor_of(each).shape for each in graph.input if each.name not in weights
        }

    def __getitem__(self, name: str) -> Tensor:
        if self._known is None:
            self._known = self._infer()
        found, declared = self._known.get(name, Tensor()), self._declared.get(name, Tensor())
        is_vague = found.shape is None or None in found.shape[1:]
        shape = (
            (declared.shape or found.shape) if is_vague and self._trusts_declared else found.shape
        )
        return Tensor(found.dtype or declared.dtype, shape)

    def pin(self, tensors: Mapping[str, Tensor]) -> None:
        """Say what some outputs are, in place of what inference would make of their nodes."""
        for name, tensor in tensors.items():
            graph, node = self._makers[name]
            node.domain, self._known = _OWN_DOMAIN, None
            described = [each for each in (*graph.value_info, *graph.output) if each.name == name]
            for each in described or [graph.value_info.add()]:
                each.CopyFrom(_info(name, tensor))

    def _infer(self) -> dict[str, Tensor]:
        with blaming("the model's shapes cannot be worked out"):
            return _tensors(onnx.shape_inference.infer_shapes(self._model, data_prop=True).graph)


def _tensors(top: onnx.GraphProto) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for graph in reading.graphs(top):
        found |= {t.name: tensor_of(_weight_info(t)) for t in graph.initializer}
        described = (*graph.output, *graph.value_info, *graph.input)
        found |= {
            each.name: tensor_of(each) for each in described if each.type.tensor_type.elem_type
        }
    return found


def _weight_info(weight: onnx.TensorProto) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)


def _info(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    element_type = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype or np.dtype(np.float32))
    return onnx.helper.make_tensor_value_info(name, element_type, tensor.shape)


def _simplify(graph: onnx.GraphProto, constants: Constants, trusts_declared: bool) -> None:
    """Inference would keep a declared shape that is out of date, so those that it can find go."""
    inferred = set()
    for node in graph.node:
        if node.domain in reading.MICROSOFT and node.op_type in _STAND_INS:
            node.op_type, data = _STAND_INS[node.op_type]
            node.domain, node.input[:] = "", node.input[data]
        if reading.is_standard(node, "Pad") and node.input[1:]:
            with suppress(PoolError):
                pads, node.input[1] = constants[node.input[1]], f"{node.output[0]}#pads"
                graph.initializer.append(onnx.numpy_helper.from_array(pads, node.input[1]))
        if node.domain in reading.STANDARD or not trusts_declared:
            inferred |= set(node.output)
    for output in (*graph.value_info, *graph.output):
        if output.name in inferred and output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for weight in graph.initializer:
        if math.prod(weight.dims) > MOST_ELEMENTS:
            weight.CopyFrom(
                onnx.TensorProto(name=weight.name, data_type=weight.data_type, dims=weight.dims)
            )
