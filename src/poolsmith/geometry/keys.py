"""A sparse pixel's coordinates as one integer, which sorts as they do in row-major order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from poolsmith.ir.expr import Number

#: Leaves room for keys that are less and greater than any pixel's.
MOST_BITS = 62


def bits_for(size: int) -> int:
    return max(size - 1, 0).bit_length()


@dataclass(frozen=True)
class Keys:
    """Each spatial axis has a field of bits, and the image's number lies above them all."""

    sizes: tuple[int, ...]

    @cached_property
    def _shifts(self) -> list[int]:
        return [sum(map(bits_for, self.sizes[n:])) for n in range(len(self.sizes) + 1)]

    def shift(self, axis: int) -> int:
        """The bits below a spatial axis's field; or, for axis -1, below the image's."""
        return self._shifts[axis + 1]

    def packed(self, coordinates: Sequence[Number]) -> Number:
        """From the image's number and a coordinate for each axis."""
        key, *others = coordinates
        for size, coordinate in zip(self.sizes, others, strict=False):
            key = (key << bits_for(size)) + coordinate
        return key

    def mask(self, axis: int) -> int:
        return -1 if axis < 0 else (1 << bits_for(self.sizes[axis])) - 1

    def field(self, key: Number, axis: int) -> Number:
        return key >> self.shift(axis) & self.mask(axis)

    def split(self, key: Number, axis: int) -> tuple[Number, Number, Number]:
        """What lies above an axis's field, the field, and what lies below."""
        return key >> self.shift(axis - 1), self.field(key, axis), key & (1 << self.shift(axis)) - 1
