"""The machine that this process runs on: its vector unit and the CPUs that it may use."""

import contextlib
import math
import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from poolsmith import target
from poolsmith.errors import PoolError, bad_value
from poolsmith.lock import critical
from poolsmith.target import Target

_AVX2 = {"avx2", "f16c", "fma", "bmi", "bmi2"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512vl", "avx512dq"}
#: From the widest down: the features that a level needs, and LLVM's names for CPUs that have it.
_X86_LEVELS: tuple[tuple[Target, set[str], str], ...] = (
    (
        target.AVX512_VBMI,
        _AVX512 | {"avx512vbmi"},
        "icelake-client icelake-server tigerlake rocketlake sapphirerapids znver4 znver5",
    ),
    (target.AVX512, _AVX512, "x86-64-v4 skylake-avx512 cascadelake cooperlake"),
    (target.AVX2, _AVX2, "x86-64-v3 haswell broadwell skylake alderlake znver1 znver2 znver3"),
    (target.SSE2, set(), "x86-64 x86-64-v2 core2 nehalem westmere sandybridge ivybridge"),
)
_ARM_CPUS = (
    "generic cortex-a53 cortex-a55 cortex-a57 cortex-a72 cortex-a73 cortex-a76 cortex-a78 "
    "cortex-x1 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 apple-m1 apple-m2 apple-m3"
)
#: On Windows, an object would need symbols from the C runtime.
_TRIPLE = re.compile(
    r"(x86_64|aarch64|arm64)-(?:(?:unknown-|pc-|none-)?(?:linux(?:-gnu|-musl|-android[0-9]*)?|none|elf|freebsd)"
    r"|unknown-none-elf|apple-(?:darwin|macosx?|ios)[0-9.]{0,10})"
)


@cache
@critical
def host_target() -> Target:
    """This machine's CPU, or the one that POOLSMITH_CPU names."""
    triple, chosen = llvm.get_process_triple(), os.environ.get("POOLSMITH_CPU")
    features = _host_features()
    present = {name for name, has in features.items() if has}
    # A CPU's name may promise more than a virtual machine passes on, so what is absent is named.
    flags = [f"-{name}" for name in sorted(features.keys() - present)]
    if not chosen:
        flags = [f"+{name}" for name in sorted(present)] + flags
    if triple.startswith(("aarch64", "arm64")):
        level = target.NEON
    elif triple.startswith("x86_64"):
        level = _x86_level(chosen, present)
    else:
        raise PoolError(f"poolsmith runs on x86-64 and AArch64, not on {triple}")
    cpu = chosen or llvm.get_host_cpu_name()
    return replace(level, triple=triple, cpu=cpu, features=",".join(flags))


@critical
def named_target(triple: object = None, cpu: object = None) -> Target:
    """With neither, this machine. A triple alone stands for its oldest CPU."""
    if triple is None and cpu in (None, "native"):
        return host_target()
    triple = llvm.get_process_triple() if triple is None else triple
    if not isinstance(triple, str) or not (match := _TRIPLE.fullmatch(triple)):
        rule = "must be like x86_64-unknown-linux-gnu, aarch64-none-elf or arm64-apple-macos"
        raise bad_value("triple", triple, rule)
    levels = (
        [(level, names) for level, _, names in _X86_LEVELS]
        if match[1] == "x86_64"
        else [(target.NEON, _ARM_CPUS)]
    )
    cpu = levels[-1][1].split()[0] if cpu is None else cpu
    for level, names in levels:
        if cpu in names.split():
            return replace(level, triple=triple, cpu=str(cpu))
    raise bad_value(
        "cpu", cpu, f"for {match[1]}, must be one of {' '.join(names for _, names in levels)}"
    )


def _host_features() -> dict[str, bool]:
    try:
        return dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot list them on every system; the CPU's name then serves.
        return {}


def _x86_level(chosen: str | None, present: set[str]) -> Target:
    runnable = [(level, names.split()) for level, needs, names in _X86_LEVELS if needs <= present]
    for level, names in runnable:
        if not chosen or chosen in names:
            return level
    # LLVM aborts the process on a name that it does not know.
    known = ", ".join(name for _, names in runnable for name in names)
    raise bad_value("POOLSMITH_CPU", chosen, f"this machine can run code for {known}")


@cache
def default_threads() -> int:
    """POOLSMITH_THREADS, or the CPUs that affinity and a container's quota leave this process."""
    if given := os.environ.get("POOLSMITH_THREADS", "").strip():
        if not given.isdecimal() or int(given) < 1:
            raise bad_value("POOLSMITH_THREADS", given, "must be a positive integer")
        return int(given)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cpus = min(cpus, math.ceil(int(quota) / int(period)))
    return cpus


@cache
def memory_bytes() -> int:
    """This machine's, or what a container may have of it."""
    most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):
        most = min(most, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return most
