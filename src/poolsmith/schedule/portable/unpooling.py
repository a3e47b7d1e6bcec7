"""Unpooling by indices that count the planes before their own."""

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, const, load
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import BOOL, I64, INDEX, U64, Type
from poolsmith.schedule.portable.planes import Planes
from poolsmith.schedule.sweeps import known_run
from poolsmith.target import Target


def unpooling_kernel(element: Type, count: int, cells: int, target: Target) -> Kernel:
    """A plane has `count` values and `cells` results. An index outside its plane is a failure."""
    b, x, y = Builder(), Buffer("x", element), Buffer("y", element, writable=True)
    positions, strays = Buffer("positions", I64), b.variable("strays", const(False, BOOL))
    planes = Planes(b, [(x, count, count), (y, cells, cells), (positions, count, count)])
    with planes.each() as plane:
        for start, lanes in known_run(
            b, cells, min(target.vector_bytes // element.itemsize, target.most_lanes)
        ):
            b.store(y, start, const(0, element.times(lanes)))
        with b.loop(0, count, "value") as value:
            index = load(positions, value)
            cell = b.let(index - plane * cells)
            with b.when(cell.cast(U64) < cells):
                b.store(y, cell, load(x, value))
            with b.otherwise():
                b.assign(strays, b.read(strays) | index.ne(-1))
    return planes.kernel(b.read(strays).cast(INDEX))
