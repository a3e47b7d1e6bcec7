"""A stage is a pooling from a source to a sink; a strategy is one way to write its code."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from poolsmith.arithmetic.reducer import Reducer, State
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, const
from poolsmith.ir.stmt import Variable
from poolsmith.schedule.cost import Estimate
from poolsmith.schedule.lanes import Cells, Packing
from poolsmith.schedule.nest import Nest, Share, Tile
from poolsmith.schedule.sink import Sink
from poolsmith.schedule.source import Source
from poolsmith.schedule.task import Task


@dataclass(frozen=True)
class Stage:
    task: Task
    reducer: Reducer
    source: Source
    sink: Sink
    scratch: Buffer
    #: If the reducer's shortcut may be taken: the flag to clear when it was wrong to.
    all_ordinary: Variable | None
    #: What an ordered fold's prologue needs from a vector of a tile's outputs.
    anchors: Callable[[Tile, Cells], State] = lambda tile, cells: ()


@dataclass(frozen=True)
class Strategy(ABC):
    #: The tile's size along each axis.
    sides: tuple[int, ...]
    #: Axes from this one inward share vectors.
    lane_axis: int
    lanes: int
    estimate: Estimate = field(compare=False)

    @abstractmethod
    def specialises(self, task: Task, axis: int) -> bool:
        """Whether a tile must know at compile time how it is clipped along an axis."""

    @abstractmethod
    def write_tile(self, b: Builder, stage: Stage, tile: Tile) -> None: ...

    @abstractmethod
    def describe(self, task: Task) -> str: ...

    def scratch_bytes(self, task: Task) -> int:
        return 0

    def write(self, b: Builder, stage: Stage, region: Tile, share: Share | None = None) -> None:
        task = stage.task
        specialised = [
            window if window.clipped and self.specialises(task, axis) else None
            for axis, window in enumerate(task.windows)
        ]
        skewed = task.skews(self.sides, self.lanes)
        skew = stage.source.skew(region[-1].start, self.lanes) if skewed else const(0)
        nest = Nest(region, self.sides, specialised, b.let(skew))
        nest.walk(b, lambda tile: self.write_tile(b, stage, tile), share)

    def packing(self, task: Task, box: Sequence[Sequence[int]], strides: Sequence[int]) -> Packing:
        return Packing(box, strides, self.lane_axis, self.lanes, overlap=not task.target.masks)

    def output_packing(self, task: Task, tile: Tile) -> Packing:
        return self.packing(task, [range(span.size) for span in tile], task.out_strides)
