"""Compiles C++ against the headers in hls4ml's wheel. Tests compare with it too."""

import ctypes
import importlib.util
import math
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np


def include_flags(backend: str = "vivado") -> list[str]:
    """The Vitis back end lays a few headers over Vivado's."""
    templates = Path(importlib.util.find_spec("hls4ml").origin).parent / "templates"
    folders = f"{backend}/nnet_utils", "vivado/nnet_utils", "vivado/ap_types"
    return [f"-I{Path(__file__).parent}", *(f"-isystem{templates / name}" for name in folders)]


def compile_cpp(output: Path, *arguments: object, backend: str = "vivado") -> Path:
    command = ["g++", "-std=c++14", *include_flags(backend), *map(str, arguments), "-o", output]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return output


def library(
    folder: Path, prelude: str, bodies: Sequence[str], *flags: str, backend: str = "vivado"
) -> list[Callable[..., None]]:
    """A function for each body, which sees a count `n` and float64 arrays `a`, `b`, `c` and `d`."""
    signature = "(long n, double *a, double *b, double *c, double *d)"
    functions = (f'extern "C" void f{i}{signature} {{ {body} }}' for i, body in enumerate(bodies))
    (source := folder / "functions.cpp").write_text("\n".join([prelude, *functions, ""]))
    # When it drops more bits than there are, ap_fixed asserts on a read that it then ignores.
    flags = "-shared", "-fPIC", "-DNDEBUG", *flags
    built = compile_cpp(folder / "functions.so", *flags, source, backend=backend)
    loaded = ctypes.CDLL(str(built))

    def caller(name: str) -> Callable[..., None]:
        def call(count: int, *arrays: np.ndarray) -> None:
            assert all(array.dtype == np.float64 and array.flags.c_contiguous for array in arrays)
            loaded[name](ctypes.c_long(count), *(array.ctypes for array in arrays))

        return call

    return [caller(f"f{i}") for i in range(len(bodies))]


def slot_scan(
    op: str,
    slots: int,
    channels: int,
    size: Sequence[int],
    pool: Sequence[int],
    types: dict[str, object],
) -> str:
    """The body of a function from features and coordinates to theirs; it needs slot_scan.h."""
    data, result, accum = types["data"], types["result"], types.get("accum") or types["data"]
    sizes = ", ".join(map(str, (int(op == "max"), slots, channels, *size, *pool)))
    event = f"SlotScan<{data}, {result}, {accum}, {sizes}>::event"
    return f"simulate<{data}, {result}, ap_uint<12>, {slots}, {channels}>({event}, n, a, b, c, d);"


def streamed(function: str, shape: Sequence[int], types: dict[str, object]) -> str:
    """The body of a function from images to what a stream kernel makes of them.

    In `function`, In and Out are the types of the pixels.
    """
    *size, channels = shape
    return f"""
        typedef nnet::array<{types["data"]}, {channels}> In;
        typedef nnet::array<{types["result"]}, {channels}> Out;
        while (n--) {{
            hls::stream<In> x;
            hls::stream<Out> y;
            for (In pixel; x.size() < {math.prod(size)}; x.write(pixel))
                for (auto &each : pixel.data) each = *a++;
            {function}(x, y);
            while (!y.empty())
                for (auto &each : y.read().data) *b++ = each.to_double();
        }}"""
