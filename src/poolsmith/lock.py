"""Held while the engine is imported, plans or uses LLVM, and across fork.

A child therefore never inherits any of those half done, with a lock that no thread will release.
"""

import importlib
import os
import threading
from collections.abc import Callable
from functools import cache, wraps
from types import ModuleType
from typing import ParamSpec, TypeVar

from poolsmith.interrupts import uninterrupted

P = ParamSpec("P")
T = TypeVar("T")

ENGINE_LOCK = threading.RLock()
os.register_at_fork(
    before=ENGINE_LOCK.acquire,
    after_in_parent=ENGINE_LOCK.release,
    after_in_child=ENGINE_LOCK.release,
)


def critical(function: Callable[P, T]) -> Callable[P, T]:
    """Runs a function under the lock, with signals held back. Every use of llvmlite needs that.

    llvmlite's objects have finalisers, so none may outlive the call by accident.
    """
    whole = uninterrupted(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with ENGINE_LOCK:
            return whole(*args, **kwargs)

    return call


@cache
@critical
def engine(module: str) -> ModuleType:
    """A module of the package, imported on first use so that `import poolsmith` stays light."""
    return importlib.import_module(f"poolsmith.{module}")
