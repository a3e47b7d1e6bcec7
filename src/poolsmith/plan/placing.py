"""Lays a program's passes out in memory, and makes the canonical problem of each kernel."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.reducer import Method
from poolsmith.geometry.paths import margins
from poolsmith.geometry.window import Window
from poolsmith.graph.lowering import Read
from poolsmith.graph.nodes import Program, Stored
from poolsmith.graph.passes import Pass, Piece, passes
from poolsmith.plan.gathering import phase_problems
from poolsmith.plan.layouts import dense_layout, is_in_order
from poolsmith.problem.canonical import dense_strides, memory_order
from poolsmith.problem.fusion import Fusion, Operand
from poolsmith.problem.problem import Access, Axis, Problem
from poolsmith.problem.spec import Spec
from poolsmith.runtime.launch import Layout


class Call(NamedTuple):
    problem: Problem
    #: As `Fusion` describes them.
    starts: Sequence[int]
    #: The nodes whose arrays it is given.
    arrays: tuple[int, ...]


class Placed(NamedTuple):
    work: Pass
    layout: Layout
    calls: tuple[Call, ...]


def placed(program: Program, out: Layout | None, writes_anywhere: bool = False) -> list[Placed]:
    """The last pass has the layout of `out` if it can write there."""
    work, orders = {each.target: each for each in passes(program)}, _Orders(program)
    stored: dict[int, Stored] = {}
    found = []
    for node, (step, _) in enumerate(program):
        if step.op == "array":
            stored[node] = step.detail
        elif step.op == "position":
            stored[node] = Stored(step.detail)
        cores = (
            [piece.core for piece in work[node].pieces if piece.core is not None]
            if node in work
            else []
        )
        order = orders.add(node, cores[:1])
        if node in work:
            fits = out and node == len(program) - 1 and (writes_anywhere or is_in_order(out, order))
            layout = out if out and fits else dense_layout(step.dtype, step.shape, order)
            strides = [stride // step.dtype.itemsize for stride in layout.strides]
            placer = _Placer(program, stored, order, strides, step.dtype)
            found.append(
                Placed(
                    work[node],
                    layout,
                    tuple(c for piece in work[node].pieces for c in placer.calls(piece)),
                )
            )
            stored[node] = Stored(tuple(strides))
    return found


def last_uses(passes: Sequence[Placed]) -> list[list[int]]:
    """For each pass, the nodes that no later one reads."""
    last_reader = {source: each for each in passes for source in each.work.sources}
    return [[n for n in each.work.sources if last_reader[n] is each] for each in passes]


class _Orders:
    """The memory order of each node: that of its pooling, or else of its largest operand."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._found: list[tuple[int, list[int]]] = []

    def add(self, node: int, like: Sequence[int]) -> list[int]:
        step, args = self._program[node]
        if step.op == "array":
            moving = zip(step.shape, step.detail.strides, strict=True)
            cells = math.prod(size for size, stride in moving if stride)
            order = memory_order(step.shape, step.detail.strides)
        else:
            others = args[1:] if step.op == "gather" else args if node in like else like or args
            cells, order = max(
                (self._found[other] for other in others), key=lambda pair: pair[0], default=(0, [])
            )
            missing = len(step.shape) - len(order)
            order = [*range(missing), *(axis + missing for axis in order if axis + missing >= 0)]
            cells = math.prod(step.shape) if step.op in ("pool", "gather") else cells
        self._found.append((cells, order))
        return order


def _aligned(values: Sequence[int], rank: int) -> list[int]:
    """For the last `rank` axes, with zeros for any that are missing."""
    return [*[0] * rank, *values][len(values) :]


class _Placer:
    def __init__(
        self,
        program: Program,
        stored: dict[int, Stored],
        order: list[int],
        out_strides: list[int],
        dtype: np.dtype[Any],
    ) -> None:
        self._dtype = dtype
        self._program, self._stored = program, stored
        self._order, self._out_strides = order, out_strides

    def calls(self, piece: Piece) -> Iterator[Call]:
        core = None if piece.core is None else self._program[piece.core][0]
        # A pooling may lack leading axes of the result, which then have one cell.
        rank = len(piece.windows)
        missing = len(self._order) - rank
        order = [axis - missing for axis in self._order if axis >= missing]
        gathers = core is not None and core.op == "gather"
        sizes = [window.count if gathers else window.size for window in piece.windows]

        uniform = [r for r in piece.reads if not r.is_padded and not any(self._strides(r, rank))]
        at_outputs = [r for r in piece.reads if r.at_output and r not in uniform]
        at_taps = [r for r in piece.reads if not r.at_output and r not in uniform]
        leads = [r for r in at_taps if _spans(self._strides(r, rank), sizes, order)][:1]
        at_taps.sort(key=lambda read: read not in leads)
        guide = self._strides(leads[0], rank) if leads else dense_strides(sizes, order)
        taps, outputs, once = (
            tuple(self._operand(piece, read) for read in reads)
            for reads in (at_taps, at_outputs, uniform)
        )
        fusion = Fusion(piece.prologue, piece.epilogue, taps, outputs, once)

        axes = []
        for i, window in enumerate(piece.windows):
            paths = {
                r: r.paths[i - rank].as_far_as_pads()
                for r in at_taps
                if rank - i <= len(r.paths) and r.paths[i - rank].steps
            }
            axes.append(
                Axis(
                    replace(window, margins=margins(list(paths.values()))),
                    guide[i],
                    self._out_strides[i - rank],
                    at_taps=tuple(Access(self._strides(r, rank)[i], paths.get(r)) for r in at_taps),
                    at_outputs=tuple(self._strides(read, rank)[i] for read in at_outputs),
                )
            )
        corner = sum(side.start * s for side, s in zip(piece.box, self._out_strides, strict=True))
        starts = [*map(self._start, piece.reads), corner]
        arrays = tuple(read.node for read in piece.reads if read.gives == "element")
        if core and gathers:
            problems = phase_problems(core, axes, order, fusion, starts)
            yield from (Call(problem, moved, arrays) for problem, moved in problems)
            return
        spec = core.detail.spec if core else Spec.bare(Method("copy"), self._dtype, piece.windows)
        if not axes:
            axes, order = [Axis(Window.unpooled(1), 1, 1)], [0]
        yield Call(spec.problem(axes, order, fusion), starts, arrays)

    def _strides(self, read: Read, rank: int) -> list[int]:
        if read.gives == "inside":
            return [0] * rank
        pairs = zip(self._stored[read.node].strides, read.paths, strict=True)
        return _aligned([stride * path.slope * (path.count > 1) for stride, path in pairs], rank)

    def _start(self, read: Read) -> int:
        if read.gives == "inside":
            return 0
        pairs = zip(self._stored[read.node].strides, read.paths, strict=True)
        return sum(stride * path.shift for stride, path in pairs)

    def _operand(self, piece: Piece, read: Read) -> Operand:
        number = piece.reads.index(read)
        if read.gives == "inside":
            return Operand(number, FORMATS["bool"], read.gives)
        return Operand(
            number,
            self._program[read.node][0].format,
            read.gives,
            self._stored[read.node].byte_swapped,
        )


def _spans(strides: Sequence[int], sizes: Sequence[int], order: Sequence[int]) -> bool:
    """Whether an array moves along every axis, and lies in this order."""
    steps = [abs(strides[axis]) for axis in order if sizes[axis] > 1]
    return all(steps) and steps == sorted(steps, reverse=True)
