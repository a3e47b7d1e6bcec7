"""Whether a call is for poolsmith's kernels, or is better left to torch."""

import math
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from poolsmith.torch.geometry import Geometry

_PLAIN_TYPES = Tensor, torch.nn.Parameter
_SIZES, _SCALARS = {int, type(None)}, {int, type(None), bool, str}
#: In about the time that Python takes to set a call up, torch reads this many taps one by one.
_SLIGHT_TAPS = 3000
#: Or so many times that, in vectors; or where autograd has to call back into Python.
_IN_VECTORS, _IN_TRAINING = 12, 5
_SHAPES_TO_SUSPECT, _CALLS_TO_PROVE, _MOST_SHAPES_COUNTED = 8, 16, 1 << 16


def is_ours(x: Any) -> bool:
    """Otherwise torch must see its own operators: on other devices, and when it records them."""
    if type(x) not in _PLAIN_TYPES or not x.is_cpu or x.layout is not torch.strided or x.is_nested:
        return False
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return False
    if torch.compiler.is_compiling():
        return not torch.compiler.is_exporting()
    return not is_watched() and torch._C._has_storage(x) and not (x.is_neg() or x._is_zerotensor())


def is_watched() -> bool:
    """Whether a tracer or a mode expects to see each operator. A default device is a mode too."""
    if torch._C._is_tracing() or torch._C._len_torch_dispatch_stack():
        return True
    return torch._C._len_torch_function_stack() > 0 and not all(
        isinstance(mode, DeviceContext) for mode in _get_current_function_mode_stack()
    )


def ours_with(x: Any, check: Callable[..., Geometry | None], *given: Any) -> Geometry | None:
    """The geometry that `check` finds in a call's arguments, if poolsmith should do that call."""
    if not is_ours(x):
        return None
    if torch.compiler.is_compiling():
        return check(x.shape, x.dtype, *given)
    trains = x.requires_grad and torch.is_grad_enabled()
    if trains and _is_checkpointed():
        return None
    facts = x.shape, x.dtype, x.is_contiguous(), trains
    for each in given:
        # A list cannot be a key, and within a tuple 2.0 would pass for 2.
        if type(each) not in _SCALARS and not (
            type(each) is tuple and _SIZES.issuperset(map(type, each))
        ):
            return _if_worthwhile.__wrapped__(check, *facts, *given)
    return _if_worthwhile(check, *facts, *given)


def _is_checkpointed() -> bool:
    """Such a call is repeated, perhaps under other modes, and must then save the same tensors."""
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return bool(hooks) and "checkpoint" in str(getattr(hooks[0], "__module__", ""))


@lru_cache(maxsize=1024, typed=True)
def _if_worthwhile(
    check: Callable[..., Geometry | None],
    shape: torch.Size,
    dtype: torch.dtype,
    is_first: bool,
    trains: bool,
    *given: Any,
) -> Geometry | None:
    if not (found := check(shape, dtype, *given)):
        return None
    taps = math.prod(shape) * math.prod(
        k / s for k, s in zip(found.kernel, found.stride, strict=False)
    )
    in_vectors = found.is_global_mean or not is_first
    return found if taps >= _SLIGHT_TAPS * _IN_VECTORS**in_vectors * _IN_TRAINING**trains else None


@lru_cache(maxsize=256)
def _calls_by_shape(geometry: Geometry, channels: int) -> Counter[torch.Size]:
    return Counter()


def is_passing(geometry: Geometry, x: Tensor) -> bool:
    """Whether its sides are one of many that have yet to repeat, so would not repay compiling."""
    rank = len(geometry.kernel)
    calls, sides = _calls_by_shape(geometry, x.shape[-rank - 1]), x.shape[-rank:]
    if len(calls) >= _MOST_SHAPES_COUNTED:
        calls.clear()
    calls[sides] += 1 if len(calls) >= _SHAPES_TO_SUSPECT else _CALLS_TO_PROVE
    return calls[sides] < _CALLS_TO_PROVE
