"""The launch that scatters values to the cells which their indices name."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from poolsmith.geometry.window import Window
from poolsmith.ir.types import Type
from poolsmith.lock import ENGINE_LOCK
from poolsmith.plan.kernels import compiled
from poolsmith.plan.layouts import dense_layout
from poolsmith.plan.pooling import BYTES_PER_CYCLE
from poolsmith.plan.scratch import Array
from poolsmith.problem.canonical import memory_order
from poolsmith.runtime.host import host_target
from poolsmith.runtime.launch import Layout, Work, make_record
from poolsmith.schedule.lanes import outer_sum
from poolsmith.schedule.scatter import Scatter


class Scattering:
    def __init__(
        self,
        y: Layout,
        index: np.dtype[Any],
        windows: Mapping[int, Window],
        threads: int,
        adds: bool = False,
        zero: int = 0,
        borrows: bool = False,
    ) -> None:
        """Unsigned indices number the taps of regular windows, and are trusted to exist."""
        axes, order = sorted(windows), memory_order(y.shape, y.strides)
        shape = [windows[axis].size if axis in windows else n for axis, n in enumerate(y.shape)]
        dtype, first = np.dtype(y.dtype.type), order.index(axes[0])
        self._wanted = result = dense_layout(dtype, shape, order)
        if order[first : first + len(axes)] != axes:
            order = [axis for axis in order if axis not in axes] + axes
            first, result = len(order) - len(axes), dense_layout(dtype, shape, order)
        self._order, self._dtypes = tuple(order), (dtype, index)
        self._is_as_wanted = result == self._wanted

        inner = math.prod(y.shape[axis] for axis in order[first + len(axes) :])
        count, cells = (math.prod(sizes[axis] for axis in axes) for sizes in (y.shape, shape))
        tables = _tap_tables([windows[axis] for axis in axes]) if index.kind == "u" else ()
        self._sizes = np.concatenate([[count, cells, inner, zero], *tables], dtype=np.int64)
        with ENGINE_LOCK:
            element = Type("float" if adds else "uint", 8 * dtype.itemsize)
            named = Type("uint" if index.kind == "u" else "int", 8 * index.itemsize)
            recipe = Scatter(element, named, adds, inner != 1, host_target())
        cycles = 2 * math.prod(y.shape) + math.prod(shape) * dtype.itemsize / BYTES_PER_CYCLE
        items = math.prod(y.shape[axis] for axis in order[:first])
        self._record = make_record(
            Work(partial(compiled, recipe), 0, items, 0, cycles), y, result, threads, borrows
        )

    def run(
        self, launch: Callable[..., Array], y: Array, indices: Array, out: Array | None = None
    ) -> tuple[Array, int]:
        """The result, and an index that named no cell; or else -1.

        `out`, which is dense and in the order of `y`, is used if the kernel can write it.
        """
        out = out if self._is_as_wanted else None
        values = np.ascontiguousarray(y.transpose(self._order), self._dtypes[0])
        named = np.ascontiguousarray(indices.transpose(self._order), self._dtypes[1])
        result = launch(self._record, values, out, named, self._sizes, stray := np.array(-1))
        if not self._is_as_wanted:
            dtype, shape, strides = self._wanted
            scattered, result = result, np.ndarray(shape, dtype, strides=strides)
            result[...] = scattered
        return result, stray.item()


def _tap_tables(windows: list[Window]) -> tuple[Array, Array]:
    steps = [math.prod(w.size for w in windows[axis + 1 :]) for axis in range(len(windows))]
    along = list(zip(windows, steps, strict=True))
    return (
        outer_sum(w.position(np.arange(w.count)) * step for w, step in along),
        outer_sum(np.arange(w.kernel) * w.dilation * step for w, step in along),
    )
