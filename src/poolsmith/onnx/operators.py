"""What a pooling node means, in poolsmith's terms."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx

from poolsmith.api.operator import Pool
from poolsmith.arrays.host import Array
from poolsmith.errors import PoolValueError, bad_value
from poolsmith.onnx import reading
from poolsmith.onnx.reading import MICROSOFT, STANDARD
from poolsmith.problem import arguments
from poolsmith.problem.options import Planar, PlanarByColumns
from poolsmith.quant import Quant

#: The value of a tensor that sets a node up, such as a scale.
Lookup = Callable[[str], Array]

_WINDOW = "kernel_shape strides pads auto_pad ceil_mode dilations"
_PADDINGS = {
    "NOTSET": None,
    "": None,
    "VALID": "valid",
    "SAME_UPPER": "same",
    "SAME_LOWER": "same_lower",
}


class _Kind(NamedTuple):
    domains: tuple[str, ...]
    op: str
    attributes: str
    #: The fewest inputs.
    inputs: int = 1


_KINDS = {
    "MaxPool": _Kind(STANDARD, "max", f"{_WINDOW} storage_order"),
    "AveragePool": _Kind(STANDARD, "avg", f"{_WINDOW} count_include_pad"),
    "LpPool": _Kind(STANDARD, "lp", f"{_WINDOW} p"),
    "GlobalMaxPool": _Kind(STANDARD, "max", ""),
    "GlobalAveragePool": _Kind(STANDARD, "avg", ""),
    "GlobalLpPool": _Kind(STANDARD, "lp", "p"),
    "MaxUnpool": _Kind(STANDARD, "unpool", "kernel_shape strides pads", 2),
    "NhwcMaxPool": _Kind(MICROSOFT, "max", _WINDOW),
    "QLinearAveragePool": _Kind(MICROSOFT, "avg", f"{_WINDOW} count_include_pad channels_last", 4),
    "QLinearGlobalAveragePool": _Kind(MICROSOFT, "avg", "channels_last", 4),
}


def is_pooling(node: onnx.NodeProto) -> bool:
    return node.op_type in _KINDS and node.domain in _KINDS[node.op_type].domains


class Scaling(NamedTuple):
    """The names of a scale and of a zero point, which may be left out."""

    scale: str
    zero_point: str = ""

    def quant(self, value_of: Lookup) -> Quant:
        values = [value_of(name) for name in self if name]
        if any(value.size != 1 for value in values):
            raise PoolValueError(
                f"{self.scale!r} is per axis; only one scale per tensor is supported"
            )
        return Quant(float(values[0].item()), *(int(value.item()) for value in values[1:]))


@dataclass(frozen=True, eq=False)
class Operation:
    """A pooling node; or one between DequantizeLinear and QuantizeLinear, together with those."""

    node: onnx.NodeProto
    op: str
    settings: dict[str, Any]
    #: The data, and for an unpooling the indices.
    inputs: tuple[str, ...]
    #: The result, and any indices.
    outputs: tuple[str, ...]
    #: Those of the input and of the result.
    scalings: tuple[Scaling, ...] = ()
    #: That of a quantized result which has no zero point to show it. Otherwise it is the input's.
    result_dtype: np.dtype[Any] | None = None
    #: Why it pools floats, though it lies between conversions.
    unjoined: str | None = None

    @staticmethod
    def of(node: onnx.NodeProto) -> "Operation":
        kind, settings = _KINDS[node.op_type], reading.attributes(node)
        for name in sorted(map(reading.text, settings.keys() - kind.attributes.split())):
            raise PoolValueError(f"it has no such attribute as {name[:100]!r}")
        if "kernel_shape" in kind.attributes and not settings.get("kernel_shape"):
            raise PoolValueError("kernel_shape is required")
        outputs = tuple(filter(None, node.output))
        if len(node.input) < kind.inputs or not (node.input[0] and node.output and node.output[0]):
            raise PoolValueError("an input or the output is missing")
        if len(outputs) > 1 + (node.op_type == "MaxPool"):
            raise PoolValueError(f"it cannot have {len(outputs)} outputs")
        is_quantized, data = kind.inputs == 4, node.input[: 1 + (kind.op == "unpool")]
        scalings = (Scaling(*node.input[1:3]), Scaling(*node.input[3:5])) if is_quantized else ()
        return Operation(node, kind.op, settings, tuple(data), outputs, scalings)

    @property
    def channels_last(self) -> bool:
        return self.node.op_type == "NhwcMaxPool" or bool(self.settings.get("channels_last"))

    @property
    def parameters(self) -> list[str]:
        """The tensors that set it up."""
        named = self.node.input[2:3] if self.op == "unpool" else sum(self.scalings, ())
        return list(filter(None, named))

    def axes(self, rank: int) -> tuple[int, ...]:
        if rank < 2 + ("kernel_shape" in self.settings):
            raise PoolValueError(f"its input has {rank} axes, and needs a batch, channels and more")
        return tuple(range(1, rank - 1) if self.channels_last else range(2, rank))

    def geometry(self, sizes: tuple[int, ...]) -> dict[str, Any]:
        """For pooled axes of these sizes. Strides default to one; pads list all starts first."""
        rank, settings = len(sizes), self.settings

        def listed(name: str, default: list[int]) -> tuple[int, ...]:
            values = settings.get(name) or default
            if not isinstance(values, list) or len(values) != len(default):
                raise bad_value(
                    name, values, f"needs {len(default)} integers, for {rank} pooled axes"
                )
            return tuple(
                arguments.integer(name, value, 0 if name == "pads" else 1) for value in values
            )

        mode = arguments.choice("auto_pad", reading.text(settings.get("auto_pad", "")), _PADDINGS)
        pads = listed("pads", [0] * 2 * rank)
        return {
            "kernel": listed("kernel_shape", list(sizes)),
            "stride": listed("strides", [1] * rank),
            "padding": _PADDINGS[mode] or tuple(zip(pads[:rank], pads[rank:], strict=True)),
            "dilation": listed("dilations", [1] * rank),
            # The specification's two formulas for VALID give the same count, that of the floor.
            "ceil_mode": bool(settings.get("ceil_mode")) and mode != "VALID",
        }

    def pool(
        self, shape: tuple[Any, ...], value_of: Lookup, compat: Any, threads: Any = None
    ) -> Pool:
        # With no spatial axis, a global pooling has windows of one channel.
        axes = self.axes(len(shape))
        options: dict[str, Any]
        options = self.geometry(tuple(shape[axis] for axis in axes)) if axes else {"kernel": 1}
        if self.op == "avg":
            options["count_include_pad"] = bool(self.settings.get("count_include_pad"))
        if self.op == "lp":
            options["p"] = self.settings.get("p", 2)
        if self.outputs[1:]:
            options["return_indices"] = (
                PlanarByColumns if self.settings.get("storage_order") else Planar
            )
        if self.scalings:
            options["quant"], options["out_quant"] = (
                each.quant(value_of) for each in self.scalings
            )
            zero_point = self.scalings[1].zero_point
            options["dtype"] = value_of(zero_point).dtype if zero_point else self.result_dtype
            options["compat"] = compat if self.op == "avg" else None
        if (
            options.get("compat") == "onnxruntime"
            and options["count_include_pad"]
            and options["ceil_mode"]
        ):
            options["divisor"] = math.prod(options["kernel"])  # For codes, it counts the overhang.
        op: Any = self.op
        return Pool(op, **options, axes=axes or 1, threads=threads)

    def unpooled_shape(self, shape: tuple[Any, ...], value_of: Lookup) -> tuple[Any, ...]:
        sizes = tuple(shape[axis] for axis in self.axes(len(shape)))
        geometry = self.geometry(sizes)
        steps = zip(sizes, geometry["kernel"], geometry["stride"], geometry["padding"], strict=True)
        found = [(n - 1) * stride + kernel - sum(pads) for n, kernel, stride, pads in steps]
        for name in self.parameters:
            whole = value_of(name).ravel().tolist()
            pairs = zip(shape[:2], whole, strict=False)
            if len(whole) != len(shape) or any(ours not in (None, given) for ours, given in pairs):
                raise bad_value(
                    "output_shape", whole, f"must have the rank, batch and channels of {shape}"
                )
            found = whole[2:]
        return (*shape[:2], *(arguments.integer("output_shape", size, 0) for size in found))
