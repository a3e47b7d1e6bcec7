"""Generated C and Rust, objects and the ONNX back end, beside ONNX Runtime on one thread."""

import ctypes
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import poolsmith as ps
from benchmarks.cases import Case
from benchmarks.runtimes import onnx_model, ort
from benchmarks.speed import is_right
from benchmarks.timing import race

_RUST_FOR_C = """
#[no_mangle]
pub unsafe extern "C" fn pools_y(x: *const {0}, y: *mut {0}, _: *mut u8) {{
    let x = std::slice::from_raw_parts(x, pools::Y_INPUT_LEN);
    pools::y(x, std::slice::from_raw_parts_mut(y, pools::Y_OUTPUT_LEN)).unwrap();
}}
"""
_RUSTC = "rustc", "--edition=2021", "-Copt-level=3", "-Ctarget-cpu=native"


def _built(
    case: Case, x: np.ndarray, target: str, folder: Path
) -> tuple[Callable[[], object], np.ndarray]:
    ps.export.emit(onnx_model(case, x), target, folder)
    commands = {
        "c": [["cc", "-O3", "-march=native", "-fPIC", "-shared", "pools.c"]],
        "object": [["cc", "-shared", "pools.o"]],
        "rust": [
            [*_RUSTC, "--crate-type=rlib", "--crate-name=pools", "src/lib.rs"],
            [*_RUSTC, "--crate-type=cdylib", "--extern=pools=libpools.rlib", "for_c.rs"],
        ],
    }[target]
    (folder / "for_c.rs").write_text(_RUST_FOR_C.format("f32" if x.dtype.kind == "f" else "u8"))
    commands[-1] += ["-o", "pools.so"]
    for command in commands:
        subprocess.run(command, cwd=folder, check=True)
    function, y, scratch = (
        ctypes.CDLL(folder / "pools.so").pools_y,
        np.empty(case.out_shape, x.dtype),
        np.empty(1 << 20),
    )
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (x, y, scratch)]
    return lambda: function(*pointers), y


def _speedups(case: Case) -> dict[str, float] | None:
    x = case.data()
    if not (peer := ort(case, x, 1)):
        return None
    prepared, inputs = ps.onnx.Backend.prepare(onnx_model(case, x), threads=1), [x]
    contenders, results = {"Backend": lambda: prepared.run(inputs)}, {"Backend": prepared.run(x)[0]}
    with tempfile.TemporaryDirectory() as folder:
        for target in ("c", "rust", "object"):
            contenders[target], results[target] = _built(case, x, target, Path(folder) / target)
            contenders[target]()
    for name, result in results.items():
        if not is_right(case, result, case.expected(x), ours=True):
            raise SystemExit(f"{name} is wrong on {case}")
    times = race({"ORT": peer.run, **contenders}, threads=1)
    return {"ORT, us": times["ORT"] * 1e6} | {
        name: times["ORT"] / times[name] for name in contenders
    }


def report(cases: Sequence[Case]) -> None:
    width, groups = max(len(str(case)) for case in cases), dict[str, list[list[float]]]()
    for case in cases:
        if found := _speedups(case):
            if not groups:
                print(
                    f"{'times as fast as ORT':{width}}" + "".join(f"{name:>10}" for name in found)
                )
            print(f"{case!s:{width}}" + "".join(f"{n:10.2f}" for n in found.values()), flush=True)
            groups.setdefault(f"{case.dtype} {case.layout}", []).append(list(found.values())[1:])
    for name, rows in groups.items():
        means = "".join(
            f"{statistics.geometric_mean(each):10.2f}" for each in zip(*rows, strict=True)
        )
        print(f"{name + ', geometric mean':{width + 10}}{means}")
