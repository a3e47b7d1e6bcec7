"""LLVM text to object code, and object code into this process."""

import hashlib
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm

from poolsmith.lock import ENGINE_LOCK
from poolsmith.runtime.disk_cache import DiskCache
from poolsmith.target import Target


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


@contextmanager
def _parsed(text: str) -> Iterator[llvm.ModuleRef]:
    # A context keeps every type and constant that it has seen, so each module gets its own.
    with (
        ENGINE_LOCK,
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
    ):
        module.verify()  # The code generator would abort the process instead.
        yield module


def compile_object(text: str, target: Target, calls_out: bool = False) -> bytes:
    with _parsed(text) as module, _machine(target, calls_out) as machine:
        return bytes(machine.emit_object(module))


def compile_assembly(text: str, target: Target) -> str:
    with _parsed(text) as module, _machine(target) as machine:
        return str(machine.emit_assembly(module))


class Library:
    """A module's functions, callable for as long as this object lives."""

    def __init__(
        self, text: str, target: Target, functions: Iterable[str], calls_out: bool = False
    ) -> None:
        key = hashlib.sha256(f"{llvm.llvm_version_info}{target}{text}".encode()).hexdigest()
        disk = DiskCache.default()
        code = disk.get(key)
        if code is None:
            code = compile_object(text, target, calls_out)
            disk.put(key, code)
        with ENGINE_LOCK:
            # llvmlite's memory manager keeps code near its constants, as the small model needs.
            engine = llvm.create_mcjit_compiler(
                llvm.parse_assembly(""), _machine(target), use_lmm=True
            )
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            self.addresses: dict[str, int] = {n: engine.get_function_address(n) for n in functions}
        # At exit, other threads may still be running this code.
        weakref.finalize(self, _unload, engine).atexit = False


def _unload(engine: llvm.ExecutionEngine) -> None:
    with ENGINE_LOCK:
        engine.close()
