"""`poolsmith.image` beside the libraries that it stands for, on one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.ndimage
import skimage.measure
import tinybrain
import xarray

from benchmarks.floor import floor
from benchmarks.timing import Call, Contest
from poolsmith import image

_SIDE = 4096


def _contest(name: str, x: np.ndarray, ours: Call, peer: str, theirs: Call) -> Contest:
    found, expected = (r if isinstance(r, list) else [r] for r in (ours(), theirs()))
    for a, b in zip(found, expected, strict=True):
        # The others truncate integers, and SciPy does so along each axis.
        slack = x.ndim * (a.dtype.kind in "iu")
        np.testing.assert_allclose(np.squeeze(a), np.squeeze(b), 1e-4, slack)
    least = floor(x.ravel("K"), sum(each.nbytes for each in found), 1)
    return Contest(f"{name} {x.dtype}", ours, least, {peer: theirs})


def blocks(x: np.ndarray, size: Any, func: Callable[..., Any]) -> Contest:
    ours, theirs = (partial(each.block_reduce, x, size, func) for each in (image, skimage.measure))
    return _contest(f"block_reduce {func.__name__} {size}", x, ours, "scikit-image", theirs)


def filtering(x: np.ndarray, name: str, size: Any, mode: str = "reflect") -> Contest:
    ours, theirs = (
        partial(getattr(each, name), x, size, mode=mode) for each in (image, scipy.ndimage)
    )
    return _contest(f"{name} {size} {mode}", x, ours, "SciPy", theirs)


def coarsening(x: np.ndarray, size: int, op: str) -> Contest:
    grid = xarray.DataArray(x, dict(zip("yxc", map(np.arange, x.shape), strict=False)))
    windows = {"y": size, "x": size}
    ours = partial(image.coarsen, grid, windows, op, "trim")
    return _contest(
        f"coarsen {op} {size}", x, ours, "xarray", getattr(grid.coarsen(windows, "trim"), op)
    )


def pyramids(x: np.ndarray, levels: int) -> Contest:
    # tinybrain is at its fastest in Fortran order.
    x = np.asfortranarray(x)
    theirs = partial(tinybrain.downsample_with_averaging, x, (2, 2, 1), num_mips=levels)
    ours = partial(image.pyramid, x, levels=levels, axes=(0, 1))
    return _contest(f"pyramid of {levels}", x, ours, "tinybrain", theirs)


def _contests(x: np.ndarray) -> Iterator[Contest]:
    for size, func in ((2, np.mean), (4, np.max), (3, np.sum), (16, np.mean)):
        yield blocks(x, size, func)
    for name in ("maximum_filter", "uniform_filter"):
        yield from (filtering(x, name, size) for size in (3, 15, 101))
    yield from (coarsening(x, size, op) for size, op in ((2, "mean"), (8, "max")))
    yield from (pyramids(x, levels) for levels in (1, 4))


def report() -> None:
    print(f"{_SIDE} x {_SIDE}, one thread{'poolsmith, ms':>28}{'speed-up':>10}{'/ floor':>9}")
    for dtype in (np.float32, np.uint8):
        x = np.random.default_rng(0).integers(0, 256, (_SIDE, _SIDE)).astype(dtype)
        for outcome in (contest.settle(1, rounds=5) for contest in _contests(x)):
            ratios = f"{outcome.speedup:9.1f}x{outcome.ours / outcome.floor:9.2f}"
            print(f"{outcome.name:42}{outcome.ours * 1e3:9.2f}{ratios}", flush=True)
