"""The pooling functions of `torch.nn.functional`. Each hands torch what is out of the ordinary."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from poolsmith.torch import geometry
from poolsmith.torch.autograd import pool
from poolsmith.torch.routing import ours_with

__all__ = [
    *(
        f"{kind}_pool{rank}d"
        for kind in ("max", "avg", "lp", "adaptive_max", "adaptive_avg")
        for rank in (1, 2, 3)
    ),
    *(f"{kind}_pool{rank}d_with_indices" for kind in ("max", "adaptive_max") for rank in (1, 2, 3)),
    *(f"max_unpool{rank}d" for rank in (1, 2, 3)),
]

Function = Callable[..., Any]


def _standing_for(name: str, ours: Function) -> Function:
    ours.__name__ = ours.__qualname__ = name
    ours.__doc__ = f"As `torch.nn.functional.{name}`."
    return ours


def _max_pool(rank: int, suffix: str = "") -> Function:
    theirs = getattr(functional, name := f"max_pool{rank}d{suffix}")

    def ours(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        given = kernel_size, stride, padding, dilation, ceil_mode
        if found := ours_with(input, geometry.windows, "max", rank, *given):
            return pool(input, found, bool(suffix or return_indices))
        return theirs(input, *given, return_indices)

    return _standing_for(name, ours)


def _avg_pool(rank: int) -> Function:
    theirs = getattr(functional, name := f"avg_pool{rank}d")

    def ours(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        flags: tuple[Any, ...] = ceil_mode, count_include_pad
        if divisor_override is not None:
            flags += (divisor_override,)
        given = "avg", rank, kernel_size, stride, padding, 1, *flags
        if (rank > 1 or not flags[2:]) and (found := ours_with(input, geometry.windows, *given)):
            return pool(input, found)
        return theirs(input, kernel_size, () if stride is None else stride, padding, *flags)

    return _standing_for(name, ours)


def _lp_pool(rank: int, greatest: Function, mean: Function) -> Function:
    theirs = getattr(functional, name := f"lp_pool{rank}d")

    def ours(
        input: Tensor,
        norm_type: float,
        kernel_size: Any,
        stride: Any = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        if norm_type == math.inf:  # Older releases of torch give ones for this.
            return greatest(input.abs(), kernel_size, stride, 0, 1, ceil_mode)
        is_usual = isinstance(norm_type, (int, float)) and norm_type > 0
        found = is_usual and ours_with(
            input, geometry.windows, "avg", rank, kernel_size, stride, 0, 1, ceil_mode
        )
        if (
            not found
            or not input.is_floating_point()
            or (rank == 1 and not isinstance(kernel_size, int))
        ):
            return theirs(input, norm_type, kernel_size, stride, ceil_mode)
        # Unlike a norm, this takes no magnitudes, and scales a clipped window up to a whole one.
        average = mean(input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
        if average.requires_grad:
            average = torch.where(average == 0, 0, average)  # The root has no slope there.
        return (average * math.prod(found.kernel)).pow(1 / norm_type)

    return _standing_for(name, ours)


def _adaptive_max_pool(rank: int, suffix: str = "") -> Function:
    theirs = getattr(functional, name := f"adaptive_max_pool{rank}d{suffix}")

    def ours(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        if found := ours_with(input, geometry.bins, "max", rank, output_size):
            return pool(input, found, bool(suffix or return_indices))
        return theirs(input, output_size, return_indices)

    return _standing_for(name, ours)


def _adaptive_avg_pool(rank: int) -> Function:
    theirs = getattr(functional, name := f"adaptive_avg_pool{rank}d")

    def ours(input: Tensor, output_size: Any) -> Tensor:
        if found := ours_with(input, geometry.bins, "avg", rank, output_size):
            return pool(input, found)
        return theirs(input, output_size)

    return _standing_for(name, ours)


_RANKS = 1, 2, 3
max_pool1d, max_pool2d, max_pool3d = map(_max_pool, _RANKS)
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, _RANKS)
lp_pool1d, lp_pool2d, lp_pool3d = map(
    _lp_pool, _RANKS, (max_pool1d, max_pool2d, max_pool3d), (avg_pool1d, avg_pool2d, avg_pool3d)
)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, _RANKS)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, _RANKS)
max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices = (
    _max_pool(rank, "_with_indices") for rank in _RANKS
)
(
    adaptive_max_pool1d_with_indices,
    adaptive_max_pool2d_with_indices,
    adaptive_max_pool3d_with_indices,
) = (_adaptive_max_pool(rank, "_with_indices") for rank in _RANKS)
#: A scatter is bound by memory, so ours would gain little over torch's own.
max_unpool1d, max_unpool2d, max_unpool3d = (
    getattr(functional, f"max_unpool{rank}d") for rank in _RANKS
)
