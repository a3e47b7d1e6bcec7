"""Held while the engine is imported, plans or uses LLVM, and across fork.

A child therefore never inherits any of those half done, with a lock that no thread will release.
"""

import importlib
import os
import threading
from functools import cache
from types import ModuleType

ENGINE_LOCK = threading.RLock()
os.register_at_fork(
    before=ENGINE_LOCK.acquire,
    after_in_parent=ENGINE_LOCK.release,
    after_in_child=ENGINE_LOCK.release,
)


@cache
def engine(module: str) -> ModuleType:
    """A module of the package, imported on first use so that `import poolsmith` stays light."""
    with ENGINE_LOCK:
        return importlib.import_module(f"poolsmith.{module}")
