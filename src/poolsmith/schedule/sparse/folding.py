"""Folds the entries of a step's pairs into its outputs.

Outputs are numbered from one. Entry zero of the states holds the identity, which a new output reads
in place of its own state.
"""

from dataclasses import dataclass

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, const, load, maximum
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I64
from poolsmith.problem.sparse import AxisStep, SparseProblem
from poolsmith.schedule.overflow import watching_flag
from poolsmith.schedule.sparse.header import HEADER, Header, whole_kernel
from poolsmith.schedule.sparse.states import States, sparse_reducer
from poolsmith.target import Target


@dataclass(frozen=True)
class Folding:
    """Buffers: the pairs' output keys, the header and the pairs' entries; the features, or after
    the first step the states; then the outputs' keys and states."""

    problem: SparseProblem
    step: AxisStep
    target: Target

    def kernel(self) -> Kernel:
        b, problem, reducer = Builder(), self.problem, sparse_reducer(self.problem, self.target)
        outputs, entries = Buffer("outputs", I64), Buffer("entries", I64)
        keys, features = (
            Buffer("keys", I64, writable=True),
            Buffer("features", problem.dense.source.storage),
        )
        given = None if self.step == problem.steps[0] else States(b, "given", problem, self.target)
        folded, start = States(b, "folded", problem, self.target), b.load(HEADER, Header.START)
        for channel, lanes in folded.vectors():
            folded.write(const(0), channel, lanes, reducer.identity)
        if folded.counts:
            b.store(folded.counts, 0, const(0))

        count, newest = b.variable("count", const(0)), b.variable("newest", const(-1))
        with (
            watching_flag(b, reducer, self.target) as ordinary,
            b.loop(start, start + b.load(HEADER, Header.COUNT), "pair") as pair,
        ):
            key, entry = b.let(load(outputs, pair)), b.let(load(entries, pair))
            is_new = b.let((key > b.read(newest)).cast(I64))
            b.assign(count, output := b.read(count) + is_new)
            if self.step.keeps_order and self.step.window.overlaps:
                # An entry goes back to outputs that are open, whose keys follow one another.
                b.assign(newest, maximum(b.read(newest), key))
                output += key - b.read(newest)
            else:
                b.assign(newest, key)
            earlier = b.let(output & is_new - 1)
            b.store(keys, output, key)
            for channel, lanes in folded.vectors():
                stored = load(features, entry * problem.channels + channel, lanes)
                term = given.read(entry, channel, lanes) if given else reducer.lift(stored)
                folded.write(
                    output,
                    channel,
                    lanes,
                    reducer.combine(folded.read(earlier, channel, lanes), term),
                )
            if folded.counts:
                pixels = b.load(given.counts, entry) if given and given.counts else 1
                b.store(folded.counts, output, b.load(folded.counts, earlier) + pixels)
        with b.when(~b.read(ordinary)):
            b.store(HEADER, Header.OVERFLOWED, const(1))
        b.store(HEADER, Header.START, const(1))
        b.store(HEADER, Header.COUNT, b.read(count))
        return whole_kernel(
            b, outputs, entries, *(given.buffers if given else [features]), keys, *folded.buffers
        )
