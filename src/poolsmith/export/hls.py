"""A streaming line buffer for each layer. Floats become fixed point, and integers stay exact."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from poolsmith.api import calls
from poolsmith.arithmetic.reducers import build_reducer
from poolsmith.errors import PoolValueError, blaming
from poolsmith.export.layers import Argument, Layer
from poolsmith.fixed import Fixed
from poolsmith.hls4ml import sources
from poolsmith.hls4ml.layers import FixedOp, fixed_pooling
from poolsmith.target import HLS

#: That of hls4ml.
_USUAL_DATA = "ap_fixed<16,6>"


def designs(
    library: str,
    layers: Sequence[Layer],
    data: Any = _USUAL_DATA,
    accum: Any = None,
    result: Any = None,
) -> dict[str, str]:
    given = {"data": data, "accum": accum, "result": result}
    data, accum, result = (type and Fixed.parse(type, name) for name, type in given.items())
    files: dict[str, str] = {}
    for layer in layers:
        with blaming(f"{layer.title} cannot be HLS"):
            files |= _design(f"{library}_{layer.identifier}", layer, data, accum, result)
    return files


def _integer_type(argument: Argument) -> Fixed:
    return Fixed(argument.type.bits, argument.type.bits, argument.type.kind == "int")


def _design(name: str, layer: Layer, data: Fixed, accum: Any, result: Any) -> dict[str, str]:
    options = layer.options
    if (
        not options
        or layer.spec.method.op not in ("max", "avg")
        or layer.spec.method.indices
        or layer.spec.divisor
    ):
        raise PoolValueError(
            "only max and average poolings with no indices and no divisor are supported"
        )
    spec, (source, output) = layer.spec, layer.arguments
    axes = sorted(spec.pooled_axes)
    windows = [spec.windows[axis].normalised() for axis in axes]
    if len(axes) > 2 or not all(
        w.is_regular and w.is_plain and w.dilation == 1 and w.always_has_data for w in windows
    ):
        raise PoolValueError(
            "it needs one or two axes of plain windows: no dilation, filled pad or empty one"
        )
    # A stream has one image, whose pixels each hold all that is not pooled.
    others = [
        size
        for axis, size in enumerate(layer.shape)
        if axis not in axes and (axis or len(layer.shape) < len(axes) + 2)
    ]
    shape = (*(window.size for window in windows), math.prod(others))
    sources.check_streamable(shape, windows)
    options = options._replace(
        axes=tuple(1 + axes.index(axis) for axis in spec.pooled_axes), layout=None, backend=None
    )
    if source.dtype.kind in "iu" and output.dtype.kind in "iu":
        if spec.method.compat not in (None, "litert"):
            raise PoolValueError(f"compat={spec.method.compat!r} computes in floats")
        types, reducer = (
            (_integer_type(source), _integer_type(output)),
            build_reducer(layer.problem.numerics, HLS),
        )
        images = sources.random_events(types[0], shape).astype(source.dtype)
    else:
        if spec.encoding.clamp != (None, None):
            raise PoolValueError("hls4ml's arithmetic has no clamp and no bools")
        taps = math.prod(window.kernel for window in windows)
        spare = (taps - 1).bit_length() * (spec.method.op == "avg")
        safe = Fixed(data.width + spare, data.integer + spare, data.signed)
        pooling = fixed_pooling(spec.method.op, "io_parallel", (data, accum or safe, result), taps)
        types, reducer = (data, pooling.result), pooling.over_codes(HLS)
        images = sources.random_events(data, shape)
        options = options._replace(op=FixedOp(pooling), dtype=None, nan="propagate")
    vectors = images, np.asarray(calls.call(images, None, *options))
    circuit = sources.Circuit(spec.method.op, *types, reducer, spec.include_pad)
    return sources.dense_sources(name, circuit, windows, vectors)[0]
