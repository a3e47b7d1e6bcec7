"""The launches for a sparse pooling. Pixels go through them in chunks that stay in the cache."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from poolsmith.geometry.keys import MOST_BITS
from poolsmith.lock import ENGINE_LOCK
from poolsmith.plan.kernels import Recipe, compiled
from poolsmith.plan.scratch import borrow, checked_size, give_back, with_room
from poolsmith.problem.sparse import AxisStep, SparseProblem
from poolsmith.runtime.host import host_target
from poolsmith.runtime.launch import Layout, Record, Work, make_record
from poolsmith.schedule.sparse.finishing import Finishing
from poolsmith.schedule.sparse.folding import Folding
from poolsmith.schedule.sparse.header import Header
from poolsmith.schedule.sparse.pairing import Pairing
from poolsmith.schedule.sparse.states import state_arrays

Array = np.ndarray[Any, Any]

_INT64 = np.dtype(np.int64)
_NO_ROW = 1 << MOST_BITS
#: What a chunk's entries may take, with about 64 bytes each for keys and pairs.
_CHUNK_BYTES, _LEAST_CHUNK = 768 << 10, 256
#: What is set aside for results, beyond the share of those so far.
_SPARE = 1.125


class _Step(NamedTuple):
    #: The most bytes that any one array needs: so many for each entry, and so many more.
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
            state_bytes = [
                8,
                *(type.itemsize * each for type, each in state_arrays(problem, target)),
            ]
        #: Outputs have their keys, and then these states.
        self._arrays, widest = len(state_bytes), max(state_bytes)
        growth = math.prod(step.window.kernel / step.window.stride for step in problem.steps)
        self._chunk = max(
            int(_CHUNK_BYTES / (64 + sum(state_bytes)) / max(growth, 1)), _LEAST_CHUNK
        )
        self._first_axis, self._steps = AxisStep(problem.steps[0].keys, 0, problem.windows[0]), []
        for step in problem.steps:
            pairing, spread = Pairing(step, target), step.window.most_holders
            each, more = pairing.room
            each_bytes, more_bytes = max(8 * each, widest * spread), max(8 * more, widest)
            pair, fold = _record(pairing), _record(Folding(problem, step, target))
            self._steps.append(_Step(each_bytes, more_bytes, pair, pairing.leaves_unsorted, fold))
        self._finish = _record(Finishing(problem, target))

    def run(self, launch: Callable[..., Any], keys: Array, features: Array) -> Sequence[Array]:
        """The result's keys, coordinates and features. These keys are sorted and distinct."""
        result: Sequence[Array] = ()
        done, arrays, scratch = 0, self._arrays, borrow()
        chunks = self._chunks(keys) if len(keys) > 2 * self._chunk else [(0, len(keys), 0, _NO_ROW)]
        for start, stop, first_row, stop_row in chunks:
            header, count = np.array((stop - start, start, first_row, stop_row, done)), stop - start
            given, at = [keys, features], 2
            for each_bytes, more_bytes, pair, leaves_unsorted, fold in self._steps:
                scratch = with_room(scratch, 2 + 2 * arrays, count * each_bytes + more_bytes)
                outputs, entries, folded = scratch[0], scratch[1], scratch[at : at + arrays]
                launch(pair, given[0], header, outputs, entries)
                if leaves_unsorted:
                    order = np.argsort(outputs[: header[Header.COUNT]], kind="stable")
                    outputs, entries = outputs[order], entries[order]
                launch(fold, outputs, header, entries, *given[1:], *folded)
                given, at, count = folded, 4 + arrays - at, header.item(Header.COUNT)
            if not result or done + count > len(result[0]):
                spare = 1 if stop == len(keys) else len(keys) / max(stop, 1) * _SPARE
                result = self._grown(result, done, int((done + count) * spare))
            launch(self._finish, given[0], header, *given[1:], *result)
            done += count
        give_back(scratch)
        return result if done == len(result[0]) else [array[:done] for array in result]

    def _grown(self, old: Sequence[Array], done: int, room: int) -> Sequence[Array]:
        rank, channels = 1 + len(self._problem.windows), self._problem.channels
        size = room * (8 + 8 * rank + channels * self._result.itemsize)
        # Freed apart, they would be returned to the system, and be paged in afresh by each call.
        block = np.empty(checked_size(size), np.uint8)
        new = (
            np.ndarray(room, _INT64, block),
            np.ndarray((room, rank), _INT64, block, 8 * room),
            np.ndarray((room, channels), self._result, block, 8 * room * (1 + rank)),
        )
        for array, earlier in zip(new, old, strict=False):
            array[:done] = earlier[:done]
        return new

    def _chunks(self, keys: Array) -> Iterator[tuple[int, int, int, int]]:
        """The pixels that each run of rows of outputs reads, and those rows."""
        step, window = self._first_axis, self._first_axis.window
        # Neighbouring chunks read the same pixels where windows overlap, so they span several.
        grain, start, row = max(1, 4 * (window.most_holders - 1)), 0, 0

        def pixels_before(image: int, cell: int) -> int:
            corner = step.keys.packed([image, min(max(cell, 0), window.size)])
            return int(keys.searchsorted(corner << step.keys.shift(0)))

        for probe in range(self._chunk, len(keys) - self._chunk // 2, self._chunk):
            image, cell, _ = step.keys.split(keys.item(probe), 0)
            output = min(window.holders(cell)[0], window.count) // grain * grain
            if (next_row := step.row(image, output)) > row:
                stop = pixels_before(
                    image, window.position(output - 1, window.kernel) if output else 0
                )
                yield start, stop, row, next_row
                start, row = pixels_before(image, window.position(output)), next_row
        yield start, len(keys), row, _NO_ROW


sparse_plan = lru_cache(maxsize=128)(SparsePlan)
