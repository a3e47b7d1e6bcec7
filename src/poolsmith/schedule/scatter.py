"""Unpooling: each value goes to the cell that its index names, in order, so the last one wins.

Adding instead gives the gradient of an extreme, at a cost that does not grow with the window.
"""

from dataclasses import dataclass

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, const, load
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I64, U8, U64, Type
from poolsmith.schedule.sweeps import unknown_run
from poolsmith.target import Target


@dataclass(frozen=True)
class Scatter:
    """Dense values and indices of shape [items, count, inner] go into [items, cells, inner].

    `sizes` holds count, cells, inner and what zero is stored as. An item's cells are zeroed just
    before it is scattered, while they are in the cache. An index of -1 is skipped; any other that
    names no cell is skipped too, and left in `stray`.
    """

    element: Type
    #: An unsigned index is a tap's number. `sizes` then goes on with the first cell of each window,
    #: and the offset of each tap from that.
    index: Type
    adds: bool
    has_inner: bool
    target: Target

    def kernel(self) -> Kernel:
        b, element = Builder(), self.element
        values, out = Buffer("values", element), Buffer("out", element, writable=True)
        indices, sizes = Buffer("indices", self.index), Buffer("sizes", I64)
        stray = Buffer("stray", I64, writable=True)
        begin, end = b.symbol("begin"), b.symbol("end")
        count, cells, inner, zero = (b.let(load(sizes, i)) for i in range(4))
        inner = inner if self.has_inner else const(1)
        with b.loop(begin, end, "item") as item:
            start, lanes = b.let(item * cells * inner), self.target.vector_bytes // element.itemsize
            for at, width in unknown_run(b, cells * inner, lanes):
                b.store(out, start + at, zero.cast(element).spread(width))
            with b.loop(0, count, "window") as window, b.loop(0, inner, "channel") as channel:
                at = (item * count + window) * inner + channel
                index = load(indices, at).cast(I64)
                if self.index.kind == "uint":
                    index = load(sizes, window + 4) + load(sizes, count + 4 + index)
                with b.when(b.let(index).cast(U64) < cells.cast(U64)):
                    cell, value = b.let(start + index * inner + channel), load(values, at)
                    b.store(out, cell, b.load(out, cell) + value if self.adds else value)
                with b.otherwise(), b.when(index.ne(-1)):
                    b.store(stray, 0, index)
        buffers = values, out, indices, sizes, stray
        return Kernel(buffers, Buffer("scratch", U8), 0, (), begin, end, b.block, const(0))
