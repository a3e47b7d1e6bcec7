"""`optimize`: a model's poolings run on poolsmith, and the model stays what it was.

While a module that pools is being called, a torch function mode swaps torch's pooling functions
for ours. A mode costs microseconds for every other operator too, and turns torch's fused attention
off, so it is on only within such a module's own code, and not within its descendants'.

The call is wrapped by way of the attribute that `Module.compile` uses. torch leaves that out of
what it saves, and looks past it when it exports or compiles.
"""

import copy
import sys
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn
from torch._C._dynamo import eval_frame
from torch.overrides import TorchFunctionMode

from poolsmith.errors import bad_type
from poolsmith.torch.finding import SWAPS, pooling_modules
from poolsmith.torch.modules import FORWARDS
from poolsmith.torch.routing import is_ours, is_watched

M = TypeVar("M", bound=nn.Module)

_SLOT, _MARK = "_compiled_call_impl", "_poolsmith"


def optimize(model: M) -> M:
    """Run a model's pooling modules and functions on poolsmith, in place, and return the model.

    Its classes, settings and hooks stay as they are. A deep copy is optimized too; a saved model
    is not, and so loads without poolsmith.
    """
    if not isinstance(model, nn.Module):
        raise bad_type("model", type(model), "must be a torch.nn.Module")
    pooling = pooling_modules(model)
    for module in {inner for outer in pooling for inner in outer.modules()}:
        is_free = isinstance(vars(module).get(_SLOT), _Call | None)
        if is_free and not isinstance(module, torch.jit.ScriptModule):
            vars(module)[_MARK] = _Mark(_Call(module, swaps=module in pooling))
            unscripted = getattr(module, "__jit_ignored_attributes__", ())
            module.__jit_ignored_attributes__ = sorted({*unscripted, _SLOT, _MARK})
    return model


class _Swapping(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not torch.compiler.is_compiling() and func in SWAPS and args and "out" not in kwargs:
            func = SWAPS[func] if is_ours(args[0]) else func
        return func(*args, **kwargs)


_MODE = _Swapping()


class _Mark:
    """Fills a module's slot, and that of each deep copy, since copying drops the slot itself."""

    def __init__(self, call: "_Call") -> None:
        self._call = vars(call.owner())[_SLOT] = call

    def __deepcopy__(self, copies: dict[int, Any]) -> "_Mark | None":
        call = copy.deepcopy(self._call, copies)
        return _Mark(call) if call else None

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, ()  # Something harmless, which even `weights_only` loads.


class _Call:
    """Stands in for a module's `_call_impl`, with the mode on or off."""

    def __init__(self, module: nn.Module, swaps: bool) -> None:
        self.owner: Callable[[], Any] = weakref.ref(module)
        self.swaps = swaps

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():  # It cannot look at frames.
            return self.owner()._call_impl(*args, **kwargs)
        # DataParallel's replicas share this very object, so the module is whichever is calling.
        module = sys._getframe(1).f_locals["self"]
        if eval_frame.get_eval_frame_callback() or torch.compiler.is_compiling():
            return module._call_impl(*args, **kwargs)
        depth = torch._C._len_torch_function_stack()
        is_nested = depth > 0 and torch._C._get_function_stack_at(depth - 1) is _MODE
        # Bare calls in try blocks, unlike `with`, leave no moment at which Ctrl-C strands a mode.
        try:
            if is_nested:
                torch._C._pop_torch_function_stack()
            if self.swaps and not is_watched():
                return _call_swapping(module, args, kwargs)
            return module._call_impl(*args, **kwargs)
        finally:
            if is_nested:
                torch._C._push_on_torch_function_stack(_MODE)

    def __deepcopy__(self, copies: dict[int, Any]) -> "_Call | None":
        twin = copies.get(id(self.owner()))
        return _Call(twin, self.swaps) if isinstance(twin, nn.Module) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # A class's own `__getstate__` may keep the slot.


# Dynamo would otherwise compile every model as this one function, and soon give up recompiling it.
_ACTIONS = eval_frame._FrameAction
eval_frame.set_code_exec_strategy(
    _Call.__call__.__code__, eval_frame._FrameExecStrategy(_ACTIONS.SKIP, _ACTIONS.DEFAULT)
)


def _call_swapping(module: nn.Module, args: Any, kwargs: Any) -> Any:
    if _is_bare(module):
        return FORWARDS[type(module)](module, *args, **kwargs)
    try:
        torch._C._push_on_torch_function_stack(_MODE)
        return module._call_impl(*args, **kwargs)
    finally:
        torch._C._pop_torch_function_stack()


def _is_bare(module: nn.Module) -> bool:
    """Whether it is one of torch's pooling modules with nothing added, and so needs no mode."""
    return type(module) in FORWARDS and not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or nn.modules.module._has_any_global_hook()
        or "forward" in vars(module)
    )
