"""Seeded shapes and windows that nothing was tuned to, from tiny to far beyond the caches."""

import math
import random
from collections.abc import Sequence

import numpy as np

from benchmarks.cases import Case

#: The kernel, stride and padding; the commonest come more often.
_WINDOWS = [(2, 2, 0), (3, 2, 1), (3, 2, 0), (3, 1, 1)] * 3 + [
    *((k, k, 0) for k in (3, 4, 5, 8, 16)),
    *((k, 1, k // 2) for k in (5, 7, 9, 13, 25)),
    *[(2, 1, 0), (4, 2, 1), (5, 2, 2), (5, 3, 0), (7, 4, 3)],
]
_DTYPES = ["float32"] * 5 + ["uint8"] * 3 + ["float16", "float64", "int8", "int16", "uint16"]


class Draw(random.Random):
    def between(self, low: float, high: float) -> int:
        """Evenly by ratio."""
        return round(low * (max(low, high) / low) ** self.random())

    def sides(self, cells: float, rank: int) -> tuple[int, ...]:
        return tuple(
            max(4, round(cells ** (1 / rank) * self.uniform(0.7, 1.4))) for _ in range(rank)
        )

    def window(self, least_side: int, rank: int = 2) -> tuple[int, int, int]:
        """Peers take minutes over windows of thousands of taps."""
        return self.choice([w for w in _WINDOWS if w[0] <= least_side and w[0] ** rank < 700])

    def case(
        self, ops: Sequence[str], dtypes: Sequence[str] = _DTYPES, layouts: str = "first last"
    ) -> Case:
        op, dtype, rank = self.choice(ops), self.choice(dtypes), self.choice([1, 2, 2, 2, 2, 2, 3])
        if op not in ("max", "avg", "argmax") and "float" not in dtype:
            dtype = "float32"
        elements = self.between(2**9, 2**25)
        batch = self.choice([1, 1, self.between(1, min(64, elements / 500))])
        channels = self.between(1, min(2048, elements / batch / 4**rank))
        channels += -channels % self.choice([1, 1, 8, 32]) * (channels > 8)
        size = self.sides(elements / batch / channels, rank)
        geometry, options = [(n,) * rank for n in self.window(min(size), rank)], {}
        if "adaptive" in op:
            geometry[0] = tuple(self.between(1, n * 0.7) for n in size)
        elif "lp" in op:
            geometry[2] = (0,) * rank
        elif self.random() < 0.12 and math.prod(size) < 5000:
            geometry = [size, (1,) * rank, (0,) * rank]
        elif self.random() < 0.15:
            options["ceil_mode"] = True
        elif "max" in op and self.random() < 0.1 and 2 * geometry[0][0] <= min(size):
            options["dilation"] = 2
        kernel, shape = (
            "x".join(map(str, each)) for each in (geometry[0], (batch, channels, *size))
        )
        steps = "" if "adaptive" in op else f"/{geometry[1][0]}/{geometry[2][0]}"
        name = " ".join([op, kernel + steps, *options, shape])
        return Case(
            name,
            op,
            dtype,
            self.choice(layouts.split()),
            batch,
            channels,
            size,
            *geometry,
            **options,
        )

    def picture(self, multiple: int = 1, colours: Sequence[int] = (0, 0, 3)) -> np.ndarray:
        sides = [n + -n % multiple for n in self.sides(self.between(2**10, 2**23), 2)]
        dtype = self.choice(["float32", "float32", "uint8", "uint8", "uint16", "float64"])
        shape = *sides, *filter(None, [self.choice(colours)])
        return np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(dtype)
