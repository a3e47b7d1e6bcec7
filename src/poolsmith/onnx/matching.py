"""Finds a graph's poolings, and joins each to the quantizing around it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import onnx

from poolsmith.errors import PoolValueError, blaming
from poolsmith.onnx import reading
from poolsmith.onnx.operators import Operation, Scaling, is_pooling

_FOR_ONE_CPU = "com.microsoft.nchwc", "com.ms.internal.nhwc"


def _converts(node: onnx.NodeProto | None, op_type: str) -> bool:
    domains = reading.STANDARD + reading.MICROSOFT
    return bool(
        node
        and node.op_type == op_type
        and node.domain in domains
        and node.input[1:]
        and node.output
    )


def operations(
    graph: onnx.GraphProto, obstacle: Callable[[Operation], str | None]
) -> list[Operation]:
    """In the order in which they run. `obstacle` says why a joined one will not do, if so."""
    everything = [node for _, node in reading.nodes(graph)]
    makers = {name: node for node in everything for name in node.output}
    readers = {node.input[0]: node for node in everything if node.input}
    uses = Counter(name for node in everything for name in node.input)
    uses.update(output.name for each in reading.graphs(graph) for output in each.output)
    for node in everything:
        if node.domain in _FOR_ONE_CPU and "Pool" in reading.text(node.op_type):
            rule = (
                "is in a layout of ONNX Runtime's; use the model as it was before that optimised it"
            )
            raise PoolValueError(f"{reading.label(node)} {rule}")
    found = []
    for node in filter(is_pooling, everything):
        with blaming(reading.label(node)):
            operation = Operation.of(node)
            (source, *indices), (result, *more) = operation.inputs, operation.outputs
            before, after = makers.get(source), readers.get(result)
            is_plain = not (indices or more or operation.scalings) and uses[result] == 1
            if (
                is_plain
                and _converts(before, "DequantizeLinear")
                and _converts(after, "QuantizeLinear")
            ):
                joined = _joined(operation, makers[source], readers[result])
                operation = (
                    replace(operation, unjoined=why) if (why := obstacle(joined)) else joined
                )
        found.append(operation)
    return found


def _joined(operation: Operation, before: onnx.NodeProto, after: onnx.NodeProto) -> Operation:
    element_type = reading.attributes(after).get("output_dtype") or onnx.TensorProto.UINT8
    return replace(
        operation,
        inputs=(before.input[0],),
        outputs=(after.output[0],),
        scalings=(Scaling(*before.input[1:3]), Scaling(*after.input[1:3])),
        result_dtype=reading.dtype_of(element_type),
    )
