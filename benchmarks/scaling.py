"""Shapes that never repeat, and windows and arrays that grow."""

import time
from functools import partial

import numpy as np
import torch

import poolsmith as ps
from benchmarks.timing import peak_bytes, race


def report_passing_shapes() -> None:
    """Must run first, so that loading the engine and every compile count."""
    rng = np.random.default_rng(0)
    sizes = zip(
        rng.permutation(np.arange(200, 500)), rng.permutation(np.arange(340, 640)), strict=True
    )
    torch.set_num_threads(1)
    ours = theirs = 0.0
    for size in sizes:
        x = rng.standard_normal((3, *size), np.float32)
        start = time.perf_counter()
        result = ps.max_pool(x, 3, 2, layout="CHW", threads=1)
        middle = time.perf_counter()
        expected = torch.nn.functional.max_pool2d(torch.from_numpy(x), 3, 2)
        ours, theirs = ours + middle - start, theirs + time.perf_counter() - middle
        np.testing.assert_array_equal(result, expected)
    print(f"300 images of different sizes, from a cold cache: {ours:.2f} s; torch {theirs:.2f} s")


def report_long_windows() -> None:
    for dtype in (np.float32, np.uint8):
        x = np.random.default_rng(0).integers(0, 256, (4096, 4096)).astype(dtype)
        for op in ("max", "avg"):
            calls = {k: partial(ps.pool, x, op, k, 1, "same", threads=1) for k in (101, 301)}
            calls[0] = partial(ps.pool, x.ravel()[:2_000_000], op, 10**6, 1, threads=1)
            short, long, million = (t * 1e3 for t in race(calls, threads=1).values())
            print(
                f"{op} of {x.dtype}: on 4096x4096, 101x101 takes {short:.1f} ms and 301x301 "
                f"{long / short:.2f} times that; 1e6 taps over 2e6 cells take {million:.1f} ms"
            )


def report_growth() -> None:
    """Both sizes lie beyond the caches, or the figures would show only their edge."""
    pool, filters = partial(ps.Pool, threads=1), ps.image
    features = {
        "max 3/2": lambda x: pool("max", 3, 2, 1)(x),
        "average 51/1": lambda x: pool("avg", 51, 1, "same")(x),
        "indices": lambda x: pool("max", 2, return_indices=True)(x),
        "adaptive": lambda x: ps.adaptive_pool(x, "avg", (77, 77), threads=1),
        "global": lambda x: ps.global_pool(x, "lp", threads=1),
        "gradient 3/1": lambda x: pool("max", 3, 1, 1).grad(x, x),
        "gradient 9/1": lambda x: pool("max", 9, 1, 4).grad(x, x),
        "lazy": lambda x: (ps.lazy(x) * 2 + x).pool("max", 2).eval(threads=1),
        "uniform_filter": lambda x: filters.uniform_filter(x, 15),
        "pyramid": lambda x: filters.pyramid(x, levels=5),
    }
    rng = np.random.default_rng(0)
    arrays = [rng.random(shape, np.float32) for shape in ((3200, 4000), (10240, 12500))]
    print("\nfrom 51 MB to ten times that, as multiples: time, peak memory")
    for name, feature in features.items():
        small, large = race(dict(enumerate(partial(feature, x) for x in arrays)), 1, 3).values()
        peaks = [peak_bytes(partial(feature, x))[0] for x in arrays]
        print(f"{name:16}{large / small:6.1f}{peaks[1] / peaks[0]:6.1f}")
