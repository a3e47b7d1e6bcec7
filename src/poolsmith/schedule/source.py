"""Where a stage's states come from: streams of elements, a prologue over them, and a lift.

Offsets come in arrays that have a row for each stream.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from poolsmith.arithmetic.reducer import State
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, phase, select
from poolsmith.ir.types import BOOL, Type
from poolsmith.problem.problem import Axis
from poolsmith.schedule.lanes import Flags, Ints, keep, spread
from poolsmith.schedule.loads import Loads
from poolsmith.target import Target


class Stream(NamedTuple):
    """Buffers that are indexed alike."""

    buffers: tuple[Buffer, ...]
    origin: Expr = const(0)
    #: In place of buffers: BOOL, for whether a cell is outside the pads; or its offset's type.
    gives: Type | None = None
    #: It is large enough to be worth prefetching.
    sweeps: bool = True


def _as_it_is(state: State) -> State:
    return state


@dataclass(frozen=True)
class Source:
    streams: tuple[Stream, ...]
    lift: Callable[[State], State] = _as_it_is
    #: From what the streams give, and then any anchors, to the elements that are pooled.
    prologue: Callable[[State], State] = _as_it_is
    #: Whether it is too large to be in a core's own caches, if it may be.
    distant: Expr | None = None
    #: If positions are tracked, that of the first cell; `lift` then gets a position last.
    first_position: Expr | None = None
    #: What a constant pad holds.
    pad: State = ()
    #: In each stream, how far from a cell lies the one to be read next in its place, if known.
    next_read: Sequence[int] = ()

    def skew(self, offset: Expr, lanes: int) -> Expr:
        """How many lanes into an aligned vector an element of the first stream lies."""
        for buffers, origin, *_ in self.streams[:1]:
            if buffers:
                return phase(buffers[0]) + origin + offset & lanes - 1
        return const(0)


class Site(NamedTuple):
    """The cell from which a tile's reads are counted."""

    offsets: tuple[Expr, ...]
    #: For each stream, false if it lies in a constant pad of the expression.
    inside: tuple[Expr, ...]
    position: Expr = const(0)
    #: False if it lies in a constant pad of the pooling. Offsets are always safe to read.
    real: Expr = const(True, BOOL)

    @staticmethod
    def first(streams: int) -> "Site":
        return Site((const(0),) * streams, (const(True, BOOL),) * streams)

    def moved(self, axis: Axis, cells: Expr) -> "Site":
        """By a number of cells along which no pad is met."""
        steps = zip(self.offsets, axis.accesses, strict=True)
        return self._replace(offsets=tuple(at + cells * access.stride for at, access in steps))

    def at(self, axis: Axis, cell: Expr) -> "Site":
        """At a cell of an axis along which it has not moved yet."""
        steps = list(zip(self.offsets, self.inside, axis.locate(cell), strict=True))
        return Site(
            tuple(at + offset for at, _, (offset, _) in steps),
            tuple(so_far & inside for _, so_far, (_, inside) in steps),
            self.position + cell * axis.weight,
            self.real & axis.window.is_real(cell),
        )


class Reader:
    """Reads around a site, given every offset from it that is known to be in the arrays."""

    def __init__(
        self, source: Source, site: Site, present: Ints, lanes: int, target: Target
    ) -> None:
        self._source, self._site = source, site
        self._loads = [
            Loads(stream.buffers, stream.origin + offset, known, lanes, target)
            for stream, offset, known in zip(source.streams, site.offsets, present, strict=False)
        ]

    def read(
        self,
        offsets: Ints,
        live: Flags,
        positions: Ints | None = None,
        real: Flags | None = None,
        inside: Flags | None = None,
        anchors: State = (),
    ) -> State:
        """The states of some cells. `real` and `inside` are as in a site, lane by lane."""
        source, site, lanes = self._source, self._site, len(live)
        wanted = live if real is None else live & real
        stored = pad = spread(source.pad, lanes)
        if wanted.any():
            given = self.elements(offsets, wanted, inside)
            stored = spread(source.prologue((*given, *anchors)), lanes)
            if pad:
                stored = keep(stored, wanted | ~live, pad)
                stored = tuple(select(site.real, *pair) for pair in zip(stored, pad, strict=True))
        if source.first_position is not None and positions is not None:
            type = source.first_position.type
            start = source.first_position + site.position.cast(type)
            stored += ((start + const(positions.tolist(), type)).spread(lanes),)
        return spread(source.lift(stored), lanes)

    def elements(self, offsets: Ints, live: Flags, inside: Flags | None = None) -> State:
        """What each stream gives."""
        found: list[Expr] = []
        for i, stream in enumerate(self._source.streams):
            wanted = live if inside is None else live & inside[i]
            if stream.gives == BOOL:
                found.append(self._site.inside[i] & const((wanted | ~live).tolist(), BOOL))
            elif stream.gives:
                base = (stream.origin + self._site.offsets[i]).cast(stream.gives)
                found.append(base + const(offsets[i].tolist(), stream.gives))
            elif wanted.any():
                found += self._loads[i].gather(offsets[i], wanted)
            else:
                found += (const(0, buffer.element) for buffer in stream.buffers)
        return tuple(found)

    def prefetches(self, offsets: Ints) -> "Prefetches":
        """For what lies some way on from the offsets, as later tiles will read that."""
        source = self._source
        by_stream = [
            loads.lines_ahead(offsets[i], source.next_read[i] if source.next_read else 0)
            for i, (stream, loads) in enumerate(zip(source.streams, self._loads, strict=True))
            if source.distant is not None and stream.buffers and stream.sweeps and offsets.size
        ]
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*by_stream))
        return Prefetches(source.distant, list(filter(None, in_turn)))


class Prefetches(NamedTuple):
    wanted: Expr | None
    lines: list[tuple[Buffer, Expr]]

    def write(self, b: Builder, part: int = 0, parts: int = 1) -> None:
        lines = self.lines[part * len(self.lines) // parts : (part + 1) * len(self.lines) // parts]
        if lines and self.wanted is not None:
            with b.when(self.wanted):
                for line in lines:
                    b.prefetch(*line)
