"""The loop over planes that every portable kernel has, with arrays of known size within it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import U8

_WHOLE = {"x": "input", "y": "output", "positions": "indices"}


class Planes:
    """An item of work is a plane."""

    def __init__(self, b: Builder, parts: Sequence[tuple[Buffer, int, int]]) -> None:
        """Each buffer comes with the step from one plane to the next, and a plane's size."""
        self._b, self._parts, self._work = b, parts, (b.symbol("begin"), b.symbol("end"))
        self._wholes = tuple(Buffer(_WHOLE[p.name], p.element, p.writable) for p, _, _ in parts)

    @contextmanager
    def each(self) -> Iterator[Expr]:
        with self._b.loop(*self._work, "plane") as plane:
            for whole, (part, step, size) in zip(self._wholes, self._parts, strict=True):
                self._b.slice(part, whole, plane * step, size)
            yield plane

    def kernel(self, status: Expr | None = None) -> Kernel:
        scratch, result = Buffer("scratch", U8), const(0) if status is None else status
        return Kernel(self._wholes, scratch, 0, (), *self._work, self._b.block, result)
