"""Folds entries into the outputs of one step, which it meets in sorted order.

Outputs are numbered from one. Entry zero of the states holds the identity, and what belongs to no
output is written just past the last, so that nothing needs a branch.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, load, maximum, minimum
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import BOOL, I64
from poolsmith.problem.sparse import AxisStep, SparseProblem
from poolsmith.schedule.sparse.header import HEADER, Header, whole_kernel
from poolsmith.schedule.sparse.states import States, sparse_reducer
from poolsmith.target import Target

#: An entry that may lie in more windows than this loops over just those that it does.
_MOST_UNROLLED = 4


@dataclass(frozen=True)
class Folding:
    """Buffers: the entries' keys, or their pairs if the step does not keep them in order; the
    header; the features, or after the first step the states; then the outputs' keys and states."""

    problem: SparseProblem
    step: AxisStep
    target: Target

    def kernel(self, careful: bool = False) -> Kernel:
        b, problem, reducer = Builder(), self.problem, sparse_reducer(self.problem, self.target)
        listed, keys = Buffer("listed", I64), Buffer("keys", I64, writable=True)
        features = Buffer("features", problem.dense.source.storage)
        given = None if self.step == problem.steps[0] else States(b, "given", problem, self.target)
        folded, header = (
            States(b, "folded", problem, self.target),
            [b.load(HEADER, f) for f in Header],
        )
        for channel, lanes in folded.vectors():
            folded.write(const(0), channel, lanes, reducer.identity)
        if folded.counts:
            b.store(folded.counts, 0, const(0))

        def add(entry: Expr, earlier: Expr, output: Expr) -> None:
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

        walk = self._in_order if self.step.keeps_order else self._paired
        for entry, key, output, is_new in walk(b, listed, header):
            b.store(keys, output, key)
            add(entry, b.let(output & is_new.cast(I64) - 1), output)
        b.store(HEADER, Header.START, const(1))
        return whole_kernel(
            b, listed, *(given.buffers if given else [features]), keys, *folded.buffers
        )

    def _paired(self, b: Builder, pairs: Buffer, header: list[Expr]) -> Iterator[tuple[Expr, ...]]:
        """Each entry, with an output's key and number, and whether that has had no entry yet."""
        count, last = b.variable("count", const(0)), b.variable("last", const(-1))
        with b.loop(
            header[Header.START], header[Header.START] + header[Header.COUNT], "pair"
        ) as pair:
            key, entry = (b.let(load(pairs, pair * 2 + i)) for i in range(2))
            is_new = b.let(key.ne(b.read(last)))
            b.assign(count, b.read(count) + is_new.cast(I64))
            b.assign(last, key)
            yield entry, key, b.read(count), is_new
        b.store(HEADER, Header.COUNT, b.read(count))

    def _in_order(self, b: Builder, keys: Buffer, header: list[Expr]) -> Iterator[tuple[Expr, ...]]:
        step, window = self.step, self.step.window
        count, newest = b.variable("count", const(0)), b.variable("newest", const(-1))
        with b.loop(
            header[Header.START], header[Header.START] + header[Header.COUNT], "entry"
        ) as entry:
            above, cell, _ = step.keys.split(load(keys, entry), step.axis)
            first, stop = (step.row(above, output) for output in window.holders(cell))
            if step.axis == 0 and window.overlaps:
                first, stop = (
                    maximum(first, header[Header.FIRST_ROW]),
                    minimum(stop, header[Header.STOP_ROW]),
                )
            held, first_new = b.let(stop - first), b.let(maximum(first, b.read(newest) + 1))
            added = b.let(maximum(stop - first_new, 0))
            b.assign(count, total := b.read(count) + added)
            b.assign(newest, maximum(b.read(newest), stop - 1 | held - 1 >> 63))
            if window.most_holders > _MOST_UNROLLED:
                with b.loop(0, held, "back") as back:
                    yield entry, stop - 1 - back, b.let(total - back), back < added
            for n in range(window.most_holders if window.most_holders <= _MOST_UNROLLED else 0):
                is_held = (
                    const(True, BOOL) if window.holds_all and not window.overlaps else held > n
                )
                output = total + 1 - (is_held.cast(I64) * (n + 1))
                yield entry, stop - 1 - n, b.let(output), added > n
        b.store(HEADER, Header.COUNT, b.read(count))
