"""Unpooling: each value goes to the cell that its index names, in order, so the last one wins."""

from dataclasses import dataclass

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, const, load, select
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I64, U8, U64, Type
from poolsmith.target import Target


@dataclass(frozen=True)
class Scatter:
    """Dense values and indices of shape [items, count, inner] go into [items, cells, inner].

    The fourth buffer holds count, cells, inner and what zero is stored as. An item's cells are
    zeroed just before it is scattered, while they are in the cache.
    """

    itemsize: int
    target: Target

    def kernel(self, careful: bool = False) -> Kernel:
        b, element = Builder(), Type("uint", 8 * self.itemsize)
        values, out = Buffer("values", element), Buffer("out", element, writable=True)
        indices, sizes = Buffer("indices", I64), Buffer("sizes", I64)
        begin, end = b.symbol("begin"), b.symbol("end")
        count, cells, inner, zero = (b.let(load(sizes, i)) for i in range(4))
        lanes = self.target.vector_bytes // self.itemsize
        with b.loop(begin, end, "item") as item:
            start, vectors = b.let(item * cells * inner), b.let(cells * inner // lanes)
            with b.loop(0, vectors) as vector:
                b.store(out, start + vector * lanes, zero.cast(element).spread(lanes))
            with b.loop(vectors * lanes, cells * inner) as cell:
                b.store(out, start + cell, zero.cast(element))
            channel = b.variable("channel", const(0))
            with b.loop(item * count * inner, (item + 1) * count * inner) as at:
                index, within = b.let(load(indices, at)), b.read(channel)
                # Skips -1, and whatever another thread may have written since validation.
                with b.when(index.cast(U64) < cells.cast(U64)):
                    b.store(out, start + index * inner + within, load(values, at))
                b.assign(channel, select((within + 1).eq(inner), 0, within + 1))
        buffers = values, out, indices, sizes
        return Kernel(buffers, Buffer("scratch", U8), 0, (), begin, end, b.block, const(0))
