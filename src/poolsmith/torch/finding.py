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
_POOLINGS = {ours.__name__ for ours in SWAPS.values()}
#: Under any function mode, torch drops an argument of each of these.
SPOILED_BY_MODES = {"l1_loss", "chain_matmul", "dim_order"}
#: For when a module holds the function itself.
_NAMES_BY_ID = {id(each): each.__name__ for each in (*SWAPS, nn.functional.l1_loss)}
#: Under a mode, these leave their fused kernels, and so give other numbers at padded positions.
_ATTENTION = nn.TransformerEncoder, nn.TransformerEncoderLayer, nn.MultiheadAttention
#: Their functions are not looked into.
_LIBRARIES = {"torch", "numpy", "poolsmith", *sys.stdlib_module_names}


def pooling_modules(model: nn.Module) -> set[nn.Module]:
    """Those whose methods or attributes lead to a pooling, and to nothing that a mode spoils."""
    kinds = {kind for module in model.modules() for kind in type(module).__mro__}
    by_kind = {kind: _names_reached(vars(kind).values()) for kind in kinds}

    def pools_safely(module: nn.Module) -> bool:
        names = _names_reached(vars(module).values()).union(
            *map(by_kind.__getitem__, type(module).__mro__)
        )
        if not names & _POOLINGS or names & SPOILED_BY_MODES:
            return False
        # The mode is turned off around a child's call, but not around its bare `forward`.
        return "forward" not in names or not any(
            isinstance(m, _ATTENTION) for m in module.modules()
        )

    return set(filter(pools_safely, model.modules()))


def _names_reached(values: Iterable[Any]) -> set[str]:
    """Those in the code of these values, and in that of the functions which they name in turn."""
    pending, seen, names = list(values), set[int](), set[str]()
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen.add(id(value))
        if id(value) in _NAMES_BY_ID:
            names.add(_NAMES_BY_ID[id(value)])
        elif isinstance(value, staticmethod | classmethod | MethodType):
            pending.append(value.__func__)
        elif isinstance(value, partial):
            pending += value.func, *value.args, *value.keywords.values()
        elif isinstance(value, FunctionType):
            pending.append(inspect.unwrap(value))
            if _is_worth_reading(value):
                names |= (own := set(_names(value.__code__)))
                pending += _referred_to(value, own)
    return names


def _is_worth_reading(function: FunctionType) -> bool:
    home = str(function.__globals__.get("__name__"))
    return home.partition(".")[0] not in _LIBRARIES or home == "torch.nn.modules.pooling"


def _referred_to(function: FunctionType, names: set[str]) -> list[Any]:
    found = [function.__globals__[name] for name in names & function.__globals__.keys()]
    found += (cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell))
    # Any of the names may be an attribute of any of the modules, as in `helpers.shrink`.
    spaces = [vars(each) for each in found if isinstance(each, ModuleType)]
    found += (space[name] for space in spaces for name in names & space.keys())
    return [*found, *(function.__defaults__ or ())]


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
