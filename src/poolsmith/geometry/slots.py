"""The coordinates of hls4ml's sparse slots, which count from one. Zero marks an unused slot."""

from poolsmith.ir.expr import Expr, maximum, select


def pooled_coordinate(coordinate: Expr, side: Expr) -> Expr:
    """(coordinate - 1) / side + 1, dividing toward zero."""
    return select(side.eq(1), coordinate, (maximum(coordinate, 1) - 1) // side + 1)
