"""The words through which sparse kernels and their caller talk, in each one's second buffer."""

from enum import IntEnum, auto

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, const
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import I64, U8

HEADER = Buffer("header", I64, writable=True)


class Header(IntEnum):
    #: How many entries there are to read; a kernel sets it to how many it has written.
    COUNT = 0
    #: The number of the first of them.
    START = auto()
    #: Along the first axis, only the outputs from one row and before another are wanted.
    FIRST_ROW = auto()
    STOP_ROW = auto()
    #: How many results have been written before these.
    DONE = auto()
    #: A kernel sets it if a total of a mean has overflowed.
    OVERFLOWED = auto()


def whole_kernel(b: Builder, first: Buffer, *others: Buffer) -> Kernel:
    """One that is never shared among threads."""
    buffers, work = (first, HEADER, *others), (b.symbol("begin"), b.symbol("end"))
    return Kernel(buffers, Buffer("scratch", U8), 0, (), *work, b.block, const(0))
