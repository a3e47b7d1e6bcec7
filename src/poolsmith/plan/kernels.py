"""Compiled kernels, kept in memory."""

from functools import lru_cache
from typing import Protocol

from poolsmith.emit.llvm import KERNEL_NAME, print_kernel
from poolsmith.ir.stmt import Kernel
from poolsmith.lock import ENGINE_LOCK
from poolsmith.runtime.compiler import Library
from poolsmith.target import Target

MOST_KERNELS = 256


class Recipe(Protocol):
    """Everything that shapes a kernel, as a hashable value."""

    @property
    def target(self) -> Target: ...

    def kernel(self) -> Kernel: ...

    def __hash__(self) -> int: ...


def compiled(recipe: Recipe) -> Library:
    with ENGINE_LOCK:  # Callers that need the same kernel then compile it once.
        return _library(recipe)


@lru_cache(maxsize=MOST_KERNELS)
def _library(recipe: Recipe) -> Library:
    text = print_kernel(recipe.kernel(), recipe.target)
    return Library(text, recipe.target, [KERNEL_NAME])
