"""Each back end, with a way to put an array there as it lies, and to get one back."""

import ctypes
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from poolsmith import target
from poolsmith.emit.c import dialects
from tests import support
from tests.devices import probe


def _span(x):
    """The bytes that an array spans, and where among them it starts."""
    low, high = np.lib.array_utils.byte_bounds(x)
    memory = np.frombuffer(ctypes.string_at(low, high - low if x.size else 0), np.uint8)
    return memory.copy(), x.ctypes.data - low


def _native(x):
    return x if x.dtype.isnative else x.astype(x.dtype.type)


class Cpu:
    name = "cpu"

    def __init__(self, patch):
        pass

    def put(self, x):
        return x

    def get(self, x):
        assert isinstance(x, np.ndarray)
        return x


class OpenCL:
    """On the default device, with the schedule that suits it."""

    name = "opencl"

    def __init__(self, patch):
        support.require(packages=["pyopencl"])
        if probe.trouble():
            support.lacks(probe.trouble())
        import pyopencl.array

        from poolsmith.runtime import opencl

        self.cl, self.queue, self.runtime = pyopencl, opencl.default_queue(), opencl

    def put(self, x):
        x, flags = _native(x), self.cl.mem_flags.COPY_HOST_PTR
        memory, offset = _span(x)
        data = self.cl.Buffer(self.queue.context, flags, hostbuf=memory) if x.size else None
        return self.cl.array.Array(
            self.queue, x.shape, x.dtype, data=data, offset=offset, strides=x.strides
        )

    def get(self, x):
        assert x.queue == self.queue
        memory = np.empty(x.base_data.size if x.size else 0, np.uint8)
        if x.size:
            self.cl.enqueue_copy(self.queue, memory, x.base_data, wait_for=x.events)
        return np.ndarray(x.shape, x.dtype, memory, x.offset if x.size else 0, x.strides)


class OpenCLAsGpu(OpenCL):
    """With the schedule for a GPU whose division is not exact, whatever the device is."""

    def __init__(self, patch):
        super().__init__(patch)
        abilities = target.OPENCL_GPU, dialects.correcting_division(dialects.OPENCL), ()
        patch.setattr(self.runtime, "abilities", lambda _: abilities)


@cache
def has_gpu():
    """Asked in another process, so that this one may still load the stand-in for the driver."""
    script = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    return not subprocess.run([sys.executable, "-c", script], capture_output=True).returncode


class EmulatedCuda:
    name = "cuda"

    def __init__(self, patch):
        if has_gpu():
            pytest.skip("the real GPU is tested instead")
        support.require(["g++"], ["cuda"])
        from poolsmith.runtime import nvrtc
        from tests.devices import emulation

        emulation.driver()
        patch.setattr(nvrtc, "compile_cuda", emulation.module_image)
        patch.setitem(sys.modules, "cupy", emulation.cupy)
        self.emulation = emulation

    def put(self, x):
        x = _native(x)
        memory, offset = _span(x)
        guarded = support.guarded_bytes(len(memory), at_end=True)
        guarded[:] = memory
        return self.emulation.Array(np.ndarray(x.shape, x.dtype, guarded, offset, x.strides))

    def get(self, x):
        return x.host


class TorchCuda:
    name = "cuda"

    def __init__(self, patch):
        self.torch = pytest.importorskip("torch")
        if not has_gpu() or not self.torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU, and torch built for it")

    def put(self, x):
        x = _native(x) if min(x.strides, default=0) >= 0 else x.astype(x.dtype.type)
        dtype, memory = getattr(self.torch, x.dtype.name), _span(x)[0]
        flat = self.torch.from_numpy(memory if x.size else np.zeros(8, np.uint8)).cuda().view(dtype)
        return flat.as_strided(x.shape, [stride // x.itemsize for stride in x.strides])

    def get(self, x):
        assert x.is_cuda
        same_size = getattr(self.torch, f"int{8 * x.element_size()}")
        return x.cpu().view(same_size).numpy().view(str(x.dtype).removeprefix("torch."))


class CupyCuda:
    name = "cuda"

    def __init__(self, patch):
        if not has_gpu():
            pytest.skip("needs an NVIDIA GPU")
        self.cupy = pytest.importorskip("cupy")

    def put(self, x):
        if x.dtype.kind == "V":
            pytest.skip("CuPy has no bfloat16")
        x = _native(x)
        memory, offset = _span(x)
        return self.cupy.ndarray(
            x.shape, x.dtype, self.cupy.asarray(memory).data + offset, x.strides
        )

    def get(self, x):
        return x.get(order="A")


DEVICES = [OpenCL, OpenCLAsGpu, EmulatedCuda, TorchCuda, CupyCuda]
