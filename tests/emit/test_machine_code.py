"""What LLVM makes of the kernels, for this machine's kind and the other."""

import re

import numpy as np
import pytest

import poolsmith as ps
from examples.reducers import product, value_range, variance
from poolsmith import target
from poolsmith.api.dense import layout_of
from poolsmith.emit.llvm import print_functions, print_kernel
from poolsmith.plan import layouts
from poolsmith.plan.placing import placed
from poolsmith.problem.options import Options
from poolsmith.problem.spec import Spec
from poolsmith.runtime.compiler import compile_assembly, compile_object
from poolsmith.runtime.dispatcher import native_functions
from poolsmith.schedule.choose import choose
from tests import support

TARGETS = {"sse2": target.SSE2, "avx2": target.AVX2, "avx512": target.AVX512, "neon": target.NEON}


def kernel_text(machine, shape, dtype, op, kernel, stride=1, padding=0, result=None):
    x = layout_of(np.empty(shape, dtype))
    options = Options(op, kernel, stride, padding, axes=(1, 2), dtype=result)
    spec = Spec.of(options, x.shape, x.dtype)
    schedule, _ = choose(layouts.problem_of(spec, x, layouts.result_layout(spec, x)), machine)
    return print_kernel(schedule.kernel(), machine)


def calls_a_library(text, name):
    """LLVM would link such a call to address zero."""
    return re.search(r"^\s*(callq?|bl|blr)\s|PLT", compile_assembly(text, TARGETS[name]), re.M)


#: For each reducer: its full-width instruction, and the scalar ones that would betray a fallback.
WIDE = {
    ("neon", "max", "float32"): (r"fmax\s+v\d+\.4s", r"fmax\s+s\d"),
    ("neon", "avg", "float32"): (r"fadd\s+v\d+\.4s", r"fadd\s+s\d"),
    ("neon", "max", "uint8"): (r"umax\s+v\d+\.16b", r"ldrb"),
    ("neon", "avg", "uint8"): (r"(add|uaddl2?|uaddw2?)\s+v\d+\.(8h|4s)", r"ldrb"),
    ("avx2", "max", "float32"): (r"vmaxps.*ymm", r"vmaxss"),
    ("avx2", "avg", "float32"): (r"vaddps.*ymm", r"vaddss"),
    ("avx2", "max", "uint8"): (r"vpmaxub.*ymm", r"cmpb"),
    ("avx2", "avg", "uint8"): (r"vpadd[wd].*ymm", r"movzbl\s+-?\d*\("),
}


@pytest.mark.parametrize(
    "geometry",
    [
        ((64, 56, 56), 3, 2, 1),
        ((1, 56, 56, 64), 3, 2, 1),
        ((1, 200, 300, 3), 2, 2),
        ((512, 7, 7), 7),
        ((1, 7, 7, 512), 7),
        ((1, 500, 500), 41, 1, 20),
    ],
    ids=["first", "last", "rgb", "global first", "global last", "long"],
)
@pytest.mark.parametrize(("name", "op", "dtype"), WIDE)
def test_code_is_vectorised(name, op, dtype, geometry):
    shape, *window = geometry
    assembly = compile_assembly(
        kernel_text(TARGETS[name], shape, dtype, op, *window), TARGETS[name]
    )
    wide, scalar = (len(re.findall(pattern, assembly)) for pattern in WIDE[name, op, dtype])
    assert wide > 4 * scalar


@pytest.mark.parametrize("dtype", support.DTYPES[1:], ids=str)
@pytest.mark.parametrize("name", TARGETS)
def test_kernels_call_no_library(name, dtype):
    for op, result in [("avg", None), ("avg", np.int64), *(("max", f) for f in support.FLOATS)]:
        text = kernel_text(TARGETS[name], (1, 1, 99, 8), dtype, op, (1, 70), 1, (0, 3), result)
        assert not calls_a_library(text, name)


@pytest.mark.parametrize("channels", [1, 3, 64])
@pytest.mark.parametrize("kernel", [9, 31, 33, 500, 10**6])
@pytest.mark.parametrize("stride", [1, 7, None])
def test_code_stays_short_however_long_the_window(stride, kernel, channels):
    shape = (1, 600, 600, channels)
    text = kernel_text(target.AVX2, shape, np.float32, "avg", kernel, stride, kernel // 2)
    assert text.count("\n") < 8000


@pytest.mark.parametrize("name", ["sse2", "neon"])
def test_the_call_path_compiles(name):
    text = print_functions(native_functions(TARGETS[name]), TARGETS[name])
    assert b"worker_main" in compile_object(text, TARGETS[name], calls_out=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, *support.FLOATS], ids=str)
@pytest.mark.parametrize("name", TARGETS)
def test_fused_functions_and_custom_reducers_call_no_library(name, dtype):
    x = ps.lazy(np.ones(64, dtype))
    expressions = [x.astype(other) for other in (np.uint64, *support.FLOATS)]
    expressions += [x.pool(reducer, 3, 2) for reducer in (product, value_range, variance)]
    expressions += [np.exp(x) - np.log(x), x**x, x // x, np.rint(x) + np.floor(x) + np.sqrt(x)]
    for expression in expressions:
        (call,) = placed(expression._flattened()[0], None)[0].calls
        text = print_kernel(choose(call.problem, TARGETS[name])[0].kernel(), TARGETS[name])
        assert not calls_a_library(text, name)
