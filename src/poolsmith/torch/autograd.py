"""The ways into the kernels: directly, through autograd, and as operators for `torch.compile`."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from poolsmith.torch import kernels
from poolsmith.torch.geometry import Geometry, memory_format

_PLAIN_TYPES = Tensor, torch.nn.Parameter
#: With channels last, torch is vectorised, and does many times as many in that time.
_SLIGHT_ELEMENTS = 4096
_SHAPES_TO_SUSPECT, _CALLS_TO_PROVE, _MOST_SHAPES_COUNTED = 8, 16, 1 << 16


def is_ours(x: Any) -> bool:
    """Otherwise torch must see its own operators: on other devices, and when it records them."""
    if type(x) not in _PLAIN_TYPES or not x.is_cpu or x.layout is not torch.strided or x.is_nested:
        return False
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return False
    if torch.compiler.is_compiling():
        return not torch.compiler.is_exporting()
    is_watched = torch._C._is_tracing() or torch._C._len_torch_dispatch_stack()
    return not is_watched and torch._C._has_storage(x) and not (x.is_neg() or x._is_zerotensor())


def pool(x: Tensor, geometry: Geometry, return_indices: bool = False) -> Any:
    if len(geometry.kernel) == 3 and torch.is_autocast_enabled("cpu") and x.element_size() == 2:
        # As torch's own 3-D operators do, but for one.
        x = x.float() if x.is_floating_point() and not (return_indices and geometry.stride) else x
    trains = x.requires_grad and torch.is_grad_enabled()
    indices = "flat" if return_indices else "compact" if trains and geometry.op == "max" else ""
    if torch.compiler.is_compiling():
        results = _pool_operator(x, indices, *geometry)
    elif _is_slight(geometry, x, trains) or (
        (trains or return_indices) and _is_passing(geometry, x)
    ):
        return geometry.by_torch(x, return_indices)
    elif trains:
        return _Pool.apply(x, geometry, indices)
    else:
        results = kernels.pooled(x, geometry, indices)
    return tuple(results) if return_indices else results[0]


def _is_slight(geometry: Geometry, x: Tensor, trains: bool) -> bool:
    """Whether torch would be done sooner than Python can set up a call."""
    if x.is_contiguous():
        return trains and geometry.op == "avg" and x.numel() < _SLIGHT_ELEMENTS
    is_global = not geometry.stride and max(geometry.kernel) == 1
    is_last = memory_format(x, len(geometry.kernel)) is not torch.contiguous_format
    return is_last and x.numel() < _SLIGHT_ELEMENTS * (64 if is_global else 16)


@lru_cache(maxsize=256)
def _calls_by_shape(geometry: Geometry, channels: int) -> Counter[torch.Size]:
    return Counter()


def _is_passing(geometry: Geometry, x: Tensor) -> bool:
    """Whether its sides are one of many that have yet to repeat, so would not repay compiling."""
    rank = len(geometry.kernel)
    calls, sides = _calls_by_shape(geometry, x.shape[-rank - 1]), x.shape[-rank:]
    if len(calls) >= _MOST_SHAPES_COUNTED:
        calls.clear()
    calls[sides] += 1 if len(calls) >= _SHAPES_TO_SUSPECT else _CALLS_TO_PROVE
    return calls[sides] < _CALLS_TO_PROVE


def _remember(context: Any, x: Tensor, geometry: Geometry, results: Sequence[Tensor]) -> None:
    """Of the input, only its shape is needed."""
    context.facts = geometry, x.shape, memory_format(x, len(geometry.kernel))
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
        is_final = (
            not torch.is_grad_enabled() and is_ours(upstream) and not torch.compiler.is_compiling()
        )
        spread: Callable[..., Tensor] = kernels.spread if is_final else _spread_by_torch
        return spread(upstream, next(iter(context.saved_tensors), None), *context.facts), None, None


def _spread_by_torch(
    upstream: Tensor, indices: Tensor | None, geometry: Geometry, shape: Sequence[int], _: Any
) -> Tensor:
    """It can be differentiated again, and batched."""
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
    shape, format = geometry.by_torch(x).shape, memory_format(x, len(geometry.kernel))
    dtypes = {"": [], "flat": [torch.int64], "compact": [kernels.index_dtype(geometry)]}[indices]
    return [
        torch.empty(shape, dtype=each, device=x.device, memory_format=format)
        for each in (x.dtype, *dtypes)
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
