"""Test data, and arrays that catch a kernel which strays or skips."""

import ctypes
import importlib.util
import json
import mmap
import os
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import poolsmith as ps
from tests import oracle

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
FILLS = ["constant", "edge", "reflect", "symmetric", "wrap"]
POISON = 0xA5
REPORTED = json.loads(Path(__file__).with_name("reported_cases.json").read_text())

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def require(programs=(), packages=()):
    missing = [name for name in programs if not shutil.which(name)]
    missing += [name for name in packages if not importlib.util.find_spec(name)]
    if missing:
        lacks(" and ".join(missing))


def lacks(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def command(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "poolsmith", *arguments], capture_output=True, text=True
    )
    return done.returncode, done.stdout.splitlines(), done.stderr.splitlines()


def as_array(values, dtype):
    """From a reported case."""
    if isinstance(values, dict):
        return np.full(values["shape"], values["fill"], dtype)
    return np.array(values, object).astype(float).astype(dtype)


def sample(shape, dtype, seed=0, special=0.0):
    """Random values, of which a share are the dtype's extremes, NaN or infinite.

    Floats are small multiples of 1/4, so that their sums are exact in any order.
    """
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    low, high = oracle.limits(dtype)
    if oracle.is_float(dtype):
        x, extremes = (
            (rng.integers(-200, 200, shape) / 4).astype(dtype),
            [low, high, np.nan, -np.nan],
        )
    else:
        x, extremes = rng.integers(low, high, shape, dtype, endpoint=True), [low, high]
    chosen = rng.random(shape) < special
    x[chosen] = rng.choice(np.array(extremes, dtype), chosen.sum())
    return x


def noise(shape, dtype=np.float32):
    """Floats whose sums depend on their order."""
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def guarded_bytes(count, at_end):
    """Poisoned bytes with an unreadable page directly after them, or directly before."""
    page = mmap.PAGESIZE
    size = -(-max(count, 1) // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    memory[:] = POISON
    for offset in (0, page + size):
        assert _mprotect(memory.ctypes.data + offset, page, 0) == 0
    start = page + size - count if at_end else page
    return memory[start : start + count]


def laid_out(shape, dtype, order=None, steps=None, gaps=None, at_end=True):
    """A poisoned array against a guard page, and all the bytes that it spans.

    `order` lists axes from the outermost. An axis steps over `steps` cells, backwards if negative,
    and `gaps` unused cells follow it.
    """
    dtype, rank = np.dtype(dtype), len(shape)
    steps, gaps = steps or [1] * rank, gaps or [0] * rank
    strides, block = [0] * rank, dtype.itemsize
    for axis in reversed(order or range(rank)):
        strides[axis] = block * steps[axis]
        block *= shape[axis] * abs(steps[axis]) + gaps[axis]
    reaches = [max(n - 1, 0) * stride for n, stride in zip(shape, strides, strict=True)]
    memory = guarded_bytes(sum(map(abs, reaches)) + dtype.itemsize, at_end)
    return np.ndarray(shape, dtype, memory, -sum(min(r, 0) for r in reaches), strides), memory


def assert_same(actual, expected, what=""):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    if oracle.is_float(expected.dtype):
        with np.errstate(invalid="ignore"):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected, what)


def checker(x, op, *geometry, out_gaps=None, **options):
    """A function that pools guarded copies of `x` into poisoned outputs, as the oracle does."""
    expected = oracle.pool(x, op, *geometry, **options)
    order = np.argsort([-abs(stride) for stride in x.strides], kind="stable").tolist()
    low, high = np.lib.array_utils.byte_bounds(x)

    def check(threads=None):
        for at_end in (True, False):
            memory = guarded_bytes(high - low, at_end)
            ctypes.memmove(memory.ctypes.data, low, high - low)
            guarded = np.ndarray(x.shape, x.dtype, memory, x.ctypes.data - low, x.strides)
            before = memory.copy()
            out, written = laid_out(expected.shape, expected.dtype, order, None, out_gaps, at_end)
            assert ps.pool(guarded, op, *geometry, out=out, threads=threads, **options) is out
            assert_same(out, expected)
            np.testing.assert_array_equal(memory, before, "the input was written")
            out[...] = np.full(out.itemsize, POISON, np.uint8).view(out.dtype)
            assert (written == POISON).all(), "bytes between the output's elements were written"
        # Against a page, a dense array is aligned. These copies are not.
        for shift in (1, 5) if x.flags.c_contiguous else ():
            moved = np.empty(x.size + shift, x.dtype)[shift:].reshape(x.shape)
            moved[...] = x
            assert_same(ps.pool(moved, op, *geometry, threads=threads, **options), expected)

    return check


def assert_pools_right(*arguments, **options):
    checker(*arguments, **options)()


def assert_indices_right(x, op, *geometry, kind=True, **options):
    expected = oracle.indices(x, op, *geometry, kind=kind, **options)
    for _ in range(2):
        values, indices = ps.pool(x, op, *geometry, return_indices=kind, **options)
        assert_same(values, oracle.pool(x, op, *geometry, **options))
        assert indices.dtype.kind == ("u" if kind == "window" else "i")
        np.testing.assert_array_equal(indices, expected.astype(indices.dtype))
