"""The pooling nodes of a whole model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from poolsmith.api.operator import Pool
from poolsmith.errors import PoolError, PoolValueError, bad_type
from poolsmith.onnx import reading
from poolsmith.onnx.disputes import disputes
from poolsmith.onnx.matching import operations
from poolsmith.onnx.operators import Operation
from poolsmith.onnx.shapes import Inference, Shape, Tensor
from poolsmith.problem import arguments
from poolsmith.problem.options import plain
from poolsmith.problem.spec import Spec
from poolsmith.quant import Quant


@dataclass(frozen=True)
class PoolNode:
    """Shapes start with None if the batch is known only at run time."""

    #: The node's own, or else that of its output.
    name: str
    op_type: str
    #: Of a quantized pooling, these name the codes that go in and come out.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dtype: np.dtype[Any]
    input_shape: Shape
    output_shape: Shape
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    #: The cells before and after each pooled axis, with `auto_pad` worked out.
    padding: tuple[tuple[int, int], ...]
    #: It computes the node from an array in row-major order. MaxUnpool has none.
    pool: Pool | None = None
    quant: Quant | None = None
    out_quant: Quant | None = None
    #: How runtimes are known to disagree on it.
    disputes: tuple[str, ...] = ()


def pools(
    model: Any, shapes: Mapping[str, Any] | None = None, compat: str | None = None
) -> list[PoolNode]:
    """Every pooling node of a model, in the order in which they run.

    Args:
        model: An `onnx.ModelProto`, its bytes or its path. External data is not loaded.
        shapes: By the name of an input or of any other tensor, a shape that the model leaves open.
            Its first size may be None.
        compat: The arithmetic of quantized averages. By default it is exact.
    """
    settings: Any = {"compat": compat}
    Pool("avg", 1, **settings)
    model, given = reading.loaded(model), _checked_shapes({} if shapes is None else shapes)
    with reading.unless_broken():
        return _listed(model, Inference(model, given), compat)


def _listed(model: Any, tensors: Inference, compat: str | None) -> list[PoolNode]:
    constants, found = reading.Constants(model.graph), []
    for operation in operations(model.graph, partial(_is_per_tensor, constants)):
        with reading.blaming(reading.label(operation.node)):
            node, result = _resolved(operation, tensors, constants, compat)
            # A node's own output is what the rest of the graph sees.
            made = [result, Tensor(np.dtype(np.int64), result.shape)]
            if operation.outputs[0] != operation.node.output[0]:
                made[0] = Tensor(tensors[operation.node.input[0]].dtype, result.shape)
            outputs = dict(zip(filter(None, operation.node.output), made, strict=False))
            if any(tensors[name].shape != result.shape for name in outputs):
                tensors.pin(outputs)
        found.append(node)
    return found


def _checked_shapes(shapes: Any) -> dict[str, Shape]:
    if not isinstance(shapes, Mapping):
        raise bad_type("shapes", shapes, "must be a dict from a tensor's name to its shape")
    return {
        name: arguments.open_shape(f"shapes[{name!r}]", plain(shape))
        for name, shape in shapes.items()
    }


def _is_per_tensor(constants: reading.Constants, operation: Operation) -> bool:
    """Otherwise the node is listed as the pooling of floats that it also is."""
    try:
        zero_points = (constants[each.zero_point] for each in operation.scalings if each.zero_point)
        is_supported = all(each.dtype.name in arguments.QUANTIZED for each in zero_points)
        return is_supported and all(
            each.quant(constants.__getitem__) for each in operation.scalings
        )
    except PoolError:
        return False


def _resolved(
    operation: Operation, tensors: Inference, constants: reading.Constants, compat: str | None
) -> tuple[PoolNode, Tensor]:
    source = operation.inputs[0]
    dtype, shape = tensors[source]
    if shape is None or None in shape[1:]:
        raise PoolValueError(_asking_for(source, shape, tensors))
    if dtype is None:
        zero_point = operation.scalings[0].zero_point if operation.scalings else ""
        dtype = constants[zero_point].dtype if zero_point else np.dtype(np.float32)
    named = (
        reading.name_of(operation.node),
        operation.node.op_type,
        operation.inputs,
        operation.outputs,
    )
    sizes: Any = tuple(1 if size is None else size for size in shape)
    if operation.op == "unpool":
        result, geometry = (
            operation.unpooled_shape(shape, constants.__getitem__),
            operation.geometry(sizes[2:]),
        )
        kernel, strides, dilations, pads = (
            geometry[key] for key in ("kernel", "stride", "dilation", "padding")
        )
        return PoolNode(*named, dtype, shape, result, kernel, strides, dilations, pads), Tensor(
            dtype, result
        )
    pool = operation.pool(shape, constants.__getitem__, compat)
    spec = Spec.of(pool._options, sizes, dtype)
    windows, result = (
        [spec.windows[axis] for axis in spec.pooled_axes],
        (shape[0], *spec.out_shape[1:]),
    )
    kernel, strides, dilations = (
        tuple(getattr(w, key) for w in windows) for key in ("kernel", "stride", "dilation")
    )
    pads, quants = (
        tuple((w.before, w.after) for w in windows),
        (spec.method.quant, spec.method.out_quant),
    )
    flags = tuple(disputes(pool._options, windows))
    node = PoolNode(
        *named, dtype, shape, result, kernel, strides, dilations, pads, pool, *quants, flags
    )
    return node, Tensor(spec.out_dtype, result)


def _asking_for(source: str, shape: Shape | None, tensors: Inference) -> str:
    vague = (each for each in tensors.free_inputs.items() if each[1] is None or None in each[1][1:])
    name, sizes = next(vague, (source, shape))
    spelled = "x".join("?" if size is None else str(size) for size in sizes or [None] * 4)
    return (
        f"the shape of its input is not known; give the sizes of {name!r} ({spelled}) with "
        "--shape NAME=SIZES, or shapes={name: sizes}"
    )
