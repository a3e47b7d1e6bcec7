"""CUDA without a GPU. NVRTC compiles each kernel; g++ compiles it again, to run on this processor.

That tests the source and the calls to the driver, but neither speed nor what NVRTC makes.
"""

import ctypes
import hashlib
import re
import subprocess
import tempfile
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from poolsmith.runtime.nvrtc import compile_cuda
from tests import support

HERE = Path(__file__).parent
STREAM = 0x5EED
_PTX = re.compile(r'asm\("cvt[^"]*" : "=."\((\w+)\) : "."\((\w+)\)\)')
#: A misaligned access would fault on a GPU, and the others are undefined there too.
_TRAPS = "alignment,bounds,signed-integer-overflow,shift-exponent,integer-divide-by-zero"


@cache
def _folder():
    return tempfile.TemporaryDirectory()


def _built(text, *options):
    path = Path(_folder().name) / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    command = ["g++", "-shared", "-fPIC", "-nodefaultlibs", *options, "-xc++", "-", "-o", path]
    subprocess.run([*command, "-lm", "-lc", "-lgcc"], input=text, text=True, check=True)
    return path


@cache
def driver():
    """Once it is loaded, NVIDIA's bindings find it under the real one's name."""
    text = (HERE / "driver.cpp").read_text()
    return ctypes.CDLL(_built(text, "-Wl,-soname,libcuda.so.1"), ctypes.RTLD_GLOBAL)


def counter(name):
    return ctypes.c_long.in_dll(driver(), name).value


def module_image(text, architecture):
    assert compile_cuda(text, architecture).startswith(b"\x7fELF")
    source = _PTX.sub(r"convert(\1, \2)", text)
    source += f"""extern "C" void run_grid(unsigned blocks, unsigned count, void **arguments) {{
        grid(blocks, count, arguments, [] {{ call(poolsmith_kernel), running--; }},
             {int("__syncthreads" in text)});
    }}"""
    options = "-w", "-fno-exceptions", "-ffp-contract=off", "-include", HERE / "device.h"
    traps = f"-fsanitize={_TRAPS}", "-fsanitize-undefined-trap-on-error"
    return bytes(_built(source, *options, *traps)) + b"\0"


class Array:
    """As much of a CuPy array as poolsmith uses."""

    def __init__(self, host):
        self.host, self.data = host, SimpleNamespace(ptr=host.ctypes.data)
        self.dtype, self.shape, self.strides = host.dtype, host.shape, host.strides

    def __dlpack_device__(self):
        return 2, 0

    def transpose(self, axes):
        return Array(self.host.transpose(axes))


class _Device(nullcontext):
    def __init__(self, id):
        super().__init__()
        self.id = id


def _empty(shape, dtype):
    memory = support.guarded_bytes(int(np.prod(shape)) * dtype.itemsize, at_end=False)
    return Array(memory.view(dtype).reshape(shape))


cupy = SimpleNamespace(
    ndarray=Array,
    empty=_empty,
    from_dlpack=lambda other: Array(other.host),
    cuda=SimpleNamespace(Device=_Device, get_current_stream=lambda: SimpleNamespace(ptr=STREAM)),
)
