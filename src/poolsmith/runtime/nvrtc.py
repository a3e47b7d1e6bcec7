"""CUDA source to machine code. It needs no GPU and no driver."""

import hashlib
from typing import Any

from cuda.bindings import nvrtc

from poolsmith.errors import PoolDeviceError
from poolsmith.runtime.disk_cache import DiskCache

#: Nothing may be contracted or approximated, so that results have the bits of the CPU's.
_OPTIONS = "--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true", "-w"


def _checked(returned: tuple[Any, ...]) -> Any:
    if returned[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise PoolDeviceError(f"NVRTC failed with {returned[0].name}")
    return returned[1:] if returned[2:] else returned[-1]


def compile_cuda(text: str, architecture: str, kind: str = "CUBIN") -> bytes:
    """For an architecture such as "sm_90". The other kind is "PTX"."""
    options = [option.encode() for option in (f"--gpu-architecture={architecture}", *_OPTIONS)]
    try:
        version = _checked(nvrtc.nvrtcVersion())
    except (RuntimeError, OSError) as error:
        raise PoolDeviceError(
            f"NVRTC cannot be loaded; install poolsmith[cuda]: {error}"
        ) from error
    # Its own cache would start the driver, and would only repeat ours.
    options += [b"--no-cache"] * (tuple(version) >= (12, 9))
    key, disk = (
        hashlib.sha256(f"{version}{options}{kind}{text}".encode()).hexdigest(),
        DiskCache.default(),
    )
    if (code := disk.get(key)) is not None:
        return code
    program = _checked(nvrtc.nvrtcCreateProgram(text.encode(), b"poolsmith.cu", 0, [], []))

    def fetched(what: str) -> bytes:
        content = b" " * _checked(getattr(nvrtc, f"nvrtcGet{what}Size")(program))
        _checked(getattr(nvrtc, f"nvrtcGet{what}")(program, content))
        return bytes(content)

    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = fetched("ProgramLog").decode(errors="replace")[:2000]
            raise PoolDeviceError(f"NVRTC {version} cannot compile for {architecture}: {log}")
        disk.put(key, code := fetched(kind))
        return code
    finally:
        nvrtc.nvrtcDestroyProgram(program)
