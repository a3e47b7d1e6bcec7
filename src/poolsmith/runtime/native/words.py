"""Records of 64-bit words that Python and the generated code share, and access to them from IR."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto

from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Expr, Operand
from poolsmith.ir.stmt import Function
from poolsmith.ir.types import INDEX, Type
from poolsmith.target import Target

WORD = 8
MOST_THREADS = 256
#: Words that threads write apart are this far apart: two cache lines, as prefetchers fetch pairs.
APART = 16
#: The names of functions outside the module start with this, and each is resolved ahead.
EXTERNAL = "poolsmith."


class Launch(IntEnum):
    """How to run a kernel on arrays of one shape and layout."""

    KERNEL = 0
    #: The launch to run instead when the kernel returns a status; zero until it has been needed.
    CAREFUL = auto()
    #: How many more calls go straight to that one.
    CAREFUL_CALLS = auto()
    BATCH = auto()
    ITEMS = auto()
    #: How many of them run before the next look for a signal.
    SLICE = auto()
    SCRATCH_BYTES = auto()
    THREADS = auto()
    #: The call is long enough to release the GIL for.
    RELEASES_GIL = auto()
    #: The call is long enough to wake a sleeping thread for.
    WAKES = auto()
    #: It borrows OpenMP's threads, if the team has them.
    BORROWS = auto()
    #: The bytes that each array spans, from its data pointer.
    X_LOW = auto()
    X_HIGH = auto()
    Y_LOW = auto()
    Y_HIGH = auto()
    #: A new result is placed on a cache line.
    ALIGNS = auto()
    DTYPE = auto()
    RANK = auto()
    #: The result's shape, and after it its strides.
    SHAPE = auto()


class Python(IntEnum):
    """The objects that the call path needs, and the address of the `Team`."""

    NONE = 0
    NDARRAY = auto()
    TUPLE = auto()
    LIST = auto()
    INT = auto()
    FLOAT = auto()
    STR = auto()
    NAMED_TUPLE = auto()
    RECORD = auto()
    DEFAULTS = auto()
    BYTE_DTYPE = auto()
    LAUNCHES = auto()
    ON_MISS = auto()
    COMPILE_CAREFUL = auto()
    TEAM = auto()


class Team(IntEnum):
    """The worker threads and their current job. All zeros is a team with no workers yet."""

    BUSY = 0
    WORKERS = auto()
    LAST_USED = auto()
    WORKER_MAIN = auto()
    #: The address of GOMP_parallel, or zero; and that of the function for it to run.
    OPENMP = auto()
    BORROWED_MAIN = auto()
    KERNEL = APART
    LAUNCH = auto()
    BUFFERS = auto()
    SCRATCH = auto()
    MEMBERS = auto()
    STATUS = auto()
    #: How many borrowed threads have come for the job.
    ARRIVED = auto()
    #: A `Seat` for each member. The caller has the first.
    SEATS = 2 * APART


class Seat(IntEnum):
    STATE = 0
    LOCK = auto()
    TEAM = auto()
    NUMBER = auto()
    NEXT_ITEM = APART
    END_ITEM = auto()
    SIZE = 2 * APART


class Native(Builder):
    """Builds one function, in which addresses and Python objects are 64-bit integers."""

    def __init__(self, name: str, *parameters: str) -> None:
        super().__init__()
        self._function_name = name
        self.parameters = tuple(map(self.symbol, parameters))

    def get(self, record: Expr, field: Operand) -> Expr:
        return self.call("peek", record + field * WORD)

    def set(self, record: Expr, field: Operand, value: Operand) -> None:
        self.do("poke", record + field * WORD, value)

    def atomic(self, primitive: str, record: Expr, field: int, *operands: Operand) -> Expr:
        return self.call(primitive, record + field * WORD, *operands)

    def external(self, name: str, *args: Operand, returns: Type = INDEX) -> Expr:
        return self.call(EXTERNAL + name, *args, returns=returns)

    @contextmanager
    def usual_float_mode(self, target: Target) -> Iterator[None]:
        """Others may have set this thread to flush subnormals."""
        cell, (controls, usual) = (
            self.call("stack_words", 1),
            (0xFFC0, 0x1F80) if target.is_x86 else (-1, 0),
        )
        mode = self.call("float_mode", cell)
        with self.when(unusual := self.let((mode & controls).ne(usual))):
            self.do("set_float_mode", cell, usual)
        yield
        with self.when(unusual):
            self.do("set_float_mode", cell, mode)

    def returning(self, result: Expr) -> Function:
        return Function(self._function_name, self.parameters, self.block, result)
