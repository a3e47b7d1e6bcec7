"""Prefetching for tiles that read several long rows at once.

Memory is fastest in one stream. So while tiles cross a band of rows, each fetches its share of the
next band, in the order in which that lies in memory.
"""

from typing import NamedTuple

from poolsmith.ir.expr import Expr
from poolsmith.schedule.nest import Tile, offset_of
from poolsmith.schedule.source import Prefetches
from poolsmith.schedule.stage import Stage
from poolsmith.target import CACHE_LINE


class Lookahead(NamedTuple):
    stage: Stage
    #: The first element of the tile's share.
    start: Expr
    rows: int
    #: The elements of each row that are new to the tile.
    run: int

    @staticmethod
    def of(stage: Stage, tile: Tile) -> "Lookahead | None":
        task = stage.task
        rows = task.band_rows([span.size for span in tile])
        if not rows or stage.source.distant is None or stage.source.next_read:
            return None
        down, along = task.pooled
        steps = [w.stride * stride for w, stride in zip(task.windows, task.in_strides, strict=True)]
        band = task.windows[down].position(tile[down].start + tile[down].size)
        start = offset_of(tile[:down], steps[:down]) + band * task.in_strides[down]
        start += tile[along].start * (steps[along] * rows)
        return Lookahead(stage, start, rows, tile[along].size * steps[along])

    def prefetches(self, start: Expr, count: int) -> Prefetches:
        source = self.stage.source
        lines = [
            (stream.buffers[0], stream.origin + start + offset)
            for stream in source.streams
            if stream.buffers and stream.sweeps
            for offset in range(0, count, CACHE_LINE // stream.buffers[0].element.itemsize)
        ]
        return Prefetches(source.distant, lines)
