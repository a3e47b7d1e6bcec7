"""Workloads: rows of a CSV file, each standing for every listed dtype and layout."""

import csv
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
    dilation: int = 1
    ceil_mode: bool = False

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
    def is_plain(self) -> bool:
        return self.dilation == 1 and not self.ceil_mode

    @property
    def letters(self) -> str:
        space = "DHW"[-self.rank :]
        return f"N{space}C" if self.last else f"NC{space}"

    @property
    def counts(self) -> tuple[int, ...]:
        if "adaptive" in self.op:
            return self.kernel
        counts = []
        for n, k, s, p in zip(self.size, self.kernel, self.stride, self.padding, strict=True):
            last = (n + 2 * p - self.dilation * (k - 1) - 1 + self.ceil_mode * (s - 1)) // s
            counts.append(last + (last * s < n + p))
        return tuple(counts)

    @property
    def last(self) -> bool:
        return self.layout == "last"

    @property
    def out_shape(self) -> tuple[int, ...]:
        return self._shape(self.counts)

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
        values = np.random.default_rng(1).standard_normal(self.out_shape, np.float32)
        return values.astype(self.dtype)

    def torch_function(self, module: Any = torch.nn.functional) -> Callable[[torch.Tensor], Any]:
        """The forward pass."""
        geometry = self.kernel, self.stride, self.padding
        name, arguments = {
            "max": ("max", (*geometry, self.dilation, self.ceil_mode)),
            "avg": ("avg", (*geometry, self.ceil_mode, False)),
            "argmax": ("max", (*geometry, self.dilation, self.ceil_mode, True)),
            "lp": ("lp", (2, self.kernel if self.rank > 1 else self.kernel[0], self.stride)),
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
        for axis, (k, s, p, count) in enumerate(
            zip(self.kernel, self.stride, self.padding, self.counts, strict=True), 2
        ):
            pads = [(p, p + s) if i == axis else (0, 0) for i in range(x.ndim)]
            padded = np.moveaxis(np.pad(x, pads, constant_values=identity), axis, 0)
            taps = (padded[tap * self.dilation :: s][:count] for tap in range(k))
            x = np.moveaxis(reduce(combine, taps), 0, axis)
        return x

    def operator(self, threads: int | None) -> ps.Pool:
        op, options = self.forward.split("_")[-1], {"layout": self.letters, "threads": threads}
        if "adaptive" in self.op:
            return ps.Pool.adaptive(op, self.kernel, **options)
        options |= {"return_indices": op == "argmax", "ceil_mode": self.ceil_mode}
        geometry = self.kernel, self.stride, self.padding, self.dilation
        return ps.Pool(op.removeprefix("arg"), *geometry, **options)

    def poolsmith(self, x: Any, threads: int | None, upstream: Any = None) -> Callable[[], Any]:
        """A call to the public function, which allocates its result."""
        layout, op = self.letters, self.forward.split("_")[-1]
        kernel, stride, padding = self.kernel, self.stride, self.padding
        if self.is_gradient:
            upstream = self.upstream() if upstream is None else upstream
            return partial(self.operator(threads).grad, x, upstream)
        if "adaptive" in self.op:
            return lambda: ps.adaptive_pool(x, op, kernel, layout=layout, threads=threads)
        function = getattr(ps, f"{op.removeprefix('arg')}_pool")
        if op != "argmax" and self.is_plain:
            return lambda: function(x, kernel, stride, padding, layout=layout, threads=threads)
        options = {"layout": layout, "threads": threads, "ceil_mode": self.ceil_mode}
        options |= {"return_indices": True} if op == "argmax" else {}
        return partial(function, x, kernel, stride, padding, self.dilation, **options)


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
