"""The launches for a sparse pooling. Pixels go through them in chunks that stay in the cache."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from poolsmith.lock import ENGINE_LOCK
from poolsmith.plan.chunks import Chunker
from poolsmith.plan.kernels import Recipe, compiled
from poolsmith.plan.scratch import Array, Shelves, check_size
from poolsmith.problem.sparse import AxisStep, SparseProblem
from poolsmith.runtime.host import host_target, memory_bytes
from poolsmith.runtime.launch import Layout, Record, Work, make_record
from poolsmith.schedule.sparse.finishing import Finishing
from poolsmith.schedule.sparse.folding import Folding
from poolsmith.schedule.sparse.header import Header
from poolsmith.schedule.sparse.pairing import Pairing
from poolsmith.schedule.sparse.states import state_arrays

_INT64 = np.dtype(np.int64)
#: What a chunk's entries may take, with about 64 bytes each for keys and pairs.
_CHUNK_BYTES, _LEAST_CHUNK = 768 << 10, 256
#: A chunk whose windows overlap so much that one array needs more is halved.
_MOST_BYTES = 8 << 20
#: What is set aside for results, beyond the share of those so far.
_SPARE = 1.125


class _Step(NamedTuple):
    holders: int
    is_first_axis: bool
    #: The bytes that either array of pairs needs: so many for each pair, and so many more.
    each_bytes: int
    more_bytes: int
    pair: Record
    leaves_unsorted: bool
    fold: Record


def _record(recipe: Recipe) -> Record:
    nothing = Layout(_INT64, (0,), (8,))
    return make_record(Work(partial(compiled, recipe), items=1), nothing, nothing, 1)


class SparsePlan:
    def __init__(self, problem: SparseProblem, result: np.dtype[Any]) -> None:
        self._problem, self._result, target = problem, result, host_target()
        with ENGINE_LOCK:
            states = [type.itemsize * each for type, each in state_arrays(problem, target)]
        #: Outputs have their keys, and then the states.
        self._arrays, self._widest = 1 + len(states), max(8, *states)
        growth = math.prod(step.window.kernel / step.window.stride for step in problem.steps)
        pixels = max(int(_CHUNK_BYTES / (72 + sum(states)) / max(growth, 1)), _LEAST_CHUNK)
        self._chunker = Chunker(AxisStep(problem.steps[0].keys, 0, problem.windows[0]), pixels)
        self._output_bytes = 16 + 8 * len(problem.windows) + problem.channels * result.itemsize
        spread = math.prod(window.most_holders for window in problem.windows)
        #: The result of no more pixels than this fits in memory, wherever they lie.
        self._safe_pixels = memory_bytes() // (spread * self._output_bytes)
        self._steps = []
        for step in problem.steps:
            pairing = Pairing(step, target)
            self._steps.append(
                _Step(
                    step.window.most_holders,
                    step.axis == 0,
                    8 * pairing.room[0],
                    8 * pairing.room[1],
                    _record(pairing),
                    pairing.leaves_unsorted,
                    _record(Folding(problem, step, target)),
                )
            )
        self._finish = _record(Finishing(problem, target))

    def run(self, launch: Callable[..., Any], keys: Array, features: Array) -> Sequence[Array]:
        """The result's keys, coordinates and features. These keys are sorted and distinct."""
        if len(keys) > self._safe_pixels:
            check_size(_fewest_outputs(self._problem, keys) * self._output_bytes)
        result: Sequence[Array] = ()
        done, shelves, waiting = 0, Shelves.borrow(), self._chunker.chunks(keys)[::-1]
        while waiting:
            start, stop, first_row, stop_row = chunk = waiting.pop()
            header = np.array((stop - start, start, first_row, stop_row, done, 0))
            given, count = [keys, features], stop - start
            for number, step in enumerate(self._steps):
                holders = (
                    min(step.holders, stop_row - first_row) if step.is_first_axis else step.holders
                )
                size = count * holders * step.each_bytes + step.more_bytes
                if size > _MOST_BYTES and (halves := self._chunker.halves(keys, chunk)):
                    waiting += halves[::-1]
                    break
                outputs, entries = shelves.arrays(0, 2, size)
                launch(step.pair, given[0], header, outputs, entries)
                if step.leaves_unsorted:
                    order = np.argsort(outputs[: header[Header.COUNT]], kind="stable")
                    outputs, entries = outputs[order], entries[order]
                size = (count * holders + 1) * self._widest
                if size > _MOST_BYTES:
                    size = (_distinct(outputs, header) + 1) * self._widest
                # Each step reads the states of the one before, so they take turns on two shelves.
                folded = shelves.arrays(1 + number % 2, self._arrays, size)
                launch(step.fold, outputs, header, entries, *given[1:], *folded)
                given, count = folded, header.item(Header.COUNT)
            else:
                if header.item(Header.OVERFLOWED):
                    guarded = replace(self._problem, dense=self._problem.dense.guarded())
                    return sparse_plan(guarded, self._result).run(launch, keys, features)
                if not result or done + count > len(result[0]):
                    room = _room(done + count, stop, len(keys)) if waiting else done + count
                    result = self._moved(result, done, room)
                launch(self._finish, given[0], header, *given[1:], *result)
                done += count
        shelves.give_back()
        if 2 * done < len(result[0]):
            return self._moved(result, done, done)
        return result if done == len(result[0]) else [array[:done] for array in result]

    def _moved(self, old: Sequence[Array], done: int, room: int) -> Sequence[Array]:
        rank, channels = 1 + len(self._problem.windows), self._problem.channels
        check_size((room + done) * self._output_bytes)
        # Freed apart, they would be returned to the system, and be paged in afresh by each call.
        block = np.empty(room * self._output_bytes, np.uint8)
        new = (
            np.ndarray(room, _INT64, block),
            np.ndarray((room, rank), _INT64, block, 8 * room),
            np.ndarray((room, channels), self._result, block, 8 * room * (1 + rank)),
        )
        for array, earlier in zip(new, old, strict=False):
            array[:done] = earlier[:done]
        return new


def _distinct(outputs: Array, header: Array) -> int:
    """How many outputs some pairs have. Each first comes with a key greater than any before."""
    keys = outputs[header[Header.START] :][: header[Header.COUNT]]
    return int(np.count_nonzero(np.diff(np.maximum.accumulate(keys), prepend=-1)))


def _fewest_outputs(problem: SparseProblem, keys: Array) -> int:
    """From one pixel of each tile of a window's size. Along an axis, a window meets two at most."""
    layout, windows = problem.steps[0].keys, problem.windows
    cells = [layout.field(keys, axis) for axis in range(len(windows))]
    tiles = [cell // window.extent for cell, window in zip(cells, windows, strict=True)]
    chosen = np.unique(layout.packed([layout.field(keys, -1), *tiles]), return_index=True)[1]
    outputs = np.ones(len(chosen))
    for cell, window in zip(cells, windows, strict=True):
        first, stop = window.holders(cell[chosen])
        outputs *= np.maximum(stop - first, 0)
    return int(max(outputs.max(initial=0), outputs.sum() / 2 ** len(windows)))


def _room(outputs: int, read: int, pixels: int) -> int:
    """A guess at all the outputs, from those of the pixels read. The rest may be far denser."""
    alike = max(outputs * pixels / max(read, 1), outputs) * _SPARE
    return int(min(alike, max(2 * outputs, 10 * pixels)))


sparse_plan = lru_cache(maxsize=128)(SparsePlan)
