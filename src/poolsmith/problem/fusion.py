"""The elementwise arithmetic that a kernel does before and after its pooling."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from poolsmith.arithmetic.formats import Format
from poolsmith.arithmetic.formula import Formula

#: The number of the epilogue's input that is the pooling's result, or its index if it has one.
POOLED = -1


class Operand(NamedTuple):
    #: That of the formulas' input.
    number: int
    format: Format
    #: An array's element; whether a cell lies outside every constant pad; or the cell's offset.
    gives: Literal["element", "inside", "offset"] = "element"
    byte_swapped: bool = False


@dataclass(frozen=True)
class Fusion:
    """A kernel's buffers are a table of starts, the result, and the arrays in operand order.

    The table has each operand's first offset, by its number, and then the result's.
    """

    prologue: Formula
    epilogue: Formula
    #: Read at each tap, through `Axis.at_taps`. The first is the one whose layout matters most.
    at_taps: tuple[Operand, ...]
    #: Read at each output, through `Axis.at_outputs`.
    at_outputs: tuple[Operand, ...]
    #: Read once.
    uniform: tuple[Operand, ...]
    #: The table, if it is known now. It is then no buffer.
    starts: tuple[int, ...] = ()

    @property
    def operands(self) -> list[Operand]:
        return sorted((*self.at_taps, *self.at_outputs, *self.uniform))

    @property
    def anchors(self) -> list[Operand]:
        """What the prologue reads at the output, as a gradient does. Windows then share nothing."""
        return [operand for operand in self.at_outputs if operand.number in self.prologue.inputs]
