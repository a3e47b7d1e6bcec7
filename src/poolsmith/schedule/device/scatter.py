"""Unpooling on a device. Work-items that share a plane go through it a run of outputs at a time.

One whose index comes again later in its run holds back, so the last index wins with no atomics.
"""

import math
from dataclasses import dataclass

from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, load, minimum, select
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I32, I64, U8, U64, Type
from poolsmith.schedule.device.grid import digits, fits_narrow, shared_out
from poolsmith.target import Target

_GPU_PARTS = 32


@dataclass(frozen=True)
class ScatterAxis:
    #: For flat indices, only its size and count matter.
    window: Window
    is_pooled: bool
    #: Those of the values, the result and the indices.
    strides: tuple[int, int, int]


@dataclass(frozen=True)
class DeviceScatter:
    """Buffers: the values, the result, which is filled already, and the indices.

    An index that names no cell is skipped. If it `reports`, a fourth buffer is set to one of them.
    """

    itemsize: int
    #: Unsigned ones are tap numbers.
    index_type: Type
    axes: tuple[ScatterAxis, ...]
    target: Target
    #: An index counts the cells of the planes before its own.
    counts_planes: bool = False
    reports: bool = False

    @property
    def group(self) -> int:
        return self.target.work_group or 1

    @property
    def _parts(self) -> int:
        return min(self.group, _GPU_PARTS)

    def items(self, batch: int) -> int:
        return math.prod(axis.window.size for axis in self.axes if not axis.is_pooled) * self._parts

    def is_narrow(self, batch: int) -> bool:
        reaches = (
            max(axis.window.size, axis.window.count) * max(map(abs, axis.strides))
            + axis.window.greatest_number
            for axis in self.axes
        )
        return fits_narrow(
            sum(reaches), self.items(batch), math.prod(a.window.count for a in self.axes)
        )

    def kernel(self) -> Kernel:
        b, element, parts = Builder(), Type("uint", 8 * self.itemsize), self._parts
        values, out = Buffer("values", element), Buffer("out", element, writable=True)
        indices, batch, item, items = (
            Buffer("indices", self.index_type),
            *map(b.symbol, ("batch", "item", "items")),
        )
        strays = [Buffer("stray", self.index_type, writable=True)] if self.reports else []
        planes = sorted((a for a in self.axes if not a.is_pooled), key=lambda a: -a.strides[1])
        pooled = [axis for axis in self.axes if axis.is_pooled]
        count = math.prod(axis.window.count for axis in pooled)
        seat = shared_out(
            b,
            item,
            items,
            self.group,
            parts,
            any(a.strides[1] == 1 < a.window.size for a in pooled),
        )
        plane = digits(seat.tile, [axis.window.size for axis in planes[1:]])[: len(planes)]
        places = b.local("places", I32 if self.is_narrow(1) else I64, self.group)

        def offset(array: int, numbers: list[Expr]) -> Expr:
            pairs = zip((*planes, *pooled), (*plane, *numbers), strict=True)
            return sum((number * axis.strides[array] for axis, number in pairs), const(0))

        with b.loop(0, ceil_div(count, parts), "run") as run:
            output = run * parts + seat.part
            outputs = digits(minimum(output, count - 1), [axis.window.count for axis in pooled])[1:]
            index, windows = load(indices, offset(2, outputs)), [axis.window for axis in pooled]
            if self.counts_planes:
                index -= seat.tile * math.prod(window.size for window in windows)
            cells, names_one = self._cells(index, windows, outputs)
            for stray in strays:
                # With all of its bits set, an index says that there is no cell to name.
                with b.when(~names_one & index.ne(index.type.wrap(-1))):
                    b.store(stray, 0, index)
            place = b.let(select(names_one & (output < count) & seat.is_own, offset(1, cells), -1))
            wins = b.variable("wins", place >= 0)
            if parts > 1:
                b.store(places, seat.member, place.cast(places.element))
                b.do("barrier")
                with b.loop(seat.part + 1, parts, "later") as later:
                    other = b.load(places, seat.member + (later - seat.part) * seat.apart)
                    b.assign(wins, b.read(wins) & other.ne(place.cast(places.element)))
            with b.when(b.read(wins)):
                b.store(out, place, load(values, offset(0, outputs)))
            if parts > 1:
                b.do("full_barrier")
        return Kernel(
            (values, out, indices, *strays),
            Buffer("scratch", U8),
            0,
            (batch,),
            item,
            items,
            b.block,
            const(0),
        )

    def _cells(
        self, index: Expr, windows: list[Window], outputs: list[Expr]
    ) -> tuple[list[Expr], Expr]:
        are_taps = index.type.kind == "uint"
        bases = [window.kernel if are_taps else window.size for window in windows]
        names_one, numbers = (
            index.cast(I64).bitcast(U64) < math.prod(bases),
            digits(index.cast(I64), bases)[1:],
        )
        if not are_taps:
            return numbers, names_one
        cells, names_one = [], names_one & index.ne(index.type.highest)
        for window, output, tap in zip(windows, outputs, numbers, strict=True):
            cell, exists = window.tap_source(output, tap)
            cells.append(cell)
            names_one &= exists
        return cells, names_one
