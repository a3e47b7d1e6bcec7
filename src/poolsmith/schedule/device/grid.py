"""From a work-item's number to its tile. Neighbouring numbers have neighbouring outputs."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from poolsmith.geometry.blocks import runs
from poolsmith.geometry.window import Window, ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, Operand, const, minimum
from poolsmith.schedule.nest import Span, Tile
from poolsmith.schedule.stage import Strategy
from poolsmith.schedule.task import Task


def digits(number: Expr, bases: Sequence[int]) -> list[Expr]:
    """The first is whatever is left above the last, which have these bases."""
    found = []
    for base in reversed(bases):
        above = number // base
        found.append(number - above * base if base > 1 else const(0))
        number = above
    return [number, *reversed(found)]


def fits_narrow(*bounds: int) -> bool:
    """Whether 32 bits hold these, and the sums of a few such numbers on the way to a subscript."""
    return max(bounds) < 1 << 29


class Seat(NamedTuple):
    """A work-item's place among those that share a tile."""

    #: Those past the end repeat the last tile, as all must reach every barrier.
    tile: Expr
    is_own: Expr
    part: Expr
    #: Its number in the work-group, and how far on from that the next part's is.
    member: Expr
    apart: int


def shared_out(
    b: Builder, item: Expr, items: Expr, group: int, parts: int, parts_adjoin: bool
) -> Seat:
    """Neighbouring work-items get neighbouring memory, whether that holds parts or tiles."""
    tiles, (number, member) = group // parts, digits(item, [group])
    within, part = digits(member, [parts]) if parts_adjoin else digits(member, [tiles])[::-1]
    tile, last = number * tiles + within, items // parts - 1
    apart = 1 if parts_adjoin else tiles
    return Seat(b.let(minimum(tile, last)), tile <= last, b.let(part), b.let(member), apart)


def tile_count(sizes: Sequence[int], sides: Sequence[int]) -> int:
    return math.prod(map(ceil_div, sizes, sides))


def _blocks(task: Task, sides: Sequence[int], number: Expr) -> list[Expr]:
    return digits(number, list(map(ceil_div, task.sizes[1:], sides[1:])))


def tile_bounds(
    task: Task, sides: Sequence[int], number: Expr, batch: Expr
) -> list[tuple[Expr, Expr]]:
    """A tile's first output and its stop, along each axis."""
    sizes: list[Operand] = [batch, *task.sizes[1:]]
    along = zip(_blocks(task, sides, number), sides, sizes, strict=True)
    return [(block * side, minimum(block * side + side, size)) for block, side, size in along]


def at_tile(
    b: Builder,
    task: Task,
    strategy: Strategy,
    number: Expr,
    batch: Expr,
    body: Callable[[Tile], None],
) -> None:
    """Tiles never overlap: each kind of border and of tail has a branch of its own."""
    sides = strategy.sides
    blocks = list(map(b.let, _blocks(task, sides, number)))

    def along(tile: Tile) -> None:
        axis = len(tile)
        if axis == len(sides):
            body(tile)
            return
        window, block, side = task.windows[axis], blocks[axis], sides[axis]
        knows = strategy.specialises(task, axis) or side == window.count
        kinds = runs(window if knows else Window.unpooled(window.count), range(window.count), side)
        for run in kinds:
            first = run.blocks.start
            is_here = (
                block.eq(first)
                if len(run.blocks) == 1
                else (block >= first) & (block < run.blocks.stop)
            )
            with b.when(is_here if kinds[1:] else const(True, is_here.type)):
                start = const(first * side) if len(run.blocks) == 1 else block * side
                along((*tile, Span(start, run.size, first * side if knows else None)))

    start = blocks[0] * sides[0]
    if sides[0] == 1:
        along((Span(start, 1, None),))
        return
    with b.when(start + sides[0] <= batch):
        along((Span(start, sides[0], None),))
    with b.otherwise(), b.loop(start, batch, "rest") as rest:
        along((Span(rest, 1, None),))
