"""Large windows: several work-items each fold a share of the taps, and then merge their states.

They merge as a fixed tree in the work-group's memory, so there are no atomics and one order.
"""

import math
from dataclasses import dataclass

import numpy as np

from poolsmith.arithmetic.reducer import State
from poolsmith.geometry.window import ceil_div
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, const, shuffle
from poolsmith.ir.types import BOOL
from poolsmith.schedule.device.grid import digits, shared_out
from poolsmith.schedule.lanes import Packing
from poolsmith.schedule.nest import Span, Tile
from poolsmith.schedule.source import Reader, Site
from poolsmith.schedule.stage import Stage
from poolsmith.schedule.taps import InRegisters, fold_known
from poolsmith.schedule.task import Task

#: A work-item that has fewer taps than this would spend most of its time merging.
_LEAST_SHARE = 4
#: A run of memory this long is read better by several work-items than by one.
_LEAST_RUN = 16
#: How many work-items read one run together, and how many it takes to fill a large GPU.
_WARP, _ENOUGH_ITEMS = 32, 1 << 17
#: The least that OpenCL promises a work-group is twice this.
_MOST_SHARED_BYTES = 16 << 10


@dataclass(frozen=True)
class Cooperative:
    #: A tile is so many channels of one output.
    channels: int
    #: Or, with one channel, a work-item reads so many neighbouring taps at once.
    neighbours: int
    #: The work-items that share a tile, and those in a work-group.
    parts: int
    group: int

    def sides(self, task: Task) -> tuple[int, ...]:
        return task.sides_from(len(task.axes) - 1, self.channels)

    def describe(self, task: Task) -> str:
        lanes = max(self.channels, self.neighbours)
        return f"{self.parts} work-items share each window, with {lanes} lanes each"

    def write(self, b: Builder, stage: Stage, item: Expr, items: Expr) -> None:
        task, reducer, lanes = stage.task, stage.reducer, self.channels
        shared = [b.local("shared", part.type, self.group * lanes) for part in reducer.identity]
        number, is_own, part, member, apart = shared_out(
            b, item, items, self.group, self.parts, task.windows[-1].pools
        )
        blocks = digits(number, list(map(ceil_div, task.sizes[1:], self.sides(task)[1:])))
        tile = tuple(
            Span(b.let(block * side), side, None)
            for block, side in zip(blocks, self.sides(task), strict=True)
        )

        def put(state: State) -> None:
            for buffer, value in zip(shared, state, strict=True):
                b.store(buffer, member * lanes, value)

        def get(other: Expr) -> State:
            return tuple(b.load(buffer, other * lanes, lanes) for buffer in shared)

        put(self._share(b, stage, tile, part))
        for half in (self.parts >> n for n in range(1, self.parts.bit_length())):
            b.do("barrier")
            with b.when(part < half):
                put(reducer.combine(get(member), get(member + half * apart)))
        with b.when(part.eq(0) & is_own):
            box = [range(span.size) for span in tile]
            (cells,) = Packing(box, task.out_strides, len(box) - 1, lanes, overlap=False).vectors()
            stage.sink.write(b, tile, [(cells, get(member))])

    def _share(self, b: Builder, stage: Stage, tile: Tile, part: Expr) -> State:
        """The fold of every `parts`th tap."""
        task, reducer, lanes = stage.task, stage.reducer, max(self.channels, self.neighbours)
        counts = [window.most_taps for window in task.windows]
        counts[-1] //= self.neighbours
        walk, steps = InRegisters(b, reducer, 1, lanes), np.arange(lanes)
        offsets, live = task.stream_strides[:, -1:] * steps, np.ones(lanes, np.bool_)

        def term(turn: Expr) -> list[State]:
            site, exists = Site.first(len(offsets)), const(True, BOOL)
            taps = digits(turn * self.parts + part, counts[1:])
            taps[0], taps[-1] = const(0), taps[-1] * self.neighbours
            for axis, span, tap in zip(task.axes, tile, taps, strict=True):
                window = axis.window
                if window.clipped:
                    first, stop = window.taps(span.start)
                    tap, exists = tap + first, exists & (tap + first < stop)
                site = site.at(axis, window.position(span.start) + tap * window.dilation)
            found = [b.variable("term", each) for each in walk.empty[0]]
            with b.when(exists):
                reader = Reader(stage.source, site, offsets, lanes, task.target)
                for variable, value in zip(
                    found, reader.read(offsets, live, steps * task.axes[-1].weight), strict=True
                ):
                    b.assign(variable, value)
            return [tuple(map(b.read, found))]

        total = math.prod(counts)
        turns = (
            ceil_div(total - part, self.parts) if total % self.parts else const(total // self.parts)
        )
        (state,) = walk.taps(const(0), turns, ceil_div(total, self.parts), term)
        if self.neighbours == 1:
            return state
        by_lane = [
            (lane, tuple(shuffle([each], [lane]) for each in state)) for lane in range(lanes)
        ]
        return fold_known(reducer.combine, True, by_lane)


def cooperative(task: Task) -> Cooperative | None:
    """If one work-item for each tile would leave the device idle, or read memory far apart."""
    weights, inner = task.weights, task.windows[-1]
    if weights.ordered or not task.pooled:
        return None
    channels = math.gcd(weights.lanes, inner.size) if task.has_channels else 1
    is_run = inner.pools and not inner.overlaps and abs(task.in_strides[-1]) == inner.dilation == 1
    neighbours = math.gcd(weights.lanes, inner.kernel) if is_run and not inner.clipped else 1
    taps = math.prod(window.most_taps for window in task.windows) // neighbours
    group, tiles = task.target.work_group, math.prod(task.sizes) // channels
    while group * channels * sum(weights.part_bytes) > _MOST_SHARED_BYTES:
        group //= 2
    wanted = max(_WARP if is_run and inner.most_taps >= _LEAST_RUN else 1, _ENOUGH_ITEMS // tiles)
    parts = 1 << max(min(wanted, group, taps // _LEAST_SHARE), 1).bit_length() - 1
    return Cooperative(channels, neighbours, parts, group) if parts >= _LEAST_SHARE else None
