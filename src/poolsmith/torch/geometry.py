"""A call's settings, if they are ordinary. torch itself handles, or refuses, any others."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.nn import functional

FLOATS = torch.float32, torch.float64, torch.float16, torch.bfloat16
_INTEGERS = torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64


class Geometry(NamedTuple):
    op: str
    #: The output's sizes, if there are no strides and so the pooling is adaptive.
    kernel: Sequence[int]
    stride: Sequence[int] = ()
    padding: Sequence[int] = ()
    dilation: Sequence[int] = ()
    ceil_mode: bool = False
    count_include_pad: bool = False
    divisor: int | None = None

    @property
    def is_global_mean(self) -> bool:
        return self.op == "avg" and not self.stride and max(self.kernel) == 1

    @property
    def is_sliding_max(self) -> bool:
        return self.op == "max" and bool(self.stride)

    def on_one_row(self) -> "Geometry":
        firsts = {"kernel": 1, "stride": 1, "padding": 0, "dilation": 1}
        given = (name for name in firsts if getattr(self, name))
        changes: Any = {name: (firsts[name], *getattr(self, name)) for name in given}
        return self._replace(**changes)

    def by_torch(self, x: Tensor, return_indices: bool = False) -> Any:
        name = f"{'adaptive_' * (not self.stride)}{self.op}_pool{len(self.kernel)}d"
        name += "_with_indices" * return_indices
        rest: list[Any] = [self.dilation, self.ceil_mode]
        if self.op == "avg":
            rest = [self.ceil_mode, self.count_include_pad, *[self.divisor] * bool(self.divisor)]
        return getattr(functional, name)(
            x, self.kernel, *[self.stride, self.padding, *rest] * bool(self.stride)
        )


def _per_axis(value: Any, rank: int, least: int) -> tuple[int, ...] | None:
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    values = values * rank if len(values) == 1 else values
    for each in values:
        if not isinstance(each, int) or isinstance(each, bool) or each < least:
            return None
    return values if len(values) == rank else None


def windows(
    shape: Sequence[int],
    dtype: torch.dtype,
    op: str,
    rank: int,
    kernel: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: Any,
    include_pad: Any = False,
    divisor: Any = None,
) -> Geometry | None:
    kernel = _per_axis(kernel, rank, 1)
    stride = (
        kernel
        if stride is None or (isinstance(stride, (tuple, list)) and not stride)
        else _per_axis(stride, rank, 1)
    )
    padding, dilation = _per_axis(padding, rank, 0), _per_axis(dilation, rank, 1)
    integers = (torch.int64,) if op == "avg" else _INTEGERS if rank > 1 else ()
    if not (kernel and stride and padding and dilation and _is_image(shape, dtype, rank, integers)):
        return None
    if not (
        isinstance(ceil_mode, bool)
        and isinstance(include_pad, bool)
        and (divisor is None or _per_axis((divisor,), 1, 1))
    ):
        return None
    for axis in range(rank):
        size, extent = shape[axis - rank], dilation[axis] * (kernel[axis] - 1) + 1
        # With these, every window holds some of the input. Only 3-D averages must fit within it.
        least = (
            kernel[axis]
            if (op, rank) == ("avg", 3)
            else max(dilation[axis], extent - 2 * padding[axis])
        )
        if 2 * padding[axis] > kernel[axis] or size < least:
            return None
    return Geometry(op, kernel, stride, padding, dilation, ceil_mode, include_pad, divisor)


def bins(
    shape: Sequence[int], dtype: torch.dtype, op: str, rank: int, output_size: Any
) -> Geometry | None:
    if not _is_image(shape, dtype, rank, ()):
        return None
    if isinstance(output_size, (tuple, list)):
        if len(output_size) != rank:
            return None
        output_size = [
            shape[i - rank] if n is None and rank > 1 else n for i, n in enumerate(output_size)
        ]
    sizes = _per_axis(output_size, rank, 1)
    return Geometry(op, sizes) if sizes else None


def _is_image(
    shape: Sequence[int], dtype: torch.dtype, rank: int, integers: Sequence[torch.dtype]
) -> bool:
    return (
        rank < len(shape) <= rank + 2
        and math.prod(shape) > 0
        and (dtype in FLOATS or dtype in integers)
    )


def memory_format(x: Tensor, geometry: Geometry) -> torch.memory_format:
    """That of torch's own results."""
    rank, strides = len(geometry.kernel), x.stride()
    if rank == 1 or len(strides) != rank + 2 or strides[1] > strides[-1]:  # Channels are not last.
        return torch.contiguous_format
    # Of its 3-D operators, only these two keep channels last.
    if rank == 3 and not (geometry.is_global_mean or geometry.is_sliding_max):
        return torch.contiguous_format
    return _suggested(x.shape, strides) if type(x) is Tensor else suggest_memory_format(x)


@lru_cache(maxsize=256)
def _suggested(shape: torch.Size, strides: tuple[int, ...]) -> torch.memory_format:
    return suggest_memory_format(torch.empty_strided(shape, strides, device="meta"))


def gradient_format(x: Tensor, geometry: Geometry) -> torch.memory_format:
    return torch.contiguous_format if geometry.is_global_mean else memory_format(x, geometry)
