"""hls4ml's sparse pooling on a CPU, at a cost that is linear in the slots."""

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
#: Up to so many slots are compared with one another, by a kernel for just that number.
FEW_SLOTS = 64
_UNROLL = 4


class SlotHeader(IntEnum):
    SLOTS = 0
    EVENTS = auto()
    #: Set if a coordinate is negative or too large, or a feature is NaN.
    REFUSED = auto()


@dataclass(frozen=True)
class Slots:
    """Buffers: features, their results, coordinates, their results, and a `SlotHeader`.

    `pooling.taps` is the number of slots; or, beyond `FEW_SLOTS`, any bound on it.
    """

    pooling: FixedPooling
    features: Format
    coordinates: Type
    channels: int
    #: The whole windows along each axis.
    cells: tuple[int, int]
    target: Target

    @property
    def few_slots(self) -> bool:
        return self.pooling.taps <= FEW_SLOTS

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
        table = 0 if self.few_slots else line_pitch(self._no_cell)
        return self._state_bytes + U32.itemsize * (2 * line_pitch(self.block_slots) + table)

    def kernel(self) -> Kernel:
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
        owners = b.view(scratch, self._state_bytes, U32, writable=True)
        keys = b.view(owners, U32.itemsize * line_pitch(self.block_slots), U32, writable=True)
        slots, events = (b.load(header, field) for field in (SlotHeader.SLOTS, SlotHeader.EVENTS))
        together, totals = b.let(const(self.block_slots) // slots), self.block_slots * channels

        def refuse_unless(fine: Expr) -> None:
            with b.when(~all_lanes(fine)):
                b.store(header, SlotHeader.REFUSED, const(1))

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
            with b.loop(0, here, "event") as event:
                find = self._by_comparing if self.few_slots else self._by_table
                find(b, keys, owners, b.let(event * slots), slots)
            for start, together_slots in unknown_run(
                b, here * slots, _UNROLL if channels <= lanes else 1
            ):
                for slot in (start + i for i in range(together_slots)):
                    owner = b.load(owners, slot).cast(I64) * channels + totals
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

    def _by_comparing(self, b: Builder, keys: Buffer, owners: Buffer, start: Expr, _: Expr) -> None:
        """For each of an event's slots, the first in its cell; or the spare, if it has none."""
        lanes = self.target.vector_bytes // U32.itemsize
        for first in range(0, self.pooling.taps, lanes):
            mine, owner = b.load(keys, start + first, lanes), const(0, U32)
            for other in reversed(range(min(first + lanes, self.pooling.taps))):
                owner = select(mine.eq(b.load(keys, start + other)), other, owner)
            owner = select(mine.eq(self._no_cell), self.block_slots, owner + start.cast(U32))
            b.store(owners, start + first, owner)

    def _by_table(self, b: Builder, keys: Buffer, owners: Buffer, start: Expr, slots: Expr) -> None:
        """The same, through a table of cells. It is never cleared: an entry counts only if it names
        an earlier slot of this event that does lie in that cell."""
        with b.loop(start, start + slots, "slot") as slot:
            key = b.load(keys, slot)
            entry = key.cast(I64) + line_pitch(self.block_slots)
            # Masks, where a choice would become a branch that cannot be predicted.
            distance = (b.load(keys, entry) - start.cast(U32)).cast(I64)
            named = start + (distance & distance - (slot - start) >> 63)
            differs = 0 - (b.load(keys, named) ^ key).cast(I64) >> 63
            owner = b.let(named + (slot - named & differs)).cast(U32)
            b.store(keys, entry, owner)
            dropped = ((self._no_cell - 1 - key.cast(I64)) >> 63).cast(U32)
            b.store(owners, slot, owner + (self.block_slots - owner & dropped))
