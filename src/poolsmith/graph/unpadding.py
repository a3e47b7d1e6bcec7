"""The gradient of a pad that repeats cells: each cell gets the sum over its copies."""

from poolsmith.geometry.paths import shifted
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.graph.borders import border_step
from poolsmith.graph.elementwise import apply
from poolsmith.graph.nodes import Node, constant
from poolsmith.graph.pooling import pool_with
from poolsmith.problem.options import Global, Options


def folded_back(padded: Node, axis: int, pad: Window) -> Node:
    size, length = pad.size, pad.count

    def moved(node: Node, count: int, before: int, fill: str = "ignore") -> Node:
        window = {axis: shifted(node.shape[axis], count, before, fill)}
        value = (constant(0, node.dtype),) * (fill == "constant")
        return Node(
            border_step("crop" if fill == "ignore" else "pad", node.step, window), (node, *value)
        )

    def over_periods(node: Node, first: int, count: int) -> Node:
        lead = -first % pad.period
        taps = ceil_div(lead + length, pad.period)
        options = Options("sum", taps, 1, ((lead, 0),), pad.period, axis, output_size=count)
        return pool_with(node, options)

    if length == size:
        return padded
    if pad.fill == "edge" or size == 1:
        total = moved(padded, size, -pad.before)
        for start, count, cell in ((0, pad.before, 0), (length - pad.after, pad.after, size - 1)):
            if count:
                copies = pool_with(moved(padded, count, -start), Options("sum", Global, axes=axis))
                total = apply("add", total, moved(copies, size, cell, "constant"))
        return total
    # A reflection does not repeat the cells at the ends.
    total, ends = over_periods(padded, pad.before, size), int(pad.fill == "reflect")
    if pad.fill == "wrap" or size == 2 * ends:
        return total
    mirror = moved(moved(padded, 2 * length, length, "symmetric"), length, 0)
    mirrored = over_periods(mirror, length - pad.before, size - 2 * ends)
    return apply("add", total, moved(mirrored, size, ends, "constant") if ends else mirrored)
