"""The pooling nodes of a whole model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from poolsmith.api.operator import Pool
from poolsmith.errors import PoolError, PoolValueError, bad_type, bad_value, blaming
from poolsmith.onnx import reading
from poolsmith.onnx.constants import Constants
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
    model: Any,
    shapes: Mapping[str, Any] | None = None,
    compat: str | None = None,
    nodes: Sequence[str] | None = None,
) -> list[PoolNode]:
    """Every pooling node of a model, in the order in which they run.

    Args:
        model: An `onnx.ModelProto`, its bytes or its path. External data is not loaded.
        shapes: By the name of an input or of any other tensor, a shape that the model leaves open.
            Its first size may be None.
        compat: The arithmetic of quantized averages. By default it is exact.
        nodes: The names of those that are wanted. No other need have a known shape.
    """
    settings: Any = {"compat": compat}
    Pool("avg", 1, **settings)
    model, given = reading.loaded(model), _checked_shapes({} if shapes is None else shapes)
    names = (nodes,) if isinstance(nodes, str) else nodes
    if names is not None and not (
        arguments.is_sequence(names) and all(isinstance(n, str) for n in names)
    ):
        raise bad_type("nodes", nodes, "must be a list of names")
    with reading.unless_broken():
        found = list(_listed(model, given, compat, names))
    for name in sorted(set(names or ()) - {node.name for node in found}):
        raise bad_value("nodes", name, "the model has no pooling node of this name")
    return found


def _listed(
    model: Any, given: dict[str, Shape], compat: str | None, names: Sequence[str] | None
) -> Iterator[PoolNode]:
    constants = Constants(model)
    tensors = Inference(model, constants, given)
    for operation in operations(model.graph, partial(_obstacle, constants)):
        is_wanted = names is None or reading.name_of(operation.node) in names
        with suppress(*[PoolError] * (not is_wanted)), blaming(reading.label(operation.node)):
            node = _resolved(operation, tensors, constants, compat if is_wanted else None)
            # A node's own outputs are what the rest of the graph sees.
            dtypes = tensors.likely_dtype(operation.node.input[0]), np.dtype(np.int64)
            made = dict(zip(filter(None, operation.node.output), dtypes, strict=False))
            if any(tensors[name].shape != node.output_shape for name in made):
                tensors.pin(
                    {name: Tensor(dtype, node.output_shape) for name, dtype in made.items()}
                )
            yield from [node] * is_wanted


def _checked_shapes(shapes: Any) -> dict[str, Shape]:
    if not isinstance(shapes, Mapping):
        raise bad_type("shapes", shapes, "must be a dict from a tensor's name to its shape")
    return {
        name: arguments.open_shape(f"shapes[{name!r}]", plain(shape))
        for name, shape in shapes.items()
    }


def _obstacle(constants: Constants, operation: Operation) -> str | None:
    try:
        for each in operation.scalings:
            each.quant(constants.__getitem__)
            if (
                each.zero_point
                and (name := constants[each.zero_point].dtype.name) not in arguments.QUANTIZED
            ):
                return f"{name} codes are not supported"
    except PoolError as error:
        return str(error)
    return None


def _resolved(
    operation: Operation, tensors: Inference, constants: Constants, compat: str | None
) -> PoolNode:
    source = operation.inputs[0]
    if (shape := tensors[source].shape) is None or None in shape[1:]:
        raise PoolValueError(_asking_for(source, shape, tensors))
    zero_point = operation.scalings[0].zero_point if operation.scalings else ""
    dtype = constants[zero_point].dtype if zero_point else tensors.likely_dtype(source)
    name, op_type = reading.name_of(operation.node), operation.node.op_type
    described = partial(PoolNode, name, op_type, operation.inputs, operation.outputs, dtype, shape)
    sizes: Any = tuple(1 if size is None else size for size in shape)
    if operation.op == "unpool":
        geometry = operation.geometry(sizes[2:])
        result = operation.unpooled_shape(shape, partial(_sizes_in, tensors, constants))
        return described(
            result, *(geometry[key] for key in ("kernel", "stride", "dilation", "padding"))
        )
    pool = operation.pool(shape, constants.__getitem__, compat)
    spec = Spec.of(pool._options, sizes, dtype)
    windows = [spec.windows[axis] for axis in spec.pooled_axes]
    ceil_mode = bool(operation.settings.get("ceil_mode"))
    unjoined = f"the model has it quantized, and here it pools floats, as {operation.unjoined}"
    return described(
        (shape[0], *spec.out_shape[1:]),
        tuple(window.kernel for window in windows),
        tuple(window.stride for window in windows),
        tuple(window.dilation for window in windows),
        tuple((window.before, window.after) for window in windows),
        pool,
        spec.method.quant,
        spec.method.out_quant,
        (*[unjoined] * bool(operation.unjoined), *disputes(pool._options, windows, ceil_mode)),
    )


def _sizes_in(tensors: Inference, constants: Constants, name: str) -> Any:
    maker = tensors.maker(name)
    is_whole_shape = reading.is_standard(maker, "Shape") and not maker.attribute
    return np.array(tensors[maker.input[0]].shape) if is_whole_shape else constants[name]


def _asking_for(source: str, shape: Shape | None, tensors: Inference) -> str:
    vague = (each for each in tensors.free_inputs.items() if each[1] is None or None in each[1][1:])
    name, sizes = next(vague, (source, shape))
    spelled = "x".join("?" if size is None else str(size) for size in sizes or [None] * 4)
    return (
        f"the shape of its input is not known; give the sizes of {name!r} ({spelled}) with "
        "--shape NAME=SIZES, or in Python with `shapes`"
    )
