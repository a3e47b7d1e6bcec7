"""What a reducer is, and what it is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from poolsmith.arithmetic.convert import Encoding
from poolsmith.arithmetic.formats import Format
from poolsmith.ir.expr import Expr, binary
from poolsmith.ir.types import Type
from poolsmith.quant import Quant
from poolsmith.target import Target

State: TypeAlias = tuple[Expr, ...]
Combine: TypeAlias = Callable[[State, State], State]


@dataclass(frozen=True)
class Shortcut:
    """A cheaper `combine` that gives the same bits, provided that every lifted state is ordinary.

    A kernel that takes it reports any state that was not, and is then run again without it.
    """

    combine: Combine
    both_ordinary: Callable[[State, State], Expr]
    #: Cheaper still, for when all of the first state's cells come before the second's.
    combine_later: Combine | None = None


@dataclass(frozen=True)
class Reducer:
    """A fold over tuple states. Partial results merge with `combine`; only `finish` rounds."""

    identity: State
    #: A stored element, and then its position if the problem tracks positions, to a state.
    lift: Callable[..., State]
    combine: Combine
    #: A state and the window's divisor to a stored element.
    finish: Callable[[State, Expr], Expr]
    #: Every grouping of the taps gives the same result, so schedules may share partial folds.
    exact: bool = True
    #: Counting a tap twice changes nothing.
    idempotent: bool = False
    #: Taps are folded one by one in row-major order, and never regrouped.
    ordered: bool = False
    #: `finish` looks at the divisor.
    divides: bool = False
    shortcut: Shortcut | None = None
    #: The first part of a state may overflow where the result would not: see `Method.guarded`.
    may_overflow: bool = False


class Definition(Protocol):
    """A reducer that is not one of the named ones, as a hashable value."""

    @property
    def ordered(self) -> bool: ...

    @property
    def result_format(self) -> Format:
        """Unless the caller chooses another."""

    def reducer(self, numerics: "Numerics", target: Target) -> Reducer: ...


@dataclass(frozen=True)
class Method:
    """The options that shape a reducer."""

    op: str
    p: float = 2.0
    skip_nan: bool = False
    quant: Quant | None = None
    out_quant: Quant | None = None
    compat: str | None = None
    #: For a second result that says where each extreme lies: "flat", "window", or as the markers
    #: among the options ask, "narrow", "planar" or "columns".
    indices: str | None = None
    #: Fold in row-major order, whatever the reducer allows.
    in_order: bool = False
    #: Keep a mean finite where its total is not, at twice the work. Others keep their bits.
    guarded: bool = False
    #: For the op "custom".
    custom: Definition | None = None

    @property
    def needs_axis_order(self) -> bool:
        return bool(self.indices) or self.in_order or self.compat == "onnxruntime"


@dataclass(frozen=True)
class Numerics:
    """What a reducer must know to size its arithmetic."""

    method: Method
    source: Format
    result: Encoding
    #: No window has more taps that hold data.
    most_taps: int
    #: No window has a greater divisor.
    most_divisor: int
    fixed_divisor: bool
    #: Every window's divisor is the number of its taps that hold data.
    plain_divisor: bool
    #: There is one window, over the whole of every pooled axis.
    is_global: bool
    position: Type
    in_pairs: bool = False

    @property
    def loaded(self) -> Type:
        """What `lift` is given."""
        stored = self.source.storage
        return Type(stored.kind, 2 * stored.bits) if self.in_pairs else stored

    @property
    def true_mean(self) -> bool:
        """No window has more taps than its divisor, so a mean stays within the source's range."""
        return self.most_divisor >= self.most_taps


def elementwise(op: str) -> Combine:
    return lambda a, b: tuple(binary(op, x, y) for x, y in zip(a, b, strict=True))
