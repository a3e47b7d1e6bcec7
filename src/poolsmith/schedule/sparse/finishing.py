"""From the states of a sparse pooling's outputs to their features, keys and coordinates."""

from dataclasses import dataclass

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, load, select
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I64
from poolsmith.problem.sparse import SparseProblem
from poolsmith.schedule.sparse.header import HEADER, Header, whole_kernel
from poolsmith.schedule.sparse.states import States, sparse_reducer
from poolsmith.target import Target


@dataclass(frozen=True)
class Finishing:
    """Buffers: the outputs' keys, the header and the states; then the three arrays of the result."""

    problem: SparseProblem
    target: Target

    def kernel(self, careful: bool = False) -> Kernel:
        b, problem, dense = Builder(), self.problem, self.problem.dense
        reducer, states = (
            sparse_reducer(problem, self.target),
            States(b, "states", problem, self.target),
        )
        given, layout = Buffer("given", I64), problem.steps[-1].pooled_keys
        keys, coords = (Buffer(name, I64, writable=True) for name in ("keys", "coords"))
        features = Buffer("features", dense.result.format.storage, writable=True)
        count, done = b.load(HEADER, Header.COUNT), b.load(HEADER, Header.DONE)
        with b.loop(1, count + 1, "entry") as entry:
            key, at = b.let(load(given, entry)), b.let(done + entry - 1)
            place = [layout.field(key, axis) for axis in range(-1, len(problem.windows))]
            b.store(keys, at, key)
            for i, coordinate in enumerate(place):
                b.store(coords, at * len(place) + i, coordinate)
            stored = b.load(states.counts, entry) if states.counts else None
            divisor = (
                const(dense.divisor) if dense.divisor else self._taps(place[1:], dense.include_pad)
            )
            for channel, lanes in states.vectors():
                state = states.read(entry, channel, lanes)
                if stored is not None and not problem.skips_empty:
                    with_zero = reducer.combine(state, reducer.lift(const(0, dense.source.storage)))
                    has_gap = (stored < self._taps(place[1:], False)).spread(lanes)
                    state = tuple(
                        select(has_gap, *pair) for pair in zip(with_zero, state, strict=True)
                    )
                value = reducer.finish(
                    state, stored if stored is not None and problem.skips_empty else divisor
                )
                b.store(features, at * problem.channels + channel, value.spread(lanes))
        return whole_kernel(b, given, *states.buffers, keys, coords, features)

    def _taps(self, outputs: list[Expr], include_pad: bool) -> Expr:
        taps = const(1)
        for window, output in zip(self.problem.windows, outputs, strict=True):
            taps *= window.divisor(output, include_pad) if window.clipped else window.kernel
        return taps
