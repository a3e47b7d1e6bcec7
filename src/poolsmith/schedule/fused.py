"""A fusion within a kernel: its buffers, and its formulas applied to what is read from them."""

from collections.abc import Iterable, Sequence

import numpy as np

from poolsmith.arithmetic.convert import swap_bytes
from poolsmith.arithmetic.reducer import State
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, load
from poolsmith.ir.types import BOOL, INDEX
from poolsmith.problem.fusion import POOLED, Fusion, Operand
from poolsmith.problem.problem import Problem
from poolsmith.schedule.lanes import Cells
from poolsmith.schedule.nest import Tile, offset_of
from poolsmith.schedule.source import Reader, Site, Source, Stream
from poolsmith.target import Target


class Fused:
    def __init__(self, b: Builder, problem: Problem, fusion: Fusion, target: Target) -> None:
        self._fusion, self._target = fusion, target
        self._strides = np.array([axis.at_outputs for axis in problem.axes], np.int64).T
        starts = Buffer("starts", INDEX)
        self.result = Buffer("y", fusion.epilogue.formats[0].storage, writable=True)
        arrays = {
            operand: Buffer(f"x{operand.number}", operand.format.storage)
            for operand in fusion.operands
            if operand.gives == "element"
        }
        self.buffers = (*[starts] * (not fusion.starts), self.result, *arrays.values())

        def start_of(number: int) -> Expr:
            return const(fusion.starts[number]) if fusion.starts else b.let(load(starts, number))

        self.result_start = start_of(len(fusion.operands))

        def stream(operand: Operand, sweeps: bool = False) -> Stream:
            start = start_of(operand.number)
            if operand in arrays:
                return Stream((arrays[operand],), start, sweeps=sweeps)
            return Stream((), start, BOOL if operand.gives == "inside" else operand.format.storage)

        self._uniform = tuple(
            b.let(
                load(arrays[o], start_of(o.number))
                if o in arrays
                else start_of(o.number).cast(o.format.storage)
            )
            for o in fusion.uniform
        )
        self._at_outputs = Source(tuple(map(stream, fusion.at_outputs)))
        self.source = Source(
            tuple(map(stream, fusion.at_taps, problem.sweeps)), prologue=self._prologue
        )

    def _inputs(self, operands: Iterable[Operand], given: Sequence[Expr]) -> dict[int, Expr]:
        pairs = zip((*operands, *self._fusion.uniform), (*given, *self._uniform), strict=True)
        return {o.number: swap_bytes(stored) if o.byte_swapped else stored for o, stored in pairs}

    def _prologue(self, given: State) -> State:
        fusion = self._fusion
        return fusion.prologue(
            self._inputs((*fusion.at_taps, *fusion.anchors), given), self._target
        )

    def _read(self, tile: Tile, cells: Cells) -> State:
        """Every operand that is read at outputs. A printer leaves out those that go unused."""
        site = Site.first(len(self._strides))
        site = site._replace(offsets=tuple(offset_of(tile, row) for row in self._strides.tolist()))
        offsets, lanes = cells.offsets(self._strides), len(cells.live)
        reader = Reader(self._at_outputs, site, offsets[:, cells.live], lanes, self._target)
        return reader.elements(offsets, cells.live)

    def anchors(self, tile: Tile, cells: Cells) -> State:
        fusion = self._fusion
        if not fusion.anchors:
            return ()
        read = dict(zip(fusion.at_outputs, self._read(tile, cells), strict=True))
        return tuple(map(read.__getitem__, fusion.anchors))

    def epilogue(self, tile: Tile, cells: Cells, pooled: Expr) -> Expr:
        fusion = self._fusion
        inputs = self._inputs(
            fusion.at_outputs, self._read(tile, cells) if fusion.at_outputs else ()
        )
        return fusion.epilogue(inputs | {POOLED: pooled}, self._target)[0]
