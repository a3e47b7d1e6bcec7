"""Lazy expressions: arithmetic, pads, crops and poolings that run as few kernels as they can."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NoReturn, Unpack

import numpy as np
from numpy.typing import DTypeLike

from poolsmith.api.arithmetic import Arithmetic
from poolsmith.api.types import AdaptiveOptions, Backend, Op, Padding, PadMode, PerAxis, PoolOptions
from poolsmith.arrays.devices import session_for
from poolsmith.arrays.host import Array, host_array
from poolsmith.errors import PoolTypeError, bad_type
from poolsmith.graph import borders, gradient, pooling
from poolsmith.graph.nodes import Node, Program, array_node, array_step, flattened, unflattened
from poolsmith.lock import engine
from poolsmith.problem.options import Adaptive, Global

#: These change their first argument.
_WRITERS = np.copyto, np.put, np.place, np.putmask, np.put_along_axis, np.fill_diagonal


def lazy(x: Any) -> "Expression":
    return x if isinstance(x, Expression) else Expression(leaf(x))


def leaf(x: Any, name: str = "x") -> Node:
    if type(x) is np.ndarray or not (session := session_for(None, [x])):
        return array_node(host_array(x, name), name)
    return Node(array_step(*session.taken(x, name).layout), (), x, x)


class Expression(Arithmetic):
    """An array that is yet to be computed. It is immutable, and reads its arrays at each `eval`."""

    __slots__ = ("_flat",)

    def __init__(self, node: Node) -> None:
        self._node = node
        self._flat: tuple[Program, list[Any]] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.step.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def pad(
        self,
        padding: int | Sequence[int | Sequence[int]],
        axes: PerAxis | None = None,
        *,
        layout: str | None = None,
        mode: PadMode = "constant",
        value: float = 0,
    ) -> "Expression":
        """Add cells that count as data: an int or a (before, after) pair for each axis.

        The modes are "constant", "edge", "reflect", "symmetric" and "wrap", as in `numpy.pad`.
        """
        return Expression(borders.pad(self._node, padding, axes, layout, mode, value))

    def crop(
        self,
        size: PerAxis,
        offset: PerAxis | None = None,
        *,
        axes: PerAxis | None = None,
        layout: str | None = None,
    ) -> "Expression":
        """Keep `size` cells of each axis, from `offset` on or else from the middle."""
        return Expression(borders.crop(self._node, size, offset, axes, layout))

    def pool(
        self,
        op: Op,
        kernel: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        **options: Unpack[PoolOptions],
    ) -> Any:
        """As `poolsmith.pool`: an expression, or with `return_indices` a pair of them."""
        return self._pool(PoolOptions, options, op, kernel, stride, padding, dilation)

    def global_pool(self, op: Op, **options: Unpack[AdaptiveOptions]) -> Any:
        """As `poolsmith.global_pool`. The pooled axes stay, with one cell each."""
        return self._pool(AdaptiveOptions, options, op, Global)

    def adaptive_pool(
        self, op: Op, output_size: PerAxis, **options: Unpack[AdaptiveOptions]
    ) -> Any:
        """As `poolsmith.adaptive_pool`."""
        return self._pool(AdaptiveOptions, options, op, Adaptive, output_size=output_size)

    def _pool(self, allowed: type, options: Any, *given: Any, **more: Any) -> Any:
        for name in options:
            if name not in allowed.__annotations__:
                hint = "; pass it to eval()" if name == "out" else ""
                raise PoolTypeError(f"{name}=: this pooling has no such option{hint}")
        results = pooling.pool(self._node, *given, **options, **more)
        return tuple(map(Expression, results)) if results[1:] else Expression(results[0])

    def unpool(self, grad_output: Any, ties: Literal["first", "all"] = "first") -> "Expression":
        """For the result of a pooling: the gradient for its input, given the one for this.

        Of equal extremes in a window, either the "first" gets the gradient, or "all" get all of it.
        """
        step = self._node.step
        if step.op != "pool" or step.detail.spec.method.indices:
            raise PoolTypeError(
                "unpool() is the gradient of a pooling: call it on the values that pool() returns"
            )
        upstream = (
            grad_output._node
            if isinstance(grad_output, Expression)
            else self._other(grad_output, "grad_output")
        )
        return Expression(
            gradient.gradient(self._node.args[0], step.detail.options, upstream, ties)
        )

    def eval(
        self, out: Any = None, *, threads: int | None = None, backend: Backend | None = None
    ) -> Any:
        """Compute it. `out` may be strided, and may overlap the expression's arrays.

        It runs where its arrays are, or on the `backend` that this or one of its poolings names.
        """
        return engine("api.evaluation").evaluate(*self._flattened(), out, threads, backend)

    def explain(self, *, backend: Backend | None = None) -> str:
        """The passes that `eval` would make, and what each has fused. Nothing is compiled."""
        return str(engine("api.explanation").of_program(*self._flattened(), backend))

    def _flattened(self) -> tuple[Program, list[Any]]:
        if self._flat is None:
            self._flat = flattened(self._node)[:2]
        return self._flat

    def _other(self, value: Any, name: str = "operand") -> Node:
        if isinstance(value, Arithmetic):
            raise bad_type(name, value, "a reducer's values exist only within its functions")
        return leaf(value, name)

    def _other_function(self, function: Callable[..., Any], args: Any, options: Any) -> Any:
        if function in (np.shape, np.ndim, np.size) and len(args) + len(options) == 1:
            return getattr(self, function.__name__)
        written = options.get("out", args[0] if args and function in _WRITERS else None)
        if isinstance(written, Expression):
            raise PoolTypeError(f"numpy.{function.__name__} cannot write into an expression")
        return function(*_evaluated(args), **dict(_evaluated(list(options.items()))))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        result = host_array(self.eval(), "the expression")
        return result if dtype is None else result.astype(dtype, copy=False)

    def __getitem__(self, index: object) -> NoReturn:
        raise PoolTypeError(
            "an expression cannot be indexed; use crop(), or index its arrays first"
        )

    def __bool__(self) -> NoReturn:
        raise PoolTypeError(
            "an expression has no truth value until it runs: choose with numpy.where(test, a, b), "
            "join tests with & and |, or call eval()"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, self._flattened()

    def __repr__(self) -> str:
        return f"<lazy {self.dtype} {self.shape}>"


def _restored(program: Program, data: list[Any]) -> Expression:
    return Expression(unflattened(program, data, leaf))


def _evaluated(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_evaluated, value))
    return value.eval() if isinstance(value, Expression) else value
