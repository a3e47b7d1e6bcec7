"""The states of sparse entries in memory: an array for each part, and one that counts pixels."""

from collections.abc import Iterator
from dataclasses import replace

from poolsmith.arithmetic.convert import decode
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.arithmetic.reducers import build_reducer
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr
from poolsmith.ir.types import F64, I64, Type
from poolsmith.problem.sparse import SparseProblem
from poolsmith.schedule.sweeps import known_run
from poolsmith.schedule.taps import BLOCK
from poolsmith.target import Target


def sparse_reducer(problem: SparseProblem, target: Target) -> Reducer:
    numerics = problem.dense.numerics
    is_float_sum = numerics.source.is_float and numerics.method.op in ("sum", "avg")
    if not is_float_sum or all(window.most_taps <= BLOCK for window in problem.windows):
        return build_reducer(numerics, target)
    # Taps are added one after another, so a long window is summed in float64.
    wide = build_reducer(replace(numerics, source=FORMATS["float64"]), target)
    return replace(
        wide, lift=lambda stored: wide.lift(decode(stored, numerics.source, target).cast(F64))
    )


def state_arrays(problem: SparseProblem, target: Target) -> list[tuple[Type, int]]:
    """The type of each array, and its elements for each entry."""
    parts = [(part.type, problem.channels) for part in sparse_reducer(problem, target).identity]
    return parts + [(I64, 1)] * problem.counts_pixels


class States:
    def __init__(self, b: Builder, name: str, problem: SparseProblem, target: Target) -> None:
        arrays = state_arrays(problem, target)
        self.buffers = [
            Buffer(f"{name}{i}", type, writable=True) for i, (type, _) in enumerate(arrays)
        ]
        self._b, self._channels = b, problem.channels
        self._parts = self.buffers[: len(arrays) - problem.counts_pixels]
        self.counts = self.buffers[-1] if problem.counts_pixels else None
        widest = max(
            problem.dense.source.storage.itemsize, *(p.element.itemsize for p in self._parts)
        )
        self._lanes = target.vector_bytes // widest

    def vectors(self, entries: int = 1) -> Iterator[tuple[Expr, int]]:
        """The first element and the lanes of each, over the channels of neighbouring entries."""
        return known_run(self._b, entries * self._channels, self._lanes)

    def read(self, entry: Expr, channel: Expr, lanes: int) -> State:
        return tuple(
            self._b.load(part, entry * self._channels + channel, lanes) for part in self._parts
        )

    def write(self, entry: Expr, channel: Expr, lanes: int, state: State) -> None:
        for buffer, part in zip(self._parts, state, strict=True):
            self._b.store(buffer, entry * self._channels + channel, part.spread(lanes))
