"""`poolsmith.image` beside the libraries that it stands for, on one thread."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.ndimage
import skimage.measure
import tinybrain
import xarray

from benchmarks.floor import floor
from benchmarks.timing import race
from poolsmith import image

_SIDE = 4096
Call = Callable[[], Any]


def _contests(x: np.ndarray) -> Iterator[tuple[str, Call, Call]]:
    for size, func in ((2, np.mean), (4, np.max), (3, np.sum), (16, np.mean)):
        calls = (partial(each.block_reduce, x, size, func) for each in (image, skimage.measure))
        yield f"block_reduce {func.__name__} {size}", *calls
    for name in ("maximum_filter", "uniform_filter"):
        for size in (3, 15, 101):
            yield (
                f"{name} {size}",
                *(partial(getattr(each, name), x, size) for each in (image, scipy.ndimage)),
            )
    grid = xarray.DataArray(x, {"y": np.arange(_SIDE), "x": np.arange(_SIDE)})
    for size, op in ((2, "mean"), (8, "max")):
        windows = {"y": size, "x": size}
        yield (
            f"coarsen {op} {size}",
            partial(image.coarsen, grid, windows, op),
            getattr(grid.coarsen(windows), op),
        )
    for levels in (1, 4):
        # tinybrain is at its fastest in Fortran order.
        theirs = partial(tinybrain.downsample_with_averaging, x.T, (2, 2, 1), num_mips=levels)
        yield f"pyramid of {levels}", partial(image.pyramid, x.T, levels=levels), theirs


def report() -> None:
    os.environ["POOLSMITH_THREADS"] = "1"
    print(f"{_SIDE} x {_SIDE}, one thread{'poolsmith, ms':>22}{'speed-up':>10}{'/ floor':>9}")
    for dtype in (np.float32, np.uint8):
        x = np.random.default_rng(0).integers(0, 256, (_SIDE, _SIDE)).astype(dtype)
        for name, ours, theirs in _contests(x):
            found, expected = (r if isinstance(r, list) else [r] for r in (ours(), theirs()))
            for a, b in zip(found, expected, strict=True):
                # The others truncate integers, and SciPy does so twice.
                np.testing.assert_allclose(a, np.squeeze(b), 1e-5, 2 * (a.dtype == np.uint8))
            bare = floor(x, sum(each.nbytes for each in found), 1)
            time, other, least = race(
                {"ours": ours, "theirs": theirs, "floor": bare}, 1, rounds=5
            ).values()
            print(
                f"{name} {x.dtype}".ljust(36)
                + f"{time * 1e3:9.2f}{other / time:9.1f}x{time / least:9.2f}",
                flush=True,
            )
