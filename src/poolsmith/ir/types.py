"""Value types: a kind, a width and a number of lanes."""

from typing import Literal, NamedTuple

Kind = Literal["bool", "int", "uint", "float"]


class Type(NamedTuple):
    kind: Kind
    bits: int
    lanes: int = 1

    def times(self, lanes: int) -> "Type":
        return Type(self.kind, self.bits, lanes)

    @property
    def element(self) -> "Type":
        return self.times(1)

    @property
    def itemsize(self) -> int:
        return self.bits // 8

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def lowest(self) -> int:
        """The least value of an integer type."""
        return -(1 << self.bits - 1) if self.kind == "int" else 0

    @property
    def highest(self) -> int:
        """The greatest value of an integer type."""
        return self.lowest + (1 << self.bits) - 1

    def includes(self, other: "Type") -> bool:
        """Whether both are integer types, and this one holds every value of the other."""
        integers = not self.is_float and not other.is_float
        return integers and self.lowest <= other.lowest and other.highest <= self.highest

    def wrap(self, value: int) -> int:
        return (value - self.lowest) % (1 << self.bits) + self.lowest


BOOL = Type("bool", 1)
I8, I16, I32, I64 = (Type("int", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Type("uint", bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (Type("float", bits) for bits in (16, 32, 64))
INDEX = I64
