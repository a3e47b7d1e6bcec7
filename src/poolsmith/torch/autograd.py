"""The ways into the kernels: directly, through autograd, and as operators for `torch.compile`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from poolsmith.torch import kernels
from poolsmith.torch.geometry import Geometry, gradient_format, memory_format
from poolsmith.torch.routing import is_ours, is_passing


def pool(x: Tensor, geometry: Geometry, return_indices: bool = False) -> Any:
    if len(geometry.kernel) == 3 and torch.is_autocast_enabled("cpu") and x.element_size() == 2:
        # As torch's own 3-D operators do, but for one.
        x = x.float() if x.is_floating_point() and not (return_indices and geometry.stride) else x
    trains = x.requires_grad and torch.is_grad_enabled()
    if widened := _with_another_axis(x, geometry, trains or return_indices):
        axis, x, geometry = widened
        pooled = pool(x, geometry, return_indices)
        return tuple(y.squeeze(axis) for y in pooled) if return_indices else pooled.squeeze(axis)
    indices = "flat" if return_indices else "compact" if trains and geometry.op == "max" else ""
    if torch.compiler.is_compiling():
        results = _pool_operator(x, indices, *geometry)
    elif (trains or return_indices) and is_passing(geometry, x):
        return geometry.by_torch(x, return_indices)
    elif trains:
        return _Pool.apply(x, geometry, indices)
    else:
        results = kernels.pooled(x, geometry, indices)
    return tuple(results) if return_indices else results[0]


def _with_another_axis(
    x: Tensor, geometry: Geometry, needs_indices: bool
) -> tuple[int, Tensor, Geometry] | None:
    """The axis that torch adds to some inputs, which lets it keep their channels last."""
    rank, is_max = len(geometry.kernel), geometry.is_sliding_max
    # A sequence with its channels innermost is one row of an image, but for a max with no indices.
    if rank == 1 and x.dim() == 3 and x.stride(1) <= x.stride(2) and (needs_indices or not is_max):
        return 2, x.unsqueeze(2), geometry.on_one_row()
    # One volume with its channels innermost is a batch of one.
    if rank == 3 and x.dim() == 4 and is_max and not x.is_contiguous():
        last = x.movedim(0, -1)
        return (0, last[None].movedim(-1, 1), geometry) if last.is_contiguous() else None
    return None


def _remember(context: Any, x: Tensor, geometry: Geometry, results: Sequence[Tensor]) -> None:
    """Of the input, only its shape is needed."""
    context.facts = geometry, x.shape, gradient_format(x, geometry)
    context.save_for_backward(*results[1:])


class _Pool(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Tensor, geometry: Geometry, indices: str) -> Any:
        results = kernels.pooled(x, geometry, indices)
        _remember(context, x, geometry, results)
        context.set_materialize_grads(False)
        return tuple(results) if indices == "flat" else results[0]

    @staticmethod
    def backward(context: Any, upstream: Tensor | None, *_: Any) -> Any:
        if upstream is None:
            return None, None, None
        (geometry, shape, format), indices = context.facts, next(iter(context.saved_tensors), None)
        is_compiling = torch.compiler.is_compiling()
        if not (is_compiling or is_ours(upstream)):
            gradient = _spread_by_torch(upstream, indices, geometry, shape)
        elif is_compiling or torch.is_grad_enabled():
            gradient = _spread_operator(upstream, indices, shape, format, *geometry)
        else:
            gradient = kernels.spread(upstream, indices, geometry, shape, format)
        return gradient, None, None


def _spread_by_torch(
    upstream: Tensor, indices: Tensor | None, geometry: Geometry, shape: Sequence[int]
) -> Tensor:
    """For a gradient that is batched, or that a mode is watching."""
    if indices is not None:
        return kernels.scattered(upstream, indices, geometry, shape)
    with torch.enable_grad():
        y = geometry.by_torch(x := torch.zeros(shape, dtype=upstream.dtype, requires_grad=True))
    return torch.autograd.grad(y, x, upstream, create_graph=torch.is_grad_enabled())[0]


_GEOMETRY = (
    "str op, SymInt[] kernel, SymInt[] stride, SymInt[] padding, SymInt[] dilation, "
    "bool ceil_mode, bool count_include_pad, int? divisor"
)


def _geometry(fields: Sequence[Any]) -> Geometry:
    return Geometry._make(tuple(each) if isinstance(each, list) else each for each in fields)


def _pool_for_real(x: Tensor, indices: str, *geometry: Any) -> list[Tensor]:
    return kernels.pooled(x, _geometry(geometry), indices)


def _pool_for_shapes(x: Tensor, indices: str, *fields: Any) -> list[Tensor]:
    geometry = _geometry(fields)
    shape, format = geometry.by_torch(x).shape, memory_format(x, geometry)
    return [
        torch.empty(shape, dtype=each, device=x.device, memory_format=format)
        for each in kernels.dtypes(geometry, indices, x.dtype)
    ]


def _spread_for_real(
    upstream: Tensor, indices: Tensor | None, shape: list[int], format: Any, *geometry: Any
) -> Tensor:
    return kernels.spread(upstream, indices, _geometry(geometry), shape, format)


def _spread_for_shapes(upstream: Tensor, _: Any, shape: list[int], format: Any, *__: Any) -> Tensor:
    return torch.empty(shape, dtype=upstream.dtype, device=upstream.device, memory_format=format)


def _set_up(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    _remember(ctx, inputs[0], _geometry(inputs[2:]), output)


def _pool_backward(context: Any, upstream: Sequence[Tensor]) -> tuple[Any, ...]:
    (geometry, shape, format), indices = context.facts, next(iter(context.saved_tensors), None)
    gradient = _spread_operator(upstream[0], indices, shape, format, *geometry)
    return gradient, None, *([] if each == () else None for each in geometry)


def _set_up_spread(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.geometry = _geometry(inputs[4:])
    ctx.save_for_backward(inputs[1])


def _spread_backward(context: Any, upstream: Tensor) -> tuple[Any, ...]:
    """Spreading is linear. Its own gradient reads what it wrote, with the same weights."""
    geometry, (indices,) = context.geometry, context.saved_tensors
    gradient = (
        geometry.by_torch(upstream)
        if indices is None
        else kernels.gathered(upstream, indices, geometry)
    )
    return gradient, None, None, None, *(None for _ in geometry)


_pool_operator = torch.library.custom_op(
    "poolsmith::pool",
    _pool_for_real,
    mutates_args=(),
    schema=f"(Tensor x, str indices, {_GEOMETRY}) -> Tensor[]",
)
_pool_operator.register_fake(_pool_for_shapes)
_pool_operator.register_autograd(_pool_backward, setup_context=_set_up)
_spread_operator = torch.library.custom_op(
    "poolsmith::spread",
    _spread_for_real,
    mutates_args=(),
    schema="(Tensor upstream, Tensor? indices, SymInt[] shape, MemoryFormat format, "
    f"{_GEOMETRY}) -> Tensor",
)
_spread_operator.register_fake(_spread_for_shapes)
_spread_operator.register_autograd(_spread_backward, setup_context=_set_up_spread)
