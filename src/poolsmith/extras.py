"""Packages that only some front ends need."""

import sys
from importlib import import_module
from types import ModuleType

from poolsmith.errors import PoolImportError
from poolsmith.interrupts import uninterrupted


def require(module: str, extra: str) -> ModuleType:
    try:
        return (import_module if module in sys.modules else uninterrupted(import_module))(module)
    except ImportError as error:
        raise PoolImportError(
            f"this needs {module}; install poolsmith[{extra}] ({error})"
        ) from None
