"""Cuts a program into passes. Each is one pooling, or none, with what lies around it fused in."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from poolsmith.arithmetic.formula import Formula, Term
from poolsmith.geometry.paths import Path
from poolsmith.geometry.phases import covers
from poolsmith.geometry.window import Window
from poolsmith.graph.lowering import STORED, Lowering, Read, paths_to
from poolsmith.graph.nodes import Program
from poolsmith.problem.fusion import POOLED

Box: TypeAlias = tuple[range, ...]

#: Beyond this many operations and operands, a kernel runs out of registers and compiles slowly.
MOST_FUSED = 64
#: Each tile in a pad has code of its own, so a wider pad is left to a kernel of its own.
_WIDE_PAD = 32


class Piece(NamedTuple):
    """The work of one kernel; or, for a gather, of one for each phase."""

    #: The part of the pass's result that it writes.
    box: Box
    #: Its pooling or gather, if it has one.
    core: int | None
    #: Over the cells that the prologue is computed for.
    windows: tuple[Window, ...]
    prologue: Formula
    epilogue: Formula
    reads: tuple[Read, ...]
    #: The names of the operations in the prologue and in the epilogue.
    before: tuple[str, ...]
    after: tuple[str, ...] = ()


class Pass(NamedTuple):
    target: int
    #: In the order in which they must run. There are none for an empty result.
    pieces: tuple[Piece, ...]
    #: The arrays that it reads, and the targets of earlier passes.
    sources: frozenset[int]


def passes(program: Program) -> list[Pass]:
    cuts, beneath = _cuts(program), _beneath(program)
    wanted, found = {len(program) - 1}, []
    while wanted:
        target = max(wanted)
        wanted.remove(target)
        pieces: tuple[Piece, ...] = ()
        if all(program[target][0].shape):
            pieces = _Cutter(program, target, cuts - {target}, beneath).pieces(wanted)
        sources = {read.node for piece in pieces for read in piece.reads if read.gives == "element"}
        found.append(Pass(target, pieces, frozenset(sources)))
        wanted |= {node for node in sources if program[node][0].op != "array"}
    return found[::-1]


def _cuts(program: Program) -> set[int]:
    """Elementwise nodes to be stored, so that no formula outgrows `MOST_FUSED`."""
    cuts: set[int] = set()
    # A node counts once more for each pad or crop through which it is seen.
    spans: list[set[tuple[int, ...]]] = []
    for node, (step, args) in enumerate(program):
        through = (node,) if step.op in ("pad", "crop") else ()
        for arg in sorted(() if step.op in STORED else args, key=lambda arg: -len(spans[arg])):
            # What holds an anchor has no value outside its gather.
            is_term = any(program[seen[0]][0].op == "anchor" for seen in spans[arg])
            if (
                len(set().union(*(spans[a] for a in args))) >= MOST_FUSED
                and not is_term
                and len(spans[arg]) > 1
            ):
                cuts.add(arg)
                spans[arg] = {(arg,)}
        inner = () if step.op in STORED else (spans[arg] for arg in args)
        spans.append({(node,), *(seen + through for span in inner for seen in span)})
    return cuts


def _beneath(program: Program) -> list[int]:
    """For each node, a bit for every node that it depends on, and for itself."""
    found: list[int] = []
    for node, (_, args) in enumerate(program):
        found.append(1 << node)
        for arg in args:
            found[node] |= found[arg]
    return found


class _Unfusable(Exception):
    pass


class _Cutter:
    def __init__(self, program: Program, target: int, stored: set[int], beneath: list[int]) -> None:
        self._beneath = beneath
        self._program, self._target, self._stored = program, target, stored

    def pieces(self, wanted: set[int]) -> tuple[Piece, ...]:
        """Fuses the last pooling that it can, of those that no other pass needs."""
        whole = tuple(map(range, self._program[self._target][0].shape))
        read = {read.node for read in self._plain(whole).reads if read.gives == "element"}
        for core in sorted(read, reverse=True):
            shared = any(self._beneath[other] >> core & 1 for other in wanted | read - {core})
            if self._program[core][0].op in ("pool", "gather") and (
                core == self._target or not shared
            ):
                try:
                    return tuple(self._around(core, whole))
                except _Unfusable:
                    pass
        return tuple(self._elementwise(whole))

    def _plain(self, box: Box, given: dict[int, Term] | None = None) -> Piece:
        lowering, format = (
            Lowering(self._program, self._stored),
            self._program[self._target][0].format,
        )
        prologue = lowering.formula(self._target, paths_to(box), False, given)
        windows = tuple(Window.unpooled(len(side)) for side in box)
        return Piece(
            box,
            None,
            windows,
            prologue,
            Formula.passing(POOLED, format),
            tuple(lowering.reads),
            tuple(lowering.labels),
        )

    def _elementwise(self, box: Box) -> Iterator[Piece]:
        piece = self._plain(box)
        halves = _split(box, piece.reads, piece.windows, _WIDE_PAD)
        yield from (p for half in halves for p in self._elementwise(half)) if halves else [piece]

    def _around(self, core: int, box: Box) -> Iterator[Piece]:
        piece = self._plain(box)
        reads = [read for read in piece.reads if read.node == core]
        if not reads:
            yield from self._elementwise(box)
        elif len(reads) > 1:
            raise _Unfusable
        elif halves := _split(box, reads, piece.windows, 0):
            for half in halves:
                yield from self._around(core, half)
        else:
            yield from self._fused(core, box, reads[0])

    def _fused(self, core: int, box: Box, read: Read) -> Iterator[Piece]:
        step, (operand, *_) = self._program[core]
        counts = [1] * (len(box) - len(read.paths)) + [path.count for path in read.paths]
        if (
            read.is_padded
            or any(path.slope != 1 for path in read.paths)
            or counts != list(map(len, box))
        ):
            raise _Unfusable
        outputs = [range(path.start, path.start + path.count) for path in read.paths]
        windows, paths = self._cropped(core, outputs)
        lowering = Lowering(self._program, self._stored)
        prologue = lowering.formula(operand, paths, False, pads=step.op != "gather")
        before = tuple(lowering.labels)
        if halves := _split(box, list(lowering.reads), windows, _WIDE_PAD):
            with contextlib.suppress(_Unfusable):
                yield from [piece for half in halves for piece in self._around(core, half)]
                return
        epilogue = lowering.epilogue(self._target, paths_to(box), core)
        if any(self._beneath[read.node] >> core & 1 for read in lowering.reads):
            raise _Unfusable
        if step.op == "gather" and not all(map(covers, windows)):
            yield self._plain(box, {core: Term("literal", step.format)})
        yield Piece(
            box,
            core,
            windows,
            prologue,
            epilogue,
            tuple(lowering.reads),
            before,
            tuple(lowering.labels),
        )

    def _cropped(
        self, core: int, outputs: Sequence[range]
    ) -> tuple[tuple[Window, ...], tuple[Path, ...]]:
        """The windows for some of a core's outputs, and the paths to their cells."""
        step = self._program[core][0]
        spec = step.detail.spec
        if step.op == "gather":
            if list(outputs) != list(map(range, step.shape)):
                raise _Unfusable
            return spec.windows, tuple(map(Path, spec.out_shape))
        windows, paths = [], []
        for window, side in zip(spec.windows, outputs, strict=True):
            cropped = window.cropped(side)
            # Positions would count from the wrong cell.
            if cropped is None or (
                window.pools and cropped[1] != window and spec.method.needs_axis_order
            ):
                raise _Unfusable
            windows.append(cropped[1])
            paths.append(Path(cropped[1].size, cropped[0]))
        return tuple(windows), tuple(paths)


def _split(box: Box, reads: Sequence[Read], windows: Sequence[Window], narrow: int) -> list[Box]:
    """In two, where more than `narrow` outputs at one end read only a pad; or else nothing."""
    seams = []
    for read in reads:
        for axis, path in enumerate(read.paths, -len(read.paths)):
            window = windows[axis]
            if path.steps and path.plain and (kept := window.touching(path.plain)):
                ends = (kept.start, kept.start), (kept.stop, window.count - kept.stop)
                seams += [(len(box) + axis, seam) for seam, width in ends if width > narrow]
    for axis, seam in sorted(seams)[:1]:
        sides = box[axis][:seam], box[axis][seam:]
        return [(*box[:axis], side, *box[axis + 1 :]) for side in sides]
    return []
