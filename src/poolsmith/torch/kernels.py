"""Poolings and their gradients for plain CPU tensors, over the tensors' own memory."""

import ctypes
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from poolsmith.api import calls
from poolsmith.api.dense import dispatcher
from poolsmith.api.gradient import gradient_of_layout
from poolsmith.api.unpooling import flat_indices
from poolsmith.arrays.host import Array, torch_dtype
from poolsmith.plan.layouts import dense_layout
from poolsmith.problem.options import Adaptive, Narrow, Options
from poolsmith.problem.windows import resolve_windows
from poolsmith.runtime.launch import Layout
from poolsmith.torch.geometry import Geometry, memory_format

# The handle of a library also finds the symbols of those that it is linked with.
if _parallel := getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None):
    dispatcher().borrow_openmp(ctypes.cast(_parallel, ctypes.c_void_p).value or 0)


class _Exported:
    """Unlike `Tensor.numpy`, DLPack does not forbid the tensor's storage to be resized later."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __dlpack__(self, **_: Any) -> Any:
        return to_dlpack(self._tensor)


def _array(tensor: Tensor) -> Array:
    if tensor.dtype is torch.bfloat16:
        return _array(tensor.detach().view(torch.int16)).view(torch_dtype(tensor.dtype, "input"))
    return np.from_dlpack(_Exported(tensor))


def _tensor(array: Array, format: torch.memory_format) -> Tensor:
    if array.dtype.kind == "V":
        # Unlike a view, a detached tensor may be changed in place once autograd has returned it.
        return _tensor(array.view(np.int16), format).view(torch.bfloat16).detach()
    if format is torch.contiguous_format and array.flags.c_contiguous:
        return torch.from_numpy(array)
    return torch.from_numpy(array).contiguous(memory_format=format)


def index_dtype(geometry: Geometry) -> torch.dtype:
    """That of the indices which training keeps."""
    taps = math.prod(geometry.kernel)
    return (
        torch.int32
        if not geometry.stride or taps >= 2**16
        else torch.uint8
        if taps < 2**8
        else torch.uint16
    )


@lru_cache(maxsize=256)
def _options(geometry: Geometry, indices: str, threads: int) -> Options:
    """`indices` is "", "flat" or "compact"."""
    op, kernel, stride, padding, dilation, ceil_mode, include_pad, divisor = geometry
    compact = Narrow if index_dtype(geometry) is torch.int32 else "window"
    common = Options(
        op,
        Adaptive,
        axes=tuple(range(-len(kernel), 0)),
        output_size=kernel,
        rounding="trunc",
        threads=threads,
        return_indices={"": False, "flat": True, "compact": compact}[indices],
        any_batch=True,
        on_openmp=True,
    )
    if not stride:
        return common
    return common._replace(
        kernel=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        ceil_mode=ceil_mode,
        output_size=None,
        count_include_pad=include_pad,
        divisor=divisor,
    )


def pooled(x: Tensor, geometry: Geometry, indices: str) -> list[Tensor]:
    """The values, and any indices."""
    results = calls.call(_array(x), None, *_options(geometry, indices, torch.get_num_threads()))
    format = memory_format(x, len(geometry.kernel))
    return [_tensor(each, format) for each in results] if indices else [_tensor(results, format)]


@lru_cache(maxsize=256)
def _layout(dtype: np.dtype[Any], shape: tuple[int, ...], format: torch.memory_format) -> Layout:
    order = (
        range(len(shape)) if format is torch.contiguous_format else (0, *range(2, len(shape)), 1)
    )
    return dense_layout(dtype, shape, order)


def spread(
    upstream: Tensor,
    indices: Tensor | None,
    geometry: Geometry,
    shape: Sequence[int],
    format: torch.memory_format,
) -> Tensor:
    """The gradient for an input of this shape and format."""
    given = [
        _array(each.contiguous(memory_format=format))
        for each in (upstream, indices)
        if each is not None
    ]
    options, x = (
        _options(geometry, "", torch.get_num_threads()),
        _layout(given[0].dtype, tuple(shape), format),
    )
    return _tensor(gradient_of_layout(options, x, given), format)


def scattered(
    upstream: Tensor, indices: Tensor, geometry: Geometry, shape: Sequence[int]
) -> Tensor:
    """The gradient of a max, by torch's own operators."""
    if not indices.dtype.is_signed:
        windows = resolve_windows(_options(geometry, "", 1), tuple(shape))
        indices = torch.from_numpy(flat_indices(_array(indices), windows))
    planes, wide = (
        (*shape[: -len(geometry.kernel)], -1),
        torch.promote_types(upstream.dtype, torch.float32),
    )
    terms = upstream.reshape(planes).to(wide)
    total = (
        terms.new_zeros(shape)
        .reshape(planes)
        .scatter_add(-1, indices.reshape(planes).long(), terms)
    )
    return total.reshape(shape).to(upstream.dtype)
