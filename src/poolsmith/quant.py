"""Quantization parameters."""

from typing import NamedTuple


class Quant(NamedTuple):
    """A stored code q stands for the real number (q - zero_point) * scale."""

    scale: float
    zero_point: int = 0
