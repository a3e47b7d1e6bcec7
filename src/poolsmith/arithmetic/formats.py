"""Number formats: how a value is stored, and the type in which it is computed."""

from dataclasses import dataclass

from poolsmith.ir import types
from poolsmith.ir.types import Type


@dataclass(frozen=True)
class Format:
    name: str
    storage: Type
    #: Bits after the leading one of a float; None for integers.
    mantissa: int | None = None

    @property
    def is_float(self) -> bool:
        return self.mantissa is not None

    @property
    def is_half(self) -> bool:
        return self.is_float and self.storage.bits == 16

    @property
    def value_type(self) -> Type:
        return types.F32 if self.is_half else self.storage

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value of an integer format."""
        return (0, 1) if self.name == "bool" else (self.storage.lowest, self.storage.highest)

    def holds(self, integer: int) -> bool:
        return self.bounds[0] <= integer <= self.bounds[1]


FORMATS = {
    format.name: format
    for format in (
        Format("bool", types.U8),
        *(
            Format(f"{kind}{bits}", Type(kind, bits))
            for kind in ("int", "uint")
            for bits in (8, 16, 32, 64)
        ),
        Format("float16", types.U16, 10),
        Format("bfloat16", types.U16, 7),
        Format("float32", types.F32, 23),
        Format("float64", types.F64, 52),
    )
}
