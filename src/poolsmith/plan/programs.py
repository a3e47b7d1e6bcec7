"""The launches for a whole program, and the loop that runs them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from poolsmith.geometry.window import Window
from poolsmith.graph.nodes import Program
from poolsmith.plan.placing import Call, Placed, placed
from poolsmith.plan.pooling import specialised
from poolsmith.runtime.host import default_threads
from poolsmith.runtime.launch import Layout, Record, Work, make_record

Array = np.ndarray[Any, Any]


class _Pass(NamedTuple):
    target: int
    #: A record, its table of starts, and the nodes whose arrays it is given.
    launches: list[tuple[Record, Array, tuple[int, ...]]]
    #: For an "unpad": its operand and its pads.
    unpads: tuple[int, Sequence[Window]] | None
    #: Temporaries that no later pass reads.
    done_with: list[int]


class Plan:
    def __init__(self, program: Program, out: Layout | None, threads: int | None) -> None:
        passes = placed(program, out)
        #: Otherwise the caller must copy the result there.
        self.writes_out = passes[-1].layout == out
        last_reader = {source: each for each in passes for source in each.work.sources}
        self._copied = [
            n for n, (step, _) in enumerate(program) if step.op == "array" and step.detail.copied
        ]
        self._passes = []
        for each in passes:
            step, args = program[each.work.target]
            most = threads or _threads(program, each)
            launches: list[tuple[Record, Array, tuple[int, ...]]] = [
                (_record(call, each.layout, most), np.array(call.starts, np.int64), call.arrays)
                for call in each.calls
            ]
            allocation = make_record(Work(), each.layout, each.layout, 1), np.empty(0, np.int64), ()
            self._passes.append(
                _Pass(
                    each.work.target,
                    launches or [allocation],
                    (args[0], step.detail) if step.op == "unpad" else None,
                    [source for source in each.work.sources if last_reader[source] is each],
                )
            )

    def run(self, launch: Callable[..., Array], data: Sequence[Any], out: Array | None) -> Array:
        """`data` has the program's arrays, none of which may overlap `out`."""
        arrays, last = list(data), self._passes[-1].target
        for node in self._copied:
            arrays[node] = arrays[node].copy(order="C")
        for target, launches, unpads, done_with in self._passes:
            result: Any = out if target == last else None
            for record, starts, sources in launches:
                result = launch(record, starts, result, *[arrays[source] for source in sources])
            if unpads:
                result[...] = _folded_back(arrays[unpads[0]], unpads[1])
            arrays[target] = result
            for source in done_with:
                arrays[source] = None
        return result  # type: ignore[no-any-return]


plan_of = lru_cache(maxsize=256)(Plan)


def _threads(program: Program, each: Placed) -> int:
    cores = (program[piece.core][0] for piece in each.work.pieces if piece.core is not None)
    return next((core.detail.options.threads for core in cores), None) or default_threads()


def _record(call: Call, result: Layout, threads: int) -> Record:
    return specialised(call.problem, result, result, threads)


def _folded_back(padded: Array, pads: Sequence[Window]) -> Array:
    """In place, adds each cell of a pad to the one that it repeats."""
    for axis, pad in enumerate(pads):
        along = np.moveaxis(padded, axis, 0)
        with np.errstate(all="ignore"):
            for cell in (*range(-pad.before, 0), *range(pad.size, pad.size + pad.after)):
                along[pad.before + pad.source(cell)] += along[pad.before + cell]
        padded = np.moveaxis(along[pad.before : pad.before + pad.size], 0, axis)
    return padded
