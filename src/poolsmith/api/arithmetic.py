"""NumPy's operators and ufuncs, for the values that are nodes of a graph."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from poolsmith.errors import PoolTypeError, bad_type
from poolsmith.graph import elementwise
from poolsmith.graph.elementwise import Value
from poolsmith.graph.nodes import Node
from poolsmith.problem import arguments


def _unary(name: str) -> Callable[[Any], Any]:
    return lambda self: self._ufunc(name, self)


def _binary(name: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    """The operator, and its reflection."""
    return (
        lambda self, other: self._ufunc(name, self, other),
        lambda self, other: self._ufunc(name, other, self),
    )


class Arithmetic:
    __slots__ = ("_node",)

    def __init__(self, node: Node) -> None:
        self._node = node

    @abstractmethod
    def _other(self, value: Any) -> Node:
        """The node for an operand that is neither of this class nor a Python number."""

    def _value(self, operand: Any) -> Value:
        kind = type(operand)
        if kind is type(self):
            return operand._node  # type: ignore[no-any-return]
        return operand if kind is float or kind is int else self._other(operand)

    def _prepared(self, name: str, values: list[Value]) -> list[Value]:
        """A chance to promote otherwise than NumPy does."""
        return values

    def _ufunc(self, name: str, *operands: Any) -> Self:
        values = self._prepared(name, list(map(self._value, operands)))
        if name == "power":
            return type(self)(elementwise.power(*values))
        return type(self)(elementwise.apply(name, *values))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._node.dtype

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("subtract")
    __mul__, __rmul__ = _binary("multiply")
    __truediv__, __rtruediv__ = _binary("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_divide")
    __mod__, __rmod__ = _binary("remainder")
    __and__, __rand__ = _binary("bitwise_and")
    __or__, __ror__ = _binary("bitwise_or")
    __xor__, __rxor__ = _binary("bitwise_xor")
    __lshift__, __rlshift__ = _binary("left_shift")
    __rshift__, __rrshift__ = _binary("right_shift")
    __lt__, __gt__ = _binary("less")
    __le__, __ge__ = _binary("less_equal")
    __eq__, __ne__ = _binary("equal")[0], _binary("not_equal")[0]
    __rpow__ = _binary("power")[1]
    __neg__, __pos__, __invert__ = map(_unary, ("negative", "positive", "invert"))
    __abs__ = abs = _unary("absolute")
    sqrt, exp, log = map(_unary, ("sqrt", "exp", "log"))
    maximum, minimum = _binary("maximum")[0], _binary("minimum")[0]

    def __pow__(self, exponent: Any) -> Self:
        # NumPy's operator does the same, which gives a bool another dtype than `power` would.
        squares = type(exponent) is int and exponent == 2
        return self._ufunc("square", self) if squares else self._ufunc("power", self, exponent)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Self:
        return type(self)(
            elementwise.cast(self._node, np.dtype(arguments.dtype("dtype", dtype).type))
        )

    def clip(self, min: Any = None, max: Any = None) -> Self:
        return self._clip(self, min, max)

    def where(self, condition: Any, other: Any) -> Self:
        """This where `condition` holds, and `other` elsewhere."""
        test = self._value(condition)
        if not isinstance(test, Node) or test.dtype != bool:
            rule = "must be bool; to choose by this value itself, write numpy.where(it, a, b)"
            raise bad_type("condition", test.dtype if isinstance(test, Node) else test, rule)
        return self._where(condition, self, other)

    def _where(self, condition: Any, then: Any, otherwise: Any) -> Self:
        choices = self._prepared("where", [self._value(then), self._value(otherwise)])
        return type(self)(elementwise.where(self._value(condition), *choices))

    def _clip(
        self, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
    ) -> Self:
        given = [a, a_min if min is None else min, a_max if max is None else max]
        values = iter(self._prepared("clip", [self._value(v) for v in given if v is not None]))
        x = next(values)
        return type(self)(
            elementwise.clip(x, *(None if v is None else next(values) for v in given[1:]))
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = f"numpy.{ufunc.__name__}"
        if method != "__call__":
            raise PoolTypeError(f"{name}.{method} is not elementwise, so cannot be fused")
        for option in options:
            instead = "eval(out=...)" if option == "out" else "astype() and where()"
            raise PoolTypeError(f"{name} takes no {option}= here; use {instead}")
        if getattr(np, ufunc.__name__, None) is not ufunc:
            raise PoolTypeError(f"the ufunc {ufunc.__name__} is not NumPy's, so cannot be fused")
        return self._ufunc(ufunc.__name__, *operands)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, options: Any
    ) -> Any:
        if function is np.where and len(args) == 3:
            return self._where(*args)
        if (
            function is np.clip
            and len(args) <= 3
            and options.keys() <= {"a_min", "a_max", "min", "max"}
        ):
            return self._clip(*args, **options)
        if function is np.astype and len(args) == 2:
            return self.astype(args[1])
        return self._other_function(function, args, options)

    @abstractmethod
    def _other_function(self, function: Callable[..., Any], args: Any, options: Any) -> Any:
        """Any other function of NumPy's."""
