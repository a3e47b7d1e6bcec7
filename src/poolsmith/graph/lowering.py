"""From the elementwise nodes above some arrays to a formula, and to how each array is read."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, TypeAlias

from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.formula import Formula, Term, Terms
from poolsmith.geometry.paths import Path
from poolsmith.graph.nodes import Program
from poolsmith.problem.fusion import POOLED

#: One for each axis of a node, from the same number of last axes of what is being computed.
Paths: TypeAlias = tuple[Path, ...]

#: These are in memory by the time that a formula needs them.
STORED = ("array", "pool", "gather")


class Read(NamedTuple):
    node: int
    paths: Paths
    at_output: bool
    gives: Literal["element", "inside", "offset"] = "element"

    @property
    def is_padded(self) -> bool:
        return any(path.steps for path in self.paths)


def paths_to(box: Sequence[range]) -> Paths:
    return tuple(Path(len(side), side.start) for side in box)


class Lowering:
    """The formulas of one kernel, which number their reads together."""

    def __init__(self, program: Program, stored: Collection[int]) -> None:
        """`stored` has the elementwise nodes that are to be read too, and not computed."""
        self._program, self._stored = program, stored
        self.reads: dict[Read, int] = {}
        #: The operations in the last formula.
        self.labels: list[str] = []

    def formula(
        self,
        root: int,
        paths: Paths,
        at_output: bool,
        given: dict[int, Term] | None = None,
        pads: bool = True,
    ) -> Formula:
        """`given` has terms that stand for some nodes. Without `pads`, a pad is read as stored."""
        self._pads = pads
        self._terms, self._given, self.labels = Terms(), given or {}, []
        self._visited: dict[tuple[int, Paths, bool], int] = {}
        if not all(path.count for path in paths):
            return Formula((Term("literal", self._program[root][0].format),), (0,))
        return self._terms.formula([self._visit(root, paths, at_output)])

    def epilogue(self, root: int, paths: Paths, pooled: int) -> Formula:
        term = Term("input", self._program[pooled][0].format, value=POOLED)
        return self.formula(root, paths, True, {pooled: term})

    def _visit(self, node: int, paths: Paths, at_output: bool) -> int:
        shape = self._program[node][0].shape
        aligned = zip(shape, paths[len(paths) - len(shape) :], strict=True)
        key = node, tuple(Path(1) if size == 1 else path for size, path in aligned), at_output
        if key not in self._visited:
            self._visited[key] = self._lower(*key)
        return self._visited[key]

    def _input(self, read: Read) -> int:
        format = FORMATS["bool"] if read.gives == "inside" else self._program[read.node][0].format
        return self._terms.add(
            Term("input", format, value=self.reads.setdefault(read, len(self.reads)))
        )

    def _lower(self, node: int, paths: Paths, at_output: bool) -> int:
        step, args = self._program[node]
        if node in self._given:
            return self._terms.add(self._given[node])
        if step.op in STORED or node in self._stored:
            return self._input(Read(node, paths, at_output))
        if step.op == "position":
            return self._input(Read(node, paths, at_output, "offset"))
        if step.op == "anchor":
            return self._visit(args[0], tuple(map(Path, self._program[args[0]][0].shape)), True)
        if step.op in ("pad", "crop"):
            return self._border(node, paths, at_output)
        operands = [self._visit(arg, paths, at_output) for arg in args]
        self.labels.append(f"astype({step.dtype})" if step.op == "cast" else step.op)
        return self._terms.apply(step.op, operands, step.detail)

    def _border(self, node: int, paths: Paths, at_output: bool) -> int:
        step, (inner, *value) = self._program[node]
        followed = [path.through(each) for path, each in zip(paths, step.detail, strict=True)]
        if None in followed:
            # Without a value of its own, it is hidden by a constant pad further out.
            self.labels += [step.op] * len(value)
            return (
                self._visit(value[0], (), at_output)
                if value
                else self._terms.add(Term("literal", step.format))
            )
        inside = Read(node, tuple(filter(None, followed)), at_output, "inside")
        if inside.is_padded and (at_output or not self._pads):
            # Outputs may lie anywhere in a tile whose place is known only at run time.
            return self._input(Read(node, paths, at_output))
        result = self._visit(inner, inside.paths, at_output)
        self.labels.append(step.op)
        if not value or not inside.is_padded:
            return result
        operands = self._input(inside), result, self._visit(value[0], (), at_output)
        return self._terms.apply("where", operands, (FORMATS["bool"], *[step.format] * 3))
