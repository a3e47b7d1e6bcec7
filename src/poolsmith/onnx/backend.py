"""Runs graphs of pooling nodes, behind the interface of `onnx.backend`."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import onnx
import onnx.backend.base

from poolsmith.api.functions import max_unpool
from poolsmith.api.operator import Pool
from poolsmith.arrays.host import Array, host_array
from poolsmith.errors import PoolError, PoolValueError, bad_type, bad_value, blaming
from poolsmith.onnx import reading, shapes
from poolsmith.onnx.constants import Constants
from poolsmith.onnx.matching import operations
from poolsmith.onnx.operators import Operation

_Values = dict[str, Array]


class Backend(onnx.backend.base.Backend):
    """For graphs of poolings, with Constant and Identity nodes among them."""

    @classmethod
    def prepare(
        cls,
        model: Any,
        device: str = "CPU",
        *,
        compat: str | None = None,
        threads: int | None = None,
        **_: Any,
    ) -> "Prepared":
        """`compat` picks the arithmetic of quantized averages; by default it is exact."""
        if not cls.supports_device(device):
            raise bad_value("device", device, "must be 'CPU'")
        settings: Any = {"compat": compat, "threads": threads}
        Pool("avg", 1, **settings)
        with reading.unless_broken():
            return Prepared(reading.loaded(model), settings)

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **options: Any) -> bool:
        try:
            return bool(cls.prepare(model, device, **options))
        except PoolError:
            return False

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        given, wanted = (
            [onnx.ValueInfoProto(name=name) for name in names if name]
            for names in (node.input, node.output)
        )
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", given, wanted))
        return cls.prepare(model, device, **options).run(inputs)


class Prepared(onnx.backend.base.BackendRep):
    def __init__(self, model: onnx.ModelProto, settings: Mapping[str, Any]) -> None:
        graph, constants = model.graph, Constants(model)
        self._declared = {each.name: shapes.tensor_of(each) for each in graph.input}
        self._inputs = [name for name in self._declared if name not in constants]
        self._outputs = [each.name for each in graph.output]
        self._result = onnx.backend.base.namedtupledict(
            "Outputs", list(map(reading.text, self._outputs))
        )
        poolings = {each.outputs[0]: each for each in operations(graph, lambda _: None)}
        self._steps: list[Callable[[_Values], None]] = []
        # From the outputs back, so that nodes which a quantized pooling stands for drop out.
        needed = set(self._outputs)
        for node in reversed(graph.node):
            if needed.isdisjoint(node.output) or reading.is_standard(node, "Constant"):
                continue
            needed.difference_update(node.output)
            if node.output[0] in poolings:
                operation = poolings[node.output[0]]
                needed.update(operation.inputs, operation.parameters)
                self._steps.insert(0, _Step(operation, settings).run)
            elif reading.is_standard(node, "Identity") and node.input:
                needed.add(node.input[0])
                self._steps.insert(0, partial(_identity, node.input[0], node.output[0]))
            else:
                raise PoolValueError(
                    f"{reading.label(node)} is not supported: only poolings run here, with "
                    "DequantizeLinear and QuantizeLinear directly around one"
                )
        with blaming("the graph needs a value that nothing before gives"):
            self._constants = {
                name: constants[name] for name in sorted(needed - set(self._inputs), key=str)
            }
        self._check = lru_cache(maxsize=64)(self._check_input)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """From one array, a sequence of them in the graph's order, or a dict by name."""
        values = self._constants.copy()
        for name, value in self._named(inputs):
            values[name] = array = host_array(value, name)
            self._check(name, array.dtype, array.shape)
        for step in self._steps:
            step(values)
        return tuple.__new__(self._result, map(values.__getitem__, self._outputs))

    def _named(self, inputs: Any) -> Any:
        if type(inputs) is not list and isinstance(inputs, Mapping):
            if not set(self._inputs) <= inputs.keys() <= self._declared.keys():
                raise bad_value("inputs", list(inputs), f"the graph takes {self._inputs}")
            return inputs.items()
        arrays: Sequence[Any] = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(arrays) != len(self._inputs):
            raise PoolValueError(
                f"{len(arrays)} inputs were given, and the graph takes {self._inputs}"
            )
        return zip(self._inputs, arrays)  # noqa: B905

    def _check_input(self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        declared = self._declared[name]
        if declared.dtype is not None and dtype.name != declared.dtype.name:
            raise bad_type(f"the dtype of {name!r}", dtype, f"the graph takes {declared.dtype}")
        if declared.shape is not None and not shapes.agree(declared.shape, shape):
            raise bad_value(f"the shape of {name!r}", shape, f"the graph takes {declared.shape}")


def _identity(source: str, result: str, values: _Values) -> None:
    values[result] = values[source]


class _Step:
    def __init__(self, operation: Operation, settings: Mapping[str, Any]) -> None:
        self._operation, self._settings, self._parameters = (
            operation,
            settings,
            operation.parameters,
        )
        self._source, (self._result, *self._indices) = operation.inputs[0], operation.outputs
        #: For the shape and the parameters of the last call.
        self._last: tuple[object, Any] = None, None

    def run(self, values: _Values) -> None:
        x = values[self._source]
        try:
            if self._operation.op == "unpool":
                values[self._result] = self._unpooled(x, values)
                return
            key, (known, pool) = x.shape, self._last
            if self._parameters:
                key += tuple(
                    (values[name].dtype, values[name].tobytes()) for name in self._parameters
                )
            if key != known:
                pool = self._operation.pool(x.shape, values.__getitem__, **self._settings)
                self._last = key, pool
            if self._indices:
                values[self._result], values[self._indices[0]] = pool(np.ascontiguousarray(x))
            else:
                values[self._result] = pool(x)
        except PoolError:
            with blaming(reading.label(self._operation.node)):
                raise

    def _unpooled(self, x: Array, values: _Values) -> Any:
        shape, indices = (
            self._operation.unpooled_shape(x.shape, values.__getitem__),
            values[self._operation.inputs[1]],
        )
        if indices.shape != x.shape:
            raise bad_value(
                "indices.shape", indices.shape, f"must be that of the values, {x.shape}"
            )
        return max_unpool(x.ravel(), indices.ravel(), math.prod(shape)).reshape(shape)
