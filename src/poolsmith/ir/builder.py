"""Writes statements in the order in which Python runs the calls."""

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from poolsmith.ir import stmt
from poolsmith.ir.expr import Buffer, Expr, Mask, Operand, as_expr, const
from poolsmith.ir.stmt import Block, Variable
from poolsmith.ir.types import BOOL, INDEX, Type


class Builder:
    def __init__(self) -> None:
        self.block: Block = []
        self._numbers = itertools.count()

    def _name(self, hint: str) -> str:
        return f"{hint}_{next(self._numbers)}"

    def symbol(self, hint: str, type: Type = INDEX) -> Expr:
        """A value that a parameter or a statement will define."""
        return Expr("symbol", type, attr=self._name(hint))

    def let(self, value: Expr, hint: str = "at") -> Expr:
        self.block.append(stmt.Let(value, hint))
        return value

    def variable(self, hint: str, initial: Expr) -> Variable:
        variable = Variable(self._name(hint), initial.type)
        self.assign(variable, initial)
        return variable

    def assign(self, variable: Variable, value: Operand) -> None:
        self.block.append(stmt.Assign(variable, as_expr(value, variable.type)))

    def read(self, variable: Variable) -> Expr:
        result = self.symbol(variable.name, variable.type)
        self.block.append(stmt.Read(result, variable))
        return result

    def load(self, buffer: Buffer, index: Operand, lanes: int = 1) -> Expr:
        result = self.symbol(buffer.name, buffer.element.times(lanes))
        self.block.append(stmt.Load(result, buffer, as_expr(index)))
        return result

    def local(
        self,
        hint: str,
        element: Type,
        size: int,
        banks: int | None = None,
        distance: int | None = None,
    ) -> Buffer:
        buffer = Buffer(self._name(hint), element, writable=True)
        self.block.append(stmt.Local(buffer, size, banks or size, distance))
        return buffer

    def store(self, buffer: Buffer, index: Operand, value: Expr, mask: Mask = None) -> None:
        if not buffer.writable or value.type.element != buffer.element:
            raise TypeError(f"cannot store {value.type} into {buffer}")
        self.block.append(stmt.Store(buffer, as_expr(index), value, mask))

    def prefetch(self, buffer: Buffer, index: Expr) -> None:
        self.block.append(stmt.Prefetch(buffer, index))

    def view(self, parent: Buffer, offset: int, element: Type, *, writable: bool) -> Buffer:
        buffer = Buffer(self._name(parent.name), element, writable)
        self.block.append(stmt.View(buffer, parent, offset))
        return buffer

    def slice(self, buffer: Buffer, parent: Buffer, start: Expr, size: int) -> None:
        self.block.append(stmt.Slice(buffer, parent, start, size))

    def call(self, callee: str | Expr, *args: Operand, returns: Type = INDEX) -> Expr:
        result = self.symbol("result", returns)
        self.block.append(stmt.Call(result, callee, tuple(map(as_expr, args))))
        return result

    def do(self, callee: str | Expr, *args: Operand) -> None:
        """Call for the effect alone."""
        self.block.append(stmt.Call(None, callee, tuple(map(as_expr, args))))

    @contextmanager
    def _inside(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        yield
        self.block = outer

    @contextmanager
    def loop(
        self, start: Operand, stop: Operand, hint: str = "i", hardware: str | None = None
    ) -> Iterator[Expr]:
        start, stop = as_expr(start), as_expr(stop)
        if (stop - start).values == (1,):
            yield start
            return
        loop = stmt.For(self.symbol(hint), start, stop, [], hardware)
        self.block.append(loop)
        with self._inside(loop.body):
            yield loop.index

    @contextmanager
    def repeat(self) -> Iterator[Variable]:
        """Run the body until it assigns false to the variable that this yields."""
        loop = stmt.While(self.variable("running", const(True, BOOL)), [])
        self.block.append(loop)
        with self._inside(loop.body):
            yield loop.running

    def when(self, test: Expr) -> AbstractContextManager[None]:
        branch = stmt.If(test, [], [])
        self.block.append(branch)
        return self._inside(branch.then)

    def otherwise(self) -> AbstractContextManager[None]:
        """The other arm of the `when` that has just ended."""
        branch = self.block[-1]
        if not isinstance(branch, stmt.If):
            raise TypeError("otherwise() must directly follow a when() block")
        return self._inside(branch.otherwise)
