"""hls4ml's dense pooling layers."""

from typing import Any, Literal

from poolsmith.api import calls
from poolsmith.api.quantizing import real_numbers
from poolsmith.api.types import Padding, PerAxis
from poolsmith.arrays.host import Array
from poolsmith.fixed import Fixed
from poolsmith.hls4ml.layers import dense_layer
from poolsmith.problem.options import remembering

_layer = remembering(dense_layer)


def dense_pool(
    x: Any,
    op: Literal["max", "avg"],
    kernel: PerAxis | None,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    data: Fixed | str,
    accum: Fixed | str | None = None,
    result: Fixed | str | None = None,
    io_type: Literal["io_parallel", "io_stream"] = "io_parallel",
    count_pad: bool = False,
    layout: str | None = None,
    threads: int | None = None,
) -> Array:
    """What hls4ml's Vivado and Vitis kernels output, as float64.

    Args:
        x: [..., H, W, C], or with a kernel of one entry [..., L, C]. It is converted to `data`.
        op: "max" or "avg".
        kernel: As in `poolsmith.pool`; or None for a global pooling layer, whose axes are kept.
        stride: It defaults to `kernel`.
        padding: As in `poolsmith.pool`.
        data: The type of the input.
        accum: That of the accumulator. For "max", it defaults to `data`.
        result: That of the output. It defaults to `data`.
        io_type: The two add in different orders, which shows once the accumulator saturates.
        count_pad: Count pads in an average's divisor.
        layout: As in `poolsmith.pool`, for an array that lies otherwise.
        threads: The most threads to use.
    """
    array, types = real_numbers(x, "x"), (data, accum, result)
    layer = _layer(array.shape, op, kernel, stride, padding, count_pad, io_type, layout, types)
    pooled: Array = calls.call(array, None, *layer.options._replace(threads=threads))
    return pooled
