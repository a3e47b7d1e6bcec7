"""Statements and the functions that hold them. Control flow is structured: there are no jumps."""

from dataclasses import dataclass
from typing import TypeAlias

from poolsmith.ir.expr import Buffer, Expr, Mask
from poolsmith.ir.types import Type

Statement: TypeAlias = (
    "Let | Assign | Read | Load | Store | Prefetch | View | Slice | Local | For | While | If | Call"
)
Block: TypeAlias = list[Statement]


@dataclass(frozen=True, eq=False)
class Variable:
    """A mutable value, declared by its first assignment and visible in that block."""

    name: str
    type: Type


@dataclass(frozen=True)
class Let:
    """Evaluate now, so that the blocks that follow share the result."""

    value: Expr
    #: For a reader of the code.
    hint: str = "at"


@dataclass(frozen=True)
class Assign:
    variable: Variable
    value: Expr


@dataclass(frozen=True)
class Read:
    result: Expr
    variable: Variable


@dataclass(frozen=True)
class Load:
    """What a writable buffer holds at this point."""

    result: Expr
    buffer: Buffer
    index: Expr


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    index: Expr
    value: Expr
    mask: Mask


@dataclass(frozen=True)
class Prefetch:
    """A hint that an element will be read soon. It may lie outside the buffer."""

    buffer: Buffer
    index: Expr


@dataclass(frozen=True)
class View:
    """Declare `buffer` as the memory that starts `offset` bytes into `parent`."""

    buffer: Buffer
    parent: Buffer
    offset: int


@dataclass(frozen=True)
class Slice:
    """Declare `buffer` as `size` elements of `parent`. Rust then checks their bounds only once."""

    buffer: Buffer
    parent: Buffer
    start: Expr
    size: int


@dataclass(frozen=True)
class Local:
    """Declare `buffer` as storage of the function's, or its work-group's. It starts undefined."""

    buffer: Buffer
    size: int
    #: Element i lies in memory i % banks, and all of those can be used at once.
    banks: int
    #: If known, the fewest turns of a pipelined loop from writing an element to reading it.
    distance: int | None = None


@dataclass(frozen=True)
class For:
    index: Expr
    start: Expr
    stop: Expr
    body: Block
    #: In hardware: "pipeline", "unroll", or the name of a factor by which to unroll.
    hint: str | None = None


@dataclass(frozen=True)
class While:
    """Run `body` for as long as a boolean variable is true."""

    running: Variable
    body: Block


@dataclass(frozen=True)
class If:
    test: Expr
    then: Block
    otherwise: Block


@dataclass(frozen=True)
class Call:
    """Call a named function, a printer's primitive, or the function at an address."""

    result: Expr | None
    callee: str | Expr
    args: tuple[Expr, ...]


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Expr, ...]
    body: Block
    result: Expr


@dataclass(frozen=True)
class Kernel:
    """The one calling convention: buffers, scratch, run-time extents and a range of work.

    A kernel does the items from `begin` up to `end`, and returns `status`: zero if all is well.
    It never allocates and never starts a thread.
    """

    buffers: tuple[Buffer, ...]
    scratch: Buffer
    scratch_bytes: int
    extents: tuple[Expr, ...]
    begin: Expr
    end: Expr
    body: Block
    status: Expr


def assigned(block: Block) -> dict[Variable, None]:
    """The variables that a block may assign, in order of appearance."""
    found: dict[Variable, None] = {}
    for statement in block:
        match statement:
            case Assign(variable):
                found[variable] = None
            case For(body=body) | While(body=body):
                found |= assigned(body)
            case If(_, then, otherwise):
                found |= assigned(then) | assigned(otherwise)
    return found
