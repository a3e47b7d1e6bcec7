"""Workloads: rows of a CSV file, each standing for every listed dtype and layout."""

import csv
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch

import poolsmith as ps

_UNIT = ps.Quant(1.0, 0)
WORKLOADS = Path(__file__).with_name("workloads.csv")


@dataclass(frozen=True)
class Case:
    name: str
    #: max, avg, argmax, lp, adaptive_avg or adaptive_max, whose kernel is the output's size; or
    #: grad_ before one of those.
    op: str
    dtype: str
    layout: str
    batch: int
    channels: int
    size: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    #: What 8-bit codes stand for, in the input and in the result.
    quant: ps.Quant = _UNIT
    out_quant: ps.Quant = _UNIT

    def __str__(self) -> str:
        return f"{self.name} {self.dtype} {self.layout}"

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def is_gradient(self) -> bool:
        return self.op.startswith("grad_")

    @property
    def forward(self) -> str:
        return self.op.removeprefix("grad_")

    @property
    def is_global(self) -> bool:
        return self.kernel == self.size and not any(self.padding)

    @property
    def last(self) -> bool:
        return self.layout == "last"

    @property
    def out_shape(self) -> tuple[int, ...]:
        if "adaptive" in self.op:
            return self._shape(self.kernel)
        axes = zip(self.size, self.kernel, self.stride, self.padding, strict=True)
        return self._shape([(n + 2 * p - k) // s + 1 for n, k, s, p in axes])

    def _shape(self, size: Any) -> tuple[int, ...]:
        return (
            (self.batch, *size, self.channels) if self.last else (self.batch, self.channels, *size)
        )

    def data(self) -> np.ndarray:
        rng, shape = np.random.default_rng(0), self._shape(self.size)
        if "float" in self.dtype:
            return rng.standard_normal(shape, np.float32).astype(self.dtype)
        limits = np.iinfo(self.dtype)
        return rng.integers(limits.min, limits.max, shape, self.dtype, endpoint=True)

    def channels_first(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, -1, 1) if self.last else array

    def in_layout(self, channels_first: np.ndarray) -> np.ndarray:
        return np.moveaxis(channels_first, 1, -1) if self.last else channels_first

    def upstream(self) -> np.ndarray:
        return np.random.default_rng(1).standard_normal(self.out_shape, np.float32)

    def torch_function(self, module: Any = torch.nn.functional) -> Callable[[torch.Tensor], Any]:
        """The forward pass."""
        geometry = self.kernel, self.stride, self.padding
        name, arguments = {
            "max": ("max", geometry),
            "avg": ("avg", (*geometry, False, False)),
            "argmax": ("max", (*geometry, 1, False, True)),
            "lp": ("lp", (2, self.kernel, self.stride)),
        }.get(self.forward, (self.forward, (self.kernel,)))
        function = getattr(module, f"{name}_pool{self.rank}d")
        return lambda tensor: function(tensor, *arguments)

    def expected(self, x: np.ndarray) -> np.ndarray:
        """The result in float64, unrounded; for argmax, the indices."""
        wide = self.channels_first(x).astype(np.float64)
        if self.op == "max":
            return self.in_layout(self._fold(wide, np.maximum, -np.inf))
        if self.op == "avg":
            taps = self._fold(np.ones((1, 1, *self.size)), np.add, 0)
            return self.in_layout(self._fold(wide, np.add, 0) / taps)
        tensor = torch.from_numpy(wide).requires_grad_(self.is_gradient)
        result = self.torch_function()(tensor)
        if self.is_gradient:
            result.backward(torch.from_numpy(self.channels_first(self.upstream())).double())
            result = tensor.grad
        return self.in_layout((result[1] if self.op == "argmax" else result).numpy())

    def _fold(self, x: np.ndarray, combine: np.ufunc, identity: float) -> np.ndarray:
        for axis, (k, s, p) in enumerate(
            zip(self.kernel, self.stride, self.padding, strict=True), 2
        ):
            pads = [(p, p) if i == axis else (0, 0) for i in range(x.ndim)]
            padded = np.moveaxis(np.pad(x, pads, constant_values=identity), axis, 0)
            taps = (padded[tap : len(padded) - k + tap + 1 : s] for tap in range(k))
            x = np.moveaxis(reduce(combine, taps), 0, axis)
        return x

    def poolsmith(self, x: Any, threads: int | None, upstream: Any = None) -> Callable[[], Any]:
        """A call to the public function, which allocates its result."""
        space, op = "DHW"[-self.rank :], self.forward.split("_")[-1]
        layout = f"N{space}C" if self.last else f"NC{space}"
        kernel, stride, padding = self.kernel, self.stride, self.padding
        if self.is_gradient:
            make, geometry = (
                (ps.Pool.adaptive, ()) if "adaptive" in self.op else (ps.Pool, (stride, padding))
            )
            operator = make(op, kernel, *geometry, layout=layout, threads=threads)
            return partial(operator.grad, x, self.upstream() if upstream is None else upstream)
        if "adaptive" in self.op:
            return lambda: ps.adaptive_pool(x, op, kernel, layout=layout, threads=threads)
        if op == "argmax":
            options = {"layout": layout, "threads": threads, "return_indices": True}
            return lambda: ps.max_pool(x, kernel, stride, padding, **options)
        function = getattr(ps, f"{op}_pool")
        return lambda: function(x, kernel, stride, padding, layout=layout, threads=threads)


def _expand(row: dict[str, str]) -> Iterator[Case]:
    size = tuple(map(int, row["size"].split("x")))

    def per_axis(text: str) -> tuple[int, ...]:
        values = tuple(map(int, text.split("x")))
        return values * len(size) if len(values) == 1 else values

    geometry = [per_axis(row[name]) for name in ("kernel", "stride", "padding")]
    counts = int(row["batch"]), int(row["channels"])
    for dtype in row["dtypes"].split():
        for layout in row["layouts"].split():
            yield Case(row["name"], row["op"], dtype, layout, *counts, size, *geometry)


def read_cases(path: Path, chosen_set: str) -> list[Case]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["set"] == chosen_set]
    return [case for row in rows for case in _expand(row)]


def random_cases(seed: int, count: int = 12) -> list[Case]:
    """Layers like those of the `cnn` set, in shapes that nothing was tuned to."""
    rng, cases = random.Random(seed), []
    windows = [(2, 2, 0), (3, 2, 0), (3, 2, 1), (3, 1, 1), (5, 1, 2), (3, 3, 0), (5, 3, 0), None]
    for _ in range(count):
        window = rng.choice(windows)
        height = round(6 * 2 ** rng.uniform(0, 4.5 if window else 1.5))
        size = f"{height}x{rng.choice([height, height + rng.randint(1, height)])}"
        channels = max(3, round(2 ** rng.uniform(11, 15) / height**1.3))
        channels += -channels % rng.choice([1, 8, 8, 32])
        op, batch = rng.choice(["max", "avg"]), rng.choice([1, 1, 1, 2, 8])
        kernel, stride, padding = window or (size, 1, 0)
        name = f"{op}{kernel}/{stride}/{padding}:{batch}x{channels}x{size}"
        fields = ("name", "op", "batch", "channels", "size", "kernel", "stride", "padding")
        values = map(str, (name, op, batch, channels, size, kernel, stride, padding))
        row = dict(zip(fields, values, strict=True))
        cases += _expand(row | {"dtypes": "float32 uint8", "layouts": "first last"})
    return cases
