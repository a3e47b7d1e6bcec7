"""The launches for a sparse pooling. Pixels go through them in chunks that stay in the cache."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from poolsmith.errors import PoolValueError
from poolsmith.ir.types import Type
from poolsmith.lock import ENGINE_LOCK
from poolsmith.plan.kernels import Recipe, compiled
from poolsmith.problem.sparse import AxisStep, SparseProblem
from poolsmith.runtime.host import host_target, memory_bytes
from poolsmith.runtime.launch import Layout, Record, Work, make_record
from poolsmith.schedule.sparse.finishing import Finishing
from poolsmith.schedule.sparse.folding import Folding
from poolsmith.schedule.sparse.header import Header
from poolsmith.schedule.sparse.pairing import Pairing
from poolsmith.schedule.sparse.states import state_arrays

Array = np.ndarray[Any, Any]

_INT64 = np.dtype(np.int64)
#: What a chunk's entries may take, with about 64 bytes each for keys and pairs.
_CHUNK_BYTES, _LEAST_CHUNK = 768 << 10, 256
#: What is set aside for results, beyond the share of those so far.
_SPARE = 1.125


class Pooled(NamedTuple):
    keys: Array
    coords: Array
    features: Array


class _Step(NamedTuple):
    #: The most outputs that one entry gives, and that one image has.
    spread: int
    cells: int
    pairing: Pairing | None
    pair: Record | None
    fold: Record


def _record(recipe: Recipe) -> Record:
    nothing = Layout(_INT64, (0,), (8,))
    return make_record(Work(partial(compiled, recipe), items=1), nothing, nothing, 1)


def _dtype(type: Type) -> np.dtype[Any]:
    return np.dtype(f"u{type.itemsize}")


class SparsePlan:
    def __init__(self, problem: SparseProblem, result: np.dtype[Any]) -> None:
        self._problem, self._result, target = problem, result, host_target()
        with ENGINE_LOCK:
            self._states = [(_dtype(type), each) for type, each in state_arrays(problem, target)]
        self._entry_bytes = 64 + sum(dtype.itemsize * each for dtype, each in self._states)
        self._chunk = max(_CHUNK_BYTES // self._entry_bytes, _LEAST_CHUNK)
        self._steps = []
        for step in problem.steps:
            pairing = None if step.keeps_order else Pairing(step, target)
            pair, fold = (
                _record(pairing) if pairing else None,
                _record(Folding(problem, step, target)),
            )
            cells = math.prod(step.pooled_keys.sizes)
            self._steps.append(_Step(step.window.most_holders, cells, pairing, pair, fold))
        self._finish = _record(Finishing(problem, target))

    def run(self, launch: Callable[..., Any], keys: Array, features: Array, images: int) -> Pooled:
        """The keys are sorted and distinct, and the features dense."""
        result, done = None, 0
        for start, stop, first_row, stop_row in self._chunks(keys):
            header = np.array([stop - start, start, first_row, stop_row, done], _INT64)
            listed, states = self._folded(launch, header, keys, [features], images)
            count = header.item(Header.COUNT)
            if result is None or done + count > len(result.keys):
                expected = (
                    done + count
                    if stop == len(keys)
                    else (done + count) * len(keys) / max(stop, 1) * _SPARE
                )
                result = self._grown(result, done, int(expected))
            launch(self._finish, listed, header, *states, *result)
            done += count
        assert result is not None
        return result if done == len(result.keys) else Pooled(*(array[:done] for array in result))

    def _folded(
        self, launch: Callable[..., Any], header: Array, keys: Array, data: list[Array], images: int
    ) -> tuple[Array, list[Array]]:
        for spread, cells, pairing, pair, fold in self._steps:
            entries = header.item(Header.COUNT)
            _check_fits(entries * spread, self._entry_bytes)
            if pairing:
                pairs = np.empty((pairing.capacity(entries), 2), _INT64)
                launch(pair, keys, header, pairs)
                if not pairing.sorts:
                    pairs = pairs.take(
                        np.argsort(pairs[: header[Header.COUNT], 0], kind="stable"), axis=0
                    )
                keys = pairs
            room = min(entries * spread, cells * images) + 2
            outputs, states = (
                np.empty(room, _INT64),
                [np.empty(room * each, dtype) for dtype, each in self._states],
            )
            launch(fold, keys, header, *data, outputs, *states)
            keys, data = outputs, states
        return keys, data

    def _grown(self, old: Pooled | None, done: int, room: int) -> Pooled:
        rank, channels = 1 + len(self._problem.windows), self._problem.channels
        _check_fits(room, 8 + 8 * rank + channels * self._result.itemsize)
        new = Pooled(
            np.empty(room, _INT64),
            np.empty((room, rank), _INT64),
            np.empty((room, channels), self._result),
        )
        for array, earlier in zip(new, old or (), strict=False):
            array[:done] = earlier[:done]
        return new

    def _chunks(self, keys: Array) -> Iterator[tuple[int, int, int, int]]:
        """The pixels that each run of rows of outputs reads, and those rows."""
        if len(keys) <= 2 * self._chunk:
            return iter([(0, len(keys), 0, 1 << 62)])
        layout, window = self._problem.steps[0].keys, self._problem.windows[0]
        image, cell, _ = layout.split(keys[self._chunk :: self._chunk], 0)
        # Neighbouring chunks read the same pixels where windows overlap, so they span several.
        grain = max(1, 4 * (window.most_holders - 1))
        output = np.minimum(window.holders(cell)[0], window.count) // grain * grain
        rows = AxisStep(layout, 0, window).row(image, output)
        differ = np.diff(rows, prepend=0) > 0
        rows, image, output = rows[differ], image[differ], output[differ]
        reach = np.where(output, window.position(output - 1, window.kernel), 0)
        starts, stops = (
            np.searchsorted(
                keys, layout.packed([image, cells.clip(0, window.size)]) << layout.shift(0)
            ).tolist()
            for cells in (window.position(output), reach)
        )
        return zip(
            [0, *starts],
            [*stops, len(keys)],
            [0, *rows.tolist()],
            [*rows.tolist(), 1 << 62],
            strict=True,
        )


def _check_fits(entries: int, each_bytes: int) -> None:
    if entries * each_bytes > memory_bytes():
        raise PoolValueError(
            f"the windows overlap so much that the pixels spread to some {entries:,} outputs, "
            "which is more than this machine's memory holds"
        )


sparse_plan = lru_cache(maxsize=128)(SparsePlan)
