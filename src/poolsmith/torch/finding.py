"""Finds the modules whose own code calls one of torch's pooling functions, by reading its names.

Only speed depends on this: a call that it misses is left to torch.
"""

import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import nn

from poolsmith.torch import functional

#: Our function for each of torch's.
SWAPS = {
    getattr(nn.functional, name): getattr(functional, name)
    for name in functional.__all__
    if "unpool" not in name
} | {
    getattr(torch, name): getattr(functional, name)
    for name in ("max_pool1d", "max_pool2d", "max_pool3d")
}
_NAMES, _IDS = {ours.__name__ for ours in SWAPS.values()}, set(map(id, SWAPS))
#: Their functions are not looked into.
_LIBRARIES = {"torch", "numpy", "poolsmith", *sys.stdlib_module_names}


def pooling_modules(model: nn.Module) -> set[nn.Module]:
    """Those whose methods or attributes lead to a pooling, through the functions that they name."""
    kinds = {kind for module in model.modules() for kind in type(module).__mro__}
    pooling = {kind for kind in kinds if _leads_to_pooling(vars(kind).values())}
    return {
        module
        for module in model.modules()
        if pooling.intersection(type(module).__mro__) or _leads_to_pooling(vars(module).values())
    }


def _leads_to_pooling(values: Iterable[Any]) -> bool:
    pending, seen = list(values), set[int]()
    while pending:
        value = pending.pop()
        if id(value) in _IDS:
            return True
        if id(value) not in seen:
            seen.add(id(value))
            pending += _named_by(value)
    return False


def _named_by(value: Any) -> Iterable[Any]:
    if isinstance(value, staticmethod | classmethod | MethodType):
        return [value.__func__]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if not isinstance(value, FunctionType):
        return []
    wrapped = [inspect.unwrap(value)]
    package = str(value.__globals__.get("__name__"))
    if package.partition(".")[0] in _LIBRARIES and package != "torch.nn.modules.pooling":
        return wrapped
    names = set(_names(value.__code__))
    found = [value.__globals__[name] for name in names & value.__globals__.keys()]
    found += (cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell))
    # Any of the names may be an attribute of any of the modules, as in `helpers.shrink`.
    spaces = [vars(each) for each in found if isinstance(each, ModuleType)]
    found += (space[name] for space in spaces for name in names & space.keys())
    found += (getattr(nn.functional, name) for name in names & _NAMES)
    return [*wrapped, *found, *(value.__defaults__ or ())]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is not None
    except ValueError:
        return False
