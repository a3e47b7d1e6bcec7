"""LLVM text to object code, and object code into this process."""

import hashlib
import weakref
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from poolsmith.lock import critical
from poolsmith.runtime.disk_cache import DiskCache
from poolsmith.target import Target

#: Each library's code. That of one which has gone is freed when the next is loaded, because a
#: finaliser that was written in Python would swallow a Ctrl-C.
_engines: dict[weakref.ref["Library"], llvm.ExecutionEngine] = {}
_dropped: list[weakref.ref["Library"]] = []


@cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _machine(target: Target, calls_out: bool = False) -> llvm.TargetMachine:
    _initialise()
    # Far calls in the small model need an offset table, for which llvmlite reserves no memory.
    reloc, model = ("default", "jitdefault") if calls_out else ("pic", "small")
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc=reloc, codemodel=model
    )


@critical
def _generated(text: str, target: Target, emit: Callable[..., Any], calls_out: bool = False) -> Any:
    # A context keeps every type and constant that it has seen, so each module gets its own.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.verify()  # The code generator would abort the process instead.
        with _machine(target, calls_out) as machine:
            return emit(machine, module)


def compile_object(text: str, target: Target, calls_out: bool = False) -> bytes:
    return bytes(_generated(text, target, llvm.TargetMachine.emit_object, calls_out))


def compile_assembly(text: str, target: Target) -> str:
    return str(_generated(text, target, llvm.TargetMachine.emit_assembly))


class Library:
    """A module's functions, callable for as long as this object lives."""

    @critical
    def __init__(
        self, text: str, target: Target, functions: Iterable[str], calls_out: bool = False
    ) -> None:
        while _dropped:
            _engines.pop(_dropped.pop()).close()
        key = hashlib.sha256(f"{llvm.llvm_version_info}{target}{text}".encode()).hexdigest()
        disk = DiskCache.default()
        code = disk.get(key)
        if code is None:
            code = compile_object(text, target, calls_out)
            disk.put(key, code)
        # llvmlite's memory manager keeps code near its constants, as the small model needs.
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(target), use_lmm=True)
        _engines[weakref.ref(self, _dropped.append)] = engine
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        self.addresses: dict[str, int] = {n: engine.get_function_address(n) for n in functions}
