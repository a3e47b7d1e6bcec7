"""The launches for a whole program, and the loop that runs them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from poolsmith.graph.nodes import Program
from poolsmith.plan.placing import Call, Placed, last_uses, placed
from poolsmith.plan.pooling import specialised
from poolsmith.problem.options import Options
from poolsmith.runtime.host import default_threads
from poolsmith.runtime.launch import Layout, Record, Work, make_record

Array = np.ndarray[Any, Any]


class _Pass(NamedTuple):
    target: int
    #: A record, its table of starts, and the nodes whose arrays it is given.
    launches: list[tuple[Record, Array, tuple[int, ...]]]
    #: Temporaries that no later pass reads.
    done_with: list[int]


class Plan:
    def __init__(self, program: Program, out: Layout | None, threads: int | None) -> None:
        passes = placed(program, out)
        #: Otherwise the caller must copy the result there.
        self.writes_out = passes[-1].layout == out
        self._copied = [
            n for n, (step, _) in enumerate(program) if step.op == "array" and step.detail.copied
        ]
        self._passes = []
        for each, done_with in zip(passes, last_uses(passes), strict=True):
            launches: list[tuple[Record, Array, tuple[int, ...]]] = [
                (
                    _record(program, each, call, threads),
                    np.array(call.starts, np.int64),
                    call.arrays,
                )
                for call in each.calls
            ]
            allocation = make_record(Work(), each.layout, each.layout, 1), np.empty(0, np.int64), ()
            self._passes.append(_Pass(each.work.target, launches or [allocation], done_with))

    def run(self, launch: Callable[..., Array], data: Sequence[Any], out: Array | None) -> Array:
        """`data` has the program's arrays, none of which may overlap `out`."""
        arrays, last = list(data), self._passes[-1].target
        for node in self._copied:
            arrays[node] = arrays[node].copy(order="C")
        for target, launches, done_with in self._passes:
            result: Any = out if target == last else None
            for record, starts, sources in launches:
                result = launch(record, starts, result, *[arrays[source] for source in sources])
            arrays[target] = result
            for source in done_with:
                arrays[source] = None
        return result  # type: ignore[no-any-return]


plan_of = lru_cache(maxsize=256)(Plan)


def _record(program: Program, each: Placed, call: Call, threads: int | None) -> Record:
    cores = (program[piece.core][0] for piece in each.work.pieces if piece.core is not None)
    options = next((core.detail.options for core in cores), Options(None, None))
    most = threads or options.threads or default_threads()
    return specialised(call.problem, each.layout, each.layout, most, borrows=options.on_openmp)
