"""Loads the native call path, and keeps the launches that it looks up."""

import ctypes
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from poolsmith.emit.llvm import print_functions
from poolsmith.ir.stmt import Function
from poolsmith.lock import critical
from poolsmith.runtime.compiler import Library
from poolsmith.runtime.host import host_target
from poolsmith.runtime.launch import Record
from poolsmith.runtime.native import entry, fingerprint, team
from poolsmith.runtime.native.words import EXTERNAL, MOST_THREADS, Python, Seat, Team
from poolsmith.target import Target

MOST_LAUNCHES = 1024
_METH_FASTCALL = 0x80
#: Positions in NumPy's table of C functions, which its ABI fixes.
_NUMPY_FUNCTIONS = {"PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}
_UNCHANGING = (type(None), int, float, str, type, np.dtype)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _python_api(name: str, returns: Any, *parameters: Any) -> Any:
    # A prototype of our own, as other libraries set types on the shared `ctypes.pythonapi` ones.
    return ctypes.PYFUNCTYPE(returns, *parameters)((name, ctypes.pythonapi))


#: `capsule_words(capsule, name)` points to the 64-bit words that a capsule holds.
capsule_words = _python_api(
    "PyCapsule_GetPointer", ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p
)


def _address_of(name: str) -> int | None:
    if name not in _NUMPY_FUNCTIONS:
        return ctypes.cast(getattr(ctypes.CDLL(None), name), ctypes.c_void_p).value
    return int(capsule_words(_multiarray_umath._ARRAY_API, None)[_NUMPY_FUNCTIONS[name]])


def native_functions(target: Target) -> list[Function]:
    return [*team.functions(target), *fingerprint.functions(), *entry.functions(target)]


def _load_library() -> Library:
    target = host_target()
    functions = native_functions(target)
    text = print_functions(functions, target)
    for name in set(re.findall(rf"@{re.escape(EXTERNAL)}(\w+)", text)):
        llvm.add_symbol(EXTERNAL + name, _address_of(name))
    return Library(text, target, [function.name for function in functions], calls_out=True)


class Dispatcher:
    """Workers run its code until the process ends, so it is never freed: make only one."""

    @critical
    def __init__(
        self,
        on_miss: Callable[..., Any],
        defaults: tuple[object, ...],
        named_tuple: type,
        frozen: type,
    ) -> None:
        """`defaults` has an entry for every option. Beside plain tuples, options may hold one kind
        of named tuple, and one class of `frozen` objects."""
        _python_api("Py_IncRef", None, ctypes.py_object)(self)
        self._library, self._unchanging = _load_library(), (*_UNCHANGING, frozen)
        self.launches: dict[bytes, Any] = {}
        self._team = np.zeros(Team.SEATS + MOST_THREADS * Seat.SIZE, np.int64)
        self._forget_workers()
        os.register_at_fork(after_in_child=self._forget_workers)

        self._objects = {
            Python.NONE: None,
            Python.NDARRAY: np.ndarray,
            Python.TUPLE: tuple,
            Python.LIST: list,
            Python.INT: int,
            Python.FLOAT: float,
            Python.STR: str,
            Python.NAMED_TUPLE: named_tuple,
            Python.RECORD: Record,
            Python.DEFAULTS: defaults,
            Python.BYTE_DTYPE: np.dtype(np.uint8),
            Python.LAUNCHES: self.launches,
            Python.ON_MISS: on_miss,
            Python.COMPILE_CAREFUL: Record.compile_careful,
        }
        self._python = np.zeros(len(Python), np.int64)
        self._python[list(self._objects)] = list(map(id, self._objects.values()))
        self._python[Python.TEAM] = self._team.ctypes.data
        self._definitions: list[_MethodDef] = []
        self.recall = self._builtin("recall")
        self.launch = self._builtin("launch")
        self._fingerprint = self._builtin("fingerprint")

    def remember(
        self, record: Record | partial[Any], x: object, out: object, options: Sequence[object]
    ) -> None:
        """Have `recall` run a record, or a function of `x` and `out`, for every call like this."""
        leaves = list(_leaves(options))
        key = self._fingerprint(x, out, *options)
        if key and all(isinstance(leaf, self._unchanging) for leaf in leaves):
            vars(record).setdefault("keeps", []).extend(leaves)
            self.launches[key] = record
            for oldest in list(self.launches)[:-MOST_LAUNCHES]:
                self.launches.pop(oldest, None)

    def borrow_openmp(self, parallel: int) -> None:
        """Given GOMP_parallel, for launches that ask. A forked child goes back to its own."""
        self._team[Team.BORROWED_MAIN] = self._library.addresses["borrowed_main"]
        self._team[Team.OPENMP] = parallel

    def _forget_workers(self) -> None:
        self._team[:] = 0
        self._team[Team.WORKER_MAIN] = self._library.addresses["worker_main"]

    def _builtin(self, name: str) -> Callable[..., Any]:
        definition = _MethodDef(name.encode(), self._library.addresses[name], _METH_FASTCALL, None)
        self._definitions.append(definition)
        pointer, instance = ctypes.c_void_p, ctypes.py_object
        make = _python_api("PyCFunction_NewEx", instance, pointer, instance, pointer)
        builtin: Callable[..., Any] = make(ctypes.addressof(definition), self._python, None)
        return builtin


def _leaves(items: Sequence[Any]) -> Iterator[object]:
    for item in items:
        if isinstance(item, tuple | list):
            yield from _leaves(item)
        else:
            yield sys.intern(item) if type(item) is str else item
