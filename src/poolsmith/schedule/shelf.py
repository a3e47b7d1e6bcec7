"""Scratch as numbered lines of states, with flat loops over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.geometry.window import ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, Operand, const, load
from poolsmith.schedule.lanes import spread
from poolsmith.schedule.taps import fold_known
from poolsmith.target import CACHE_LINE

_UNROLL = 2


def line_pitch(states: int) -> int:
    """Loops run in whole vectors, so a line has two to spare."""
    return (ceil_div(states, CACHE_LINE) + 2) * CACHE_LINE


@dataclass(frozen=True)
class Shelf:
    """States are indexed from the start of scratch; each part of them has a region of its own."""

    b: Builder
    scratch: Buffer
    reducer: Reducer
    lanes: int
    #: How many states each region holds.
    capacity: int

    def views(self, start: int = 0, *, writable: bool = False) -> tuple[Buffer, ...]:
        buffers, region = [], 0
        for part in self.reducer.identity:
            at = region + start * part.type.itemsize
            buffers.append(self.b.view(self.scratch, at, part.type, writable=writable))
            region += self.capacity * part.type.itemsize
        return tuple(buffers)

    def fold(self, states: Sequence[State]) -> State:
        if not states:
            return spread(self.reducer.identity, self.lanes)
        return fold_known(self.reducer.combine, self.reducer.exact, list(enumerate(states)))

    def read(self, index: Operand, lanes: int | None = None) -> State:
        return tuple(load(buffer, index, lanes or self.lanes) for buffer in self.views())

    def write(self, index: Operand, state: State) -> None:
        parts = [self.b.let(part) for part in state]
        for buffer, part in zip(self.views(writable=True), parts, strict=True):
            self.b.store(buffer, index, part)

    def vectors(self, states: range, unroll: int = _UNROLL) -> Iterator[Expr]:
        """The starts of vectors that cover a range. The caller's code lands inside the loop."""
        steps, left_over = divmod(ceil_div(len(states), self.lanes), unroll)
        if steps:
            with self.b.loop(0, steps, "step") as step:
                start = step * (unroll * self.lanes) + states.start
                yield from (start + i * self.lanes for i in range(unroll))
        for i in range(steps * unroll, steps * unroll + left_over):
            yield const(states.start + i * self.lanes)

    def sweep(self, states: range, into: Operand, terms: Sequence[Operand] = ()) -> None:
        """Set a range of one line to the fold of other lines, or to the identity if there are none.

        It may overrun by a vector. A term may start within the line that is written, if not before.
        """
        for at in self.vectors(states):
            self.write(into + at, self.fold([self.read(term + at) for term in terms]))
