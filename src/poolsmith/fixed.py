"""Fixed-point types, as AMD's `ap_fixed` defines them."""

import math
import operator
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from poolsmith.errors import PoolError, bad_type, bad_value
from poolsmith.lock import engine

ROUNDINGS = (
    "AP_TRN",
    "AP_TRN_ZERO",
    "AP_RND",
    "AP_RND_ZERO",
    "AP_RND_MIN_INF",
    "AP_RND_INF",
    "AP_RND_CONV",
)
OVERFLOWS = "AP_WRAP", "AP_SAT", "AP_SAT_ZERO", "AP_SAT_SYM"
#: Values travel as float64, which holds no more bits than this.
MOST_WIDTH = 53
MOST_INTEGER = 64
_SPELLING = re.compile(r"(?:ap_)?(u?)(fixed|int)\s*<([^<>]*)>", re.IGNORECASE)


@dataclass(frozen=True)
class Fixed:
    """`width` bits, of which `integer` lie above the binary point, any sign bit included.

    A number is first rounded, and then brought into range. The modes have the names of `ap_fixed`.
    """

    width: int
    integer: int
    signed: bool = True
    rounding: str = "AP_TRN"
    overflow: str = "AP_WRAP"

    def __post_init__(self) -> None:
        for name in ("width", "integer"):
            value = getattr(self, name)
            if isinstance(value, bool) or not hasattr(type(value), "__index__"):
                raise bad_type(name, value, "must be an integer")
            object.__setattr__(self, name, operator.index(value))
        if not 1 <= self.width <= MOST_WIDTH:
            raise bad_value(
                "width",
                self.width,
                f"must be 1 to {MOST_WIDTH}, for float64 to hold each value exactly",
            )
        if abs(self.integer) > MOST_INTEGER:
            raise bad_value("integer", self.integer, f"must lie within ±{MOST_INTEGER}")
        if not isinstance(self.signed, bool):
            raise bad_type("signed", self.signed, "must be True or False")
        for name, modes in (("rounding", ROUNDINGS), ("overflow", OVERFLOWS)):
            given = getattr(self, name)
            mode = "AP_" + str(given).strip().upper().removeprefix("AP_")
            if mode not in modes:
                raise bad_value(name, given, f"must be one of {', '.join(modes)}")
            object.__setattr__(self, name, mode)

    @staticmethod
    def parse(text: "str | Fixed", name: str = "type") -> "Fixed":
        """From "ap_fixed<16,6,AP_RND,AP_SAT>", "ap_uint<8>", "fixed<16,6>" and the like."""
        if isinstance(text, Fixed):
            return text
        if not isinstance(text, str):
            raise bad_type(name, text, "must be a Fixed, or a string such as 'ap_fixed<16,6>'")
        try:
            return _parsed(text)
        except PoolError as error:
            raise type(error)(f"{name}={text[:80]!r}: {error}") from None

    @property
    def fraction(self) -> int:
        """The bits below the binary point. A code c stands for c / 2**fraction."""
        return self.width - self.integer

    @property
    def codes(self) -> tuple[int, int]:
        """The least code that a conversion can give, and the greatest."""
        high = (1 << self.width - self.signed) - 1
        symmetric = self.overflow == "AP_SAT_SYM" and self.width > 1
        return (-high if symmetric else -high - 1) if self.signed else 0, high

    @property
    def step(self) -> float:
        return math.ldexp(1, -self.fraction)

    @property
    def min(self) -> float:
        return self.codes[0] * self.step

    @property
    def max(self) -> float:
        return self.codes[1] * self.step

    def quantize(self, x: Any) -> Any:
        """What this type makes of each number, as float64. An expression gives an expression."""
        return engine("api.quantizing").quantize(self, x)

    def __str__(self) -> str:
        modes = [self.rounding, self.overflow] * (
            (self.rounding, self.overflow) != ("AP_TRN", "AP_WRAP")
        )
        fields = ",".join(map(str, (self.width, self.integer, *modes)))
        return f"ap_fixed<{fields}>" if self.signed else f"ap_ufixed<{fields}>"


@lru_cache(maxsize=256)
def _parsed(text: str) -> Fixed:
    match = _SPELLING.fullmatch(text.strip())
    fields = [field.strip() for field in match[3].split(",")] if match else []
    if match and match[2].lower() == "int":
        fields = fields * 2 if len(fields) == 1 else []
    if (
        not match
        or not 2 <= len(fields) <= 5
        or not all(re.fullmatch(r"[+-]?[0-9]{1,9}", n) for n in fields[:2])
    ):
        raise bad_value(
            "spelling", text, "must be like ap_fixed<16,6> or ap_ufixed<8,2,AP_RND,AP_SAT>"
        )
    if fields[4:] not in ([], ["0"]):
        raise bad_value("saturation bits", fields[4], "only 0 is modelled")
    return Fixed(int(fields[0]), int(fields[1]), not match[1], *fields[2:4])
