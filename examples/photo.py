"""Shrinks a photo by average, max and min pooling, and times each beside plain NumPy.

Usage: python examples/photo.py OUTPUT.png
"""

import sys
import timeit
from functools import partial
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import skimage.data

import poolsmith as ps

FACTOR = 2


def with_numpy(photo: np.ndarray, op: str) -> np.ndarray:
    height, width, channels = photo.shape
    blocks = photo.reshape(height // FACTOR, FACTOR, width // FACTOR, FACTOR, channels)
    pooled = getattr(blocks, op)(axis=(1, 3))
    return pooled.round().astype(photo.dtype) if op == "mean" else pooled


def seconds(call: partial[np.ndarray]) -> float:
    return min(timeit.repeat(call, number=5, repeat=10)) / 5


def main(output: Path) -> None:
    photo = skimage.data.astronaut()  # Eileen Collins; NASA, public domain.
    print(f"A {photo.dtype} photo of shape {photo.shape}, pooled {FACTOR}x{FACTOR}:")
    panels = []
    for op in ("mean", "max", "min"):
        ours = partial(ps.pool, photo, op, FACTOR, layout="HWC")
        plain = partial(with_numpy, photo, op)
        panels.append(ours())  # The first call compiles the kernel.
        np.testing.assert_array_equal(panels[-1], plain())
        fast, slow = seconds(ours), seconds(plain)
        print(
            f"  {op:4}  poolsmith {fast * 1e6:6.1f} us   NumPy {slow * 1e6:8.1f} us   "
            f"{slow / fast:4.0f}x faster, with equal results"
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    iio.imwrite(output, np.hstack(panels))
    print(f"Wrote {output}: mean, max and min, side by side.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
