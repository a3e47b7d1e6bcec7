"""Poolings and their gradients for plain CPU tensors, over the tensors' own memory."""

import ctypes
import math
import mmap
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from poolsmith.api import calls
from poolsmith.api.dense import dispatcher, pool_with_indices
from poolsmith.api.gradient import gradient_into
from poolsmith.api.unpooling import flat_indices
from poolsmith.arrays.host import Array, torch_dtype
from poolsmith.interrupts import uninterrupted
from poolsmith.problem.options import Adaptive, Narrow, Options
from poolsmith.problem.windows import resolve_windows
from poolsmith.torch.geometry import Geometry, memory_format

#: Paging in a fresh result of this size would take longer than pooling does. NumPy draws this line.
_HUGE_PAGES_BYTES = 4 << 20
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _torchs_openmp() -> int:
    """The address of GOMP_parallel in the runtime that torch really uses, or else zero.

    A preloaded runtime takes the place of the one that torch is linked with. The one in use is that
    whose count of threads torch sees.
    """
    threads = torch.get_num_threads()
    for library in (ctypes.CDLL(None), ctypes.CDLL(torch._C.__file__)):
        if hasattr(library, "GOMP_parallel"):
            own_count = library.omp_get_max_threads()
            library.omp_set_num_threads(threads + 1)
            is_torchs = torch.get_num_threads() != threads
            library.omp_set_num_threads(own_count)
            if is_torchs:
                return ctypes.cast(library.GOMP_parallel, ctypes.c_void_p).value or 0
    return 0


dispatcher().borrow_openmp(uninterrupted(_torchs_openmp)())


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


class _Result:
    """Makes tensors of one layout. torch allocates them, since only then can they be resized."""

    def __init__(self, dtype: torch.dtype, shape: Sequence[int], format: Any) -> None:
        like = torch.empty(shape, dtype=dtype, device="meta", memory_format=format)
        self._like = torch.empty(0, dtype=dtype, device="cpu")
        self._shape, self._steps = tuple(shape), like.stride()
        self._wants_huge_pages = like.nbytes >= _HUGE_PAGES_BYTES and hasattr(mmap, "MADV_HUGEPAGE")
        self._held, self._bytes = torch_dtype(dtype, "input"), ctypes.c_char * like.nbytes
        self._strides = tuple(step * dtype.itemsize for step in self._steps)

    def new(self) -> tuple[Tensor, Array]:
        """With a writable array over it, which does not keep it alive."""
        tensor = self._like.new_empty_strided(self._shape, self._steps)
        address = tensor.data_ptr()
        if self._wants_huge_pages:
            skip = -address % mmap.PAGESIZE
            _madvise(address + skip, tensor.nbytes - skip, mmap.MADV_HUGEPAGE)
        memory = self._bytes.from_address(address)
        return tensor, np.ndarray(self._shape, self._held, memory, 0, self._strides)


def _has_few_taps(geometry: Geometry) -> bool:
    """Training then keeps the number of a tap, and otherwise that of a cell."""
    return bool(geometry.stride) and math.prod(geometry.kernel) < 2**16


def dtypes(geometry: Geometry, indices: str, dtype: torch.dtype) -> list[torch.dtype]:
    """Those of the values, and of any indices."""
    if indices != "compact":
        return [dtype, torch.int64] if indices else [dtype]
    if not _has_few_taps(geometry):
        return [dtype, torch.int32]
    return [dtype, torch.uint8 if math.prod(geometry.kernel) < 2**8 else torch.uint16]


@lru_cache(maxsize=256)
def _options(geometry: Geometry, indices: str, threads: int) -> Options:
    """`indices` is "", "flat" or "compact"."""
    op, kernel, stride, padding, dilation, ceil_mode, include_pad, divisor = geometry
    compact = "window" if _has_few_taps(geometry) else Narrow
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


@lru_cache(maxsize=1024)
def _planned(
    geometry: Geometry,
    indices: str,
    threads: int,
    dtype: torch.dtype,
    shape: torch.Size,
    strides: tuple[int, ...],
) -> tuple[Options, list[_Result]]:
    options, rank = _options(geometry, indices, threads), len(geometry.kernel)
    counts = (window.count for window in resolve_windows(options, tuple(shape)).values())
    pooled_shape = *shape[:-rank], *counts
    format = memory_format(torch.empty_strided(shape, strides, device="meta"), geometry)
    return options, [_Result(t, pooled_shape, format) for t in dtypes(geometry, indices, dtype)]


def pooled(x: Tensor, geometry: Geometry, indices: str) -> list[Tensor]:
    """The values, and any indices."""
    threads = torch.get_num_threads()
    options, results = _planned(geometry, indices, threads, x.dtype, x.shape, x.stride())
    y, values = results[0].new()
    if not indices:
        calls.call(_array(x), values, *options)
        return [y]
    named, positions = results[1].new()
    pool_with_indices(options, _array(x), values, positions)
    return [y, named]


_gradient = lru_cache(maxsize=256)(_Result)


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
    gradient, out = _gradient(upstream.dtype, tuple(shape), format).new()
    gradient_into(_options(geometry, "", torch.get_num_threads()), given, out)
    return gradient


def _by_plane(x: Tensor, geometry: Geometry) -> Tensor:
    return x.reshape(*x.shape[: -len(geometry.kernel)], -1)


def _flat(indices: Tensor, geometry: Geometry, shape: Sequence[int]) -> Tensor:
    """As torch's own operators take them, for an input of this shape."""
    if not indices.dtype.is_signed:
        windows = resolve_windows(_options(geometry, "", 1), tuple(shape))
        indices = torch.from_numpy(flat_indices(_array(indices), windows))
    return _by_plane(indices, geometry).long()


def scattered(
    upstream: Tensor, indices: Tensor, geometry: Geometry, shape: Sequence[int]
) -> Tensor:
    """The gradient of a max, by torch's own operators."""
    terms = _by_plane(upstream, geometry).to(torch.promote_types(upstream.dtype, torch.float32))
    zeros = _by_plane(terms.new_zeros(shape), geometry)
    total = zeros.scatter_add(-1, _flat(indices, geometry, shape), terms)
    return total.reshape(shape).to(upstream.dtype)


def gathered(x: Tensor, indices: Tensor, geometry: Geometry) -> Tensor:
    """The cells that the indices name, by torch's own operators."""
    named = _by_plane(x, geometry).gather(-1, _flat(indices, geometry, x.shape))
    return named.reshape(indices.shape)
