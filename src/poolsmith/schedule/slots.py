"""hls4ml's sparse pooling on a CPU, at a cost that is linear in the slots.

A table from cells to slots finds each cell's first slot. It is never cleared: an entry counts only
if it names an earlier slot of this event that does lie in that cell.
"""

from dataclasses import dataclass
from enum import IntEnum, auto

from poolsmith.arithmetic.formats import Format
from poolsmith.arithmetic.hls4ml import FixedPooling
from poolsmith.geometry.slots import pooled_coordinate
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, all_lanes, const, load, minimum, select, shuffle
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import F64, I32, I64, U8, U32, U64, Type
from poolsmith.schedule.shelf import Shelf, line_pitch
from poolsmith.schedule.sweeps import known_run, unknown_run
from poolsmith.target import Target

#: Events are taken in blocks of about this many features, which stay in the first-level cache.
_BLOCK_FEATURES = 1024


class Header(IntEnum):
    SLOTS = 0
    EVENTS = auto()
    #: Set if a coordinate is negative or too large, or a feature is NaN.
    REFUSED = auto()


@dataclass(frozen=True)
class Slots:
    """Buffers: features, their results, coordinates, their results, and a `Header`."""

    pooling: FixedPooling
    features: Format
    coordinates: Type
    channels: int
    #: The whole windows along each axis.
    cells: tuple[int, int]
    target: Target

    @property
    def block_slots(self) -> int:
        """An item of work is as many whole events as this holds."""
        return max(self.pooling.taps, _BLOCK_FEATURES // self.channels)

    @property
    def _states(self) -> int:
        """Those of the elements; then the totals, with a slot to spare for what is dropped."""
        return line_pitch((2 * self.block_slots + 1) * self.channels)

    @property
    def _state_bytes(self) -> int:
        return self._states * sum(
            part.type.itemsize for part in self.pooling.over_codes(self.target).identity
        )

    @property
    def _no_cell(self) -> int:
        return (self.cells[0] + 1) * (self.cells[1] + 1)

    @property
    def scratch_bytes(self) -> int:
        return self._state_bytes + I32.itemsize * line_pitch(self.block_slots + self._no_cell)

    def kernel(self, careful: bool = False) -> Kernel:
        b, scratch, channels = Builder(), Buffer("scratch", U8, writable=True), self.channels
        x, y = Buffer("features", self.features.storage), Buffer("pooled", F64, writable=True)
        places, header = Buffer("places", self.coordinates), Buffer("header", I64, writable=True)
        cells = Buffer("cells", self.coordinates, writable=True)
        begin, end = b.symbol("begin"), b.symbol("end")
        reducer, lanes = (
            self.pooling.over_floats(self.features, self.target),
            self.target.vector_bytes // 4,
        )
        shelf = Shelf(b, scratch, reducer, lanes, self._states)
        keys = b.view(scratch, self._state_bytes, U32, writable=True)
        slots, events = (b.load(header, field) for field in (Header.SLOTS, Header.EVENTS))
        together, totals = b.let(const(self.block_slots) // slots), self.block_slots * channels

        def refuse_unless(fine: Expr) -> None:
            with b.when(~all_lanes(fine)):
                b.store(header, Header.REFUSED, const(1))

        with b.loop(begin, end, "block") as block:
            first, here = (
                b.let(block * together * slots),
                b.let(minimum(together, events - block * together)),
            )
            for at, width in unknown_run(b, here * slots, lanes // 2):
                given = load(places, (first + at) * 2, 2 * width)
                refuse_unless(given.cast(I64).bitcast(U64) <= I32.highest)
                pooled, key = self._cells(given.cast(U32), width)
                b.store(cells, (first + at) * 2, pooled.cast(self.coordinates))
                b.store(keys, at, key)
            for at, width in unknown_run(b, here * slots * channels, lanes):
                value = load(x, first * channels + at, width)
                refuse_unless(value.eq(value))
                shelf.write(at, tuple(part.spread(width) for part in reducer.lift(value)))
                shelf.write(at + totals, tuple(part.spread(width) for part in reducer.identity))
            with (
                b.loop(0, here, "event") as event,
                b.loop(event * slots, (event + 1) * slots, "slot") as slot,
            ):
                owner = b.let(self._owner(b, keys, event * slots, slot) * channels + totals)
                for at, width in known_run(b, channels, lanes):
                    total, term = (
                        shelf.read(owner + at, width),
                        shelf.read(slot * channels + at, width),
                    )
                    shelf.write(owner + at, reducer.combine(total, term))
            for at, width in unknown_run(b, here * slots * channels, lanes):
                b.store(
                    y,
                    first * channels + at,
                    reducer.finish(shelf.read(at + totals, width), const(1)),
                )
        return Kernel(
            (x, y, places, cells, header),
            scratch,
            self.scratch_bytes,
            (),
            begin,
            end,
            b.block,
            const(0),
        )

    def _cells(self, pairs: Expr, slots: int) -> tuple[Expr, Expr]:
        """The pooled coordinates of some slots, and the number of each one's cell."""
        pooled = pooled_coordinate(pairs, const(self.pooling.pool * slots, U32))
        row, column = (shuffle([pooled], range(axis, 2 * slots, 2)) for axis in (0, 1))
        whole = (row <= self.cells[0]) & (column <= self.cells[1])
        return pooled, select(whole, row * (self.cells[1] + 1) + column, self._no_cell)

    def _owner(self, b: Builder, keys: Buffer, start: Expr, slot: Expr) -> Expr:
        """The first slot of the event that shares this one's cell; or the spare, if it has none."""
        key = b.load(keys, slot)
        entry = key.cast(I64) + self.block_slots
        named = start + minimum(
            (b.load(keys, entry).cast(I64) - start).cast(U64), (slot - start).cast(U64)
        ).cast(I64)
        # Arithmetic, where a choice would become a branch that cannot be predicted.
        owner = b.let(slot + (named - slot) * b.load(keys, named).eq(key).cast(I64))
        b.store(keys, entry, owner.cast(U32))
        return owner + (const(self.block_slots) - owner) * key.eq(self._no_cell).cast(I64)
