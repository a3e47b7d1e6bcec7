"""From the states of a sparse pooling's outputs to their features, keys and coordinates."""

from dataclasses import dataclass

from poolsmith.arithmetic.reducer import State
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, load, select, shuffle
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I64
from poolsmith.problem.sparse import SparseProblem
from poolsmith.schedule.sparse.header import HEADER, Header, whole_kernel
from poolsmith.schedule.sparse.states import States, sparse_reducer
from poolsmith.schedule.sweeps import unknown_run
from poolsmith.target import Target

#: With no more channels than this, a vector holds those of several outputs.
_FEW_CHANNELS = 4


@dataclass(frozen=True)
class Finishing:
    """Buffers: the outputs' keys, the header and the states; then the result's three arrays."""

    problem: SparseProblem
    target: Target

    def kernel(self) -> Kernel:
        b, problem, channels = Builder(), self.problem, self.problem.channels
        given, states = Buffer("given", I64), States(b, "states", problem, self.target)
        keys, coords = (Buffer(name, I64, writable=True) for name in ("keys", "coords"))
        features = Buffer("features", problem.dense.result.format.storage, writable=True)
        count, done = b.load(HEADER, Header.COUNT), b.load(HEADER, Header.DONE)
        together = self.target.vector_bytes // I64.itemsize if channels <= _FEW_CHANNELS else 1
        for first, outputs in unknown_run(b, count, together):
            key, at = b.let(load(given, first + 1, outputs)), b.let(done + first)
            b.store(keys, at, key)
            for number, vector in enumerate(vectors := self._coordinates(key)):
                b.store(coords, at * len(vectors) + number * outputs, vector)
            pixels = b.load(states.counts, first + 1, outputs) if states.counts else None
            for start, lanes in states.vectors(outputs):
                offset = start.values[0] if outputs > 1 else 0
                owners = [(offset + lane) // channels % outputs for lane in range(lanes)]
                value = self._feature(states.read(first + 1, start, lanes), key, pixels, owners)
                b.store(features, at * channels + start, value.spread(lanes))
        return whole_kernel(b, given, *states.buffers, keys, coords, features)

    def _coordinates(self, key: Expr) -> list[Expr]:
        """Those of each lane's key, one after another, in vectors as long."""
        layout, lanes = self.problem.steps[-1].pooled_keys, key.type.lanes
        wanted = [(n, axis) for n in range(lanes) for axis in range(-1, len(layout.sizes))]
        vectors = []
        for start in range(0, len(wanted), lanes):
            owners, axes = zip(*wanted[start : start + lanes], strict=True)
            shifts, masks = (const(list(map(of, axes))) for of in (layout.shift, layout.mask))
            vectors.append(shuffle([key], owners) >> shifts & masks)
        return vectors

    def _feature(self, state: State, key: Expr, pixels: Expr | None, owners: list[int]) -> Expr:
        """`key` and `pixels` have a lane for each output, and `owners` says whose each state is."""
        dense, reducer = self.problem.dense, sparse_reducer(self.problem, self.target)

        def by_feature(by_output: Expr) -> Expr:
            return const(by_output.values[0]) if by_output.values else shuffle([by_output], owners)

        divisor = const(dense.divisor) if dense.divisor else self._taps(key, dense.include_pad)
        if pixels is not None and self.problem.skips_empty:
            divisor = pixels
        elif pixels is not None:
            with_zero = reducer.combine(state, reducer.lift(const(0, dense.source.storage)))
            has_gap = by_feature(pixels - self._taps(key, include_pad=False)) < 0
            state = tuple(select(has_gap, *pair) for pair in zip(with_zero, state, strict=True))
        return reducer.finish(state, by_feature(divisor))

    def _taps(self, key: Expr, include_pad: bool) -> Expr:
        taps, layout = const(1), self.problem.steps[-1].pooled_keys
        for axis, window in enumerate(self.problem.windows):
            output = layout.field(key, axis)
            taps *= window.divisor(output, include_pad) if window.clipped else window.kernel
        return taps
