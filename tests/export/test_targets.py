"""Every target's code is compiled, run, and compared with the oracle."""

import json
import re
from functools import cache

import numpy as np
import pytest

import poolsmith as ps
from benchmarks import cpp
from poolsmith.export import c, devices
from poolsmith.files import write_files
from tests import support
from tests.devices import backends
from tests.export import programs
from tests.export.programs import BATCH, SANITIZED, STRICT, run, undefined
from tests.export.samples import samples

#: GCC 12 at -O3 gets 260 and 434 wrong if their totals are signed. The last compares with a limit.
many = cache(lambda: samples([*range(60), 260, 434, 1_000_724]))
few = cache(lambda: samples(range(8), special=False))


@pytest.mark.parametrize(
    "flags",
    [("-O1", *STRICT, *SANITIZED), ("-O3", "-march=native", *STRICT[2:])],
    ids=["sanitized", "fast"],
)
def test_c(tmp_path, flags):
    programs.check_c(tmp_path, many(), flags)


def built_for_cortex_m4(folder):
    support.require(["arm-none-eabi-gcc"])
    flags = "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=soft", "-ffreestanding", "-O2", *STRICT
    run("arm-none-eabi-gcc", *flags, "-c", "pools.c", folder=folder)
    return undefined("arm-none-eabi-nm", "pools.o", folder)


def test_c_needs_only_the_compilers_own_helpers_on_a_cortex_m4(tmp_path):
    write_files(tmp_path, c.sources("pools", many().layers), False)
    assert all(re.match("__aeabi_|mem(set|cpy)$", name) for name in built_for_cortex_m4(tmp_path))


@pytest.mark.parametrize("op", ["avg", "max"])
@pytest.mark.parametrize("compat", [None, "litert"])
def test_integer_pooling_uses_no_floats(tmp_path, op, compat):
    other = None if compat else ps.Quant(0.0371, -3)
    pool = ps.Pool(
        op, 7, 2, 3, layout="NHWC", quant=ps.Quant(0.1, 5), out_quant=other, compat=compat
    )
    _, source = ps.export.emit(pool, "c", tmp_path, shape=(1, 20, 20, 8), dtype="int8")
    assert not re.search("float|double", source.read_text())
    assert not any(
        re.match("__aeabi_(u?[il]2)?[fd]", name) for name in built_for_cortex_m4(tmp_path)
    )


def test_rust(tmp_path):
    support.require(["cargo-clippy"])
    programs.check_rust(tmp_path, many())
    (tmp_path / "src" / "main.rs").unlink()
    run("cargo", "clippy", "--offline", "--all-targets", "--", "-D", "warnings", folder=tmp_path)
    assert (
        f"{len(many().layers)} passed"
        in run("cargo", "test", "--offline", folder=tmp_path).decode()
    )


@pytest.mark.parametrize(
    ("machine", "cpu"), [("x86_64", "x86-64"), ("aarch64", "cortex-a72"), (None, None)]
)
def test_objects(tmp_path, machine, cpu):
    programs.check_object(tmp_path, many(), machine, cpu)


def launches(files):
    """With each kernel's arrays, and the two numbers that follow them."""
    for launch, given, expected in zip(
        json.loads(files["pools.json"]), few().given, few().expected, strict=True
    ):
        batch, inputs = BATCH if launch["takes_batch"] else 1, iter(given)
        results = iter(
            np.full_like(each, not launch["zero_output_first"], order="C") for each in expected
        )
        arrays = [next(results if each["written"] else inputs) for each in launch["arrays"]]
        sizes = [np.int64(batch * launch[key]) for key in ("planes", "work_items")]
        yield launch, arrays, sizes, -(-int(sizes[1]) // launch["group_size"])
        written = (a for a, each in zip(arrays, launch["arrays"], strict=True) if each["written"])
        for found, wanted in zip(written, expected, strict=True):
            support.assert_same(found, wanted, launch["kernel"])


def test_opencl(monkeypatch):
    on, files = backends.OpenCL(monkeypatch), devices.opencl_kernels("pools", few().layers)
    for launch, arrays, sizes, groups in launches(files):
        program, group = (
            on.cl.Program(on.queue.context, files[launch["file"]]),
            launch["group_size"],
        )
        there = list(map(on.put, arrays))
        kernel = on.cl.Kernel(program.build(["-cl-std=CL1.2", "-w"]), launch["kernel"])
        kernel(on.queue, (groups * group,), (group,), *(each.data for each in there), *sizes)
        arrays[:] = map(on.get, there)


def test_cuda(monkeypatch):
    from poolsmith.runtime import cuda
    from poolsmith.runtime.queue import DeviceArray, Shape

    backends.EmulatedCuda(monkeypatch)
    files, queue = devices.cuda_kernels("pools", few().layers), cuda.CudaQueue()
    for launch, arrays, sizes, groups in launches(files):
        kernel = cuda._loaded(
            0, files[launch["file"]].replace(launch["kernel"], "poolsmith_kernel")
        )
        buffers = [DeviceArray(None, each.ctypes.data, 0, None) for each in arrays]
        queue.launch(kernel, buffers, Shape(groups, launch["group_size"], tuple(map(int, sizes))))


@pytest.mark.parametrize(
    ("pool", "shape", "dtype"),
    [
        (ps.Pool("max", 3, 2, layout="NCHW", ceil_mode=True), (None, 3, 12, 9), "float32"),
        (ps.Pool("avg", (3, 2), 2, 1, layout="HWC"), (8, 9, 2), "float16"),
        (
            ps.Pool(
                "avg", 3, 2, 1, layout="NCL", quant=ps.Quant(0.1, 9), out_quant=ps.Quant(0.07, 2)
            ),
            (1, 2, 30),
            "uint8",
        ),
        (ps.Pool("avg", 3, 1, 1, count_include_pad=True), (6, 7), "int8"),
    ],
)
def test_hls(tmp_path, pool, shape, dtype):
    support.require(["g++"], ["hls4ml"])
    _, top, bench, _ = ps.export.emit(pool, "hls", tmp_path, shape=shape, dtype=dtype)
    run(cpp.compile_cpp(tmp_path / "bench", "-std=c++11", top, bench), folder=tmp_path)
