"""Models and their nodes. External data is never read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from poolsmith.errors import PoolError, PoolValueError, bad_type, blaming

STANDARD, MICROSOFT = ("", "ai.onnx"), ("com.microsoft",)


@contextmanager
def unless_broken() -> Iterator[None]:
    """For whatever else a damaged model may lead to. Our own errors name their subject already."""
    try:
        yield
    except PoolError:
        raise
    except Exception:
        with blaming("the model is broken"):
            raise


def label(node: onnx.NodeProto) -> str:
    return f"node {name_of(node)[:100]!r} ({text(node.op_type)[:100]!r})"


def name_of(node: onnx.NodeProto) -> str:
    return text(node.name or next(iter(node.output), ""))


def text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return field.decode(errors="replace") if isinstance(field, bytes) else field


def is_standard(node: onnx.NodeProto, op_type: str) -> bool:
    return node.op_type == op_type and node.domain in STANDARD


def loaded(source: Any) -> onnx.ModelProto:
    """From a model, its bytes or its path. Calls of its own functions are written out."""
    if not isinstance(source, onnx.ModelProto | bytes | str | os.PathLike):
        raise bad_type("model", type(source), "must be an ONNX model, its bytes or its path")
    is_path = isinstance(source, str | os.PathLike)
    with blaming(f"cannot read {os.fspath(source)!r}" if is_path else "cannot read the model"):
        if isinstance(source, str | os.PathLike):
            source = onnx.load(source, load_external_data=False)
        model: onnx.ModelProto = (
            onnx.load_from_string(source) if isinstance(source, bytes) else source
        )
        if not (model.HasField("graph") and model.opset_import):
            raise PoolValueError("it has no graph or no opset, so is cut short or is not ONNX")
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        return _with_distinct_names(model) if list(graphs(model.graph))[1:] else model


def _with_distinct_names(original: onnx.ModelProto) -> onnx.ModelProto:
    """Branches may each have a tensor of the same name."""
    (model := onnx.ModelProto()).CopyFrom(original)
    taken: set[str] = set()
    for number, graph in enumerate(graphs(model.graph)):
        own = {name for node in graph.node for name in node.output if name}
        own |= {each.name for each in (*graph.input, *graph.initializer)}
        renamed = {name: f"{name}#{number}" for name in own & taken}
        for inner in graphs(graph):
            for each in (*inner.input, *inner.output, *inner.value_info, *inner.initializer):
                each.name = renamed.get(each.name, each.name)
            for names in (side for node in inner.node for side in (node.input, node.output)):
                names[:] = [renamed.get(name, name) for name in names]
        taken |= own
    return model


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """It, and the branches and bodies within it."""
    yield graph
    for node in graph.node:
        for inner in _inner_graphs(node):
            yield from graphs(inner)


def nodes(graph: onnx.GraphProto) -> Iterator[tuple[onnx.GraphProto, onnx.NodeProto]]:
    """In the order in which they run, each with the graph that holds it."""
    for node in graph.node:
        for inner in _inner_graphs(node):
            yield from nodes(inner)
        yield graph, node


def _inner_graphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def dtype_of(element_type: int) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
