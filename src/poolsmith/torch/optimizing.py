"""`optimize`: a model's poolings run on poolsmith, and the model stays what it was.

While a module that pools is being called, a torch function mode swaps torch's pooling functions
for ours. A mode costs microseconds for every other operator too, and turns torch's fused attention
off, so it is on only within such a module's own code, and not within its children's.

The call is wrapped by way of the attribute that `Module.compile` uses. torch leaves that out of
what it saves, and looks past it when it exports or compiles.
"""

import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import nn
from torch._C._dynamo import eval_frame
from torch.overrides import TorchFunctionMode

from poolsmith.errors import bad_type
from poolsmith.torch.finding import SWAPS, pooling_modules
from poolsmith.torch.modules import FORWARDS
from poolsmith.torch.routing import is_watched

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
    for module in pooling:
        _Call(swaps=True).attach(module)
        for child in _called_children(module):
            if child not in pooling:
                _Call(swaps=False).attach(child)
    return model


def _called_children(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        is_container = isinstance(child, nn.ModuleList | nn.ModuleDict)
        yield from (child, *_called_children(child)) if is_container else (child,)


class _Swapping(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        self._hooks = _saving_hooks()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # A checkpoint that began within the module is repeated outside it, and must save the same.
        if func in SWAPS and args and "out" not in kwargs and _saving_hooks() == self._hooks:
            func = SWAPS[func]
        return func(*args, **kwargs)


def _saving_hooks() -> Any:
    return torch._C._autograd._top_saved_tensors_default_hooks(True)


class _Call:
    """Stands in for a module's `_call_impl`, with the mode on or off."""

    def __init__(self, swaps: bool) -> None:
        self._swaps = swaps
        self._module: Callable[[], Any] = type(None)

    def attach(self, module: nn.Module) -> None:
        is_free = isinstance(getattr(module, _SLOT), _Call | None)
        if is_free and not isinstance(module, torch.jit.ScriptModule):
            self._module = weakref.ref(module)
            # Copying drops the slot, so it is the mark that fills that of a deep copy.
            vars(module).update({_SLOT: self, _MARK: self})
            unscripted = getattr(module, "__jit_ignored_attributes__", ())
            module.__jit_ignored_attributes__ = sorted({*unscripted, _SLOT, _MARK})

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return self._module()._call_impl(*args, **kwargs)
        # Not `_module`: DataParallel's replicas, and other shallow copies, share this very object.
        module = sys._getframe(1).f_locals["self"]
        if eval_frame.get_eval_frame_callback() or torch.compiler.is_compiling():
            return module._call_impl(*args, **kwargs)
        depth = torch._C._len_torch_function_stack()
        outer = depth and torch._C._get_function_stack_at(depth - 1)
        is_nested = isinstance(outer, _Swapping)
        # Bare calls in try blocks, unlike `with`, leave no moment at which Ctrl-C strands a mode.
        try:
            if is_nested:
                torch._C._pop_torch_function_stack()
            if not self._swaps or is_watched():
                return module._call_impl(*args, **kwargs)
            if _is_bare(module):
                return FORWARDS[type(module)](module, *args, **kwargs)
            mode = _Swapping()
            try:
                torch._C._push_on_torch_function_stack(mode)
                return module._call_impl(*args, **kwargs)
            finally:
                torch._C._pop_torch_function_stack()
        finally:
            if is_nested:
                torch._C._push_on_torch_function_stack(outer)

    def __deepcopy__(self, copies: dict[int, Any]) -> "_Call":
        twin, module = _Call(self._swaps), self._module()
        if module is not None and id(module) in copies:
            twin.attach(copies[id(module)])
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


# Dynamo would otherwise compile every model as this one function, and soon give up recompiling it.
_ACTIONS = eval_frame._FrameAction
eval_frame.set_code_exec_strategy(
    _Call.__call__.__code__, eval_frame._FrameExecStrategy(_ACTIONS.SKIP, _ACTIONS.DEFAULT)
)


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
