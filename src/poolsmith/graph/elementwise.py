"""Elementwise nodes, with NumPy's broadcasting and promotion. NumPy itself picks each loop."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.ufuncs import COMPARISONS, NAMES
from poolsmith.errors import PoolTypeError, PoolValueError, bad_value
from poolsmith.fixed import Fixed
from poolsmith.graph.nodes import Node, Shape, Step, constant, step_of

#: Python's numbers are weak: they take the dtype of what they meet.
Value: TypeAlias = Node | int | float

_BOOL = np.dtype(bool)
#: Exponents that NumPy also gives to a function of their own.
_SHORT_POWERS: dict[float, str] = {2: "square", 0.5: "sqrt", -1: "reciprocal"}


def apply(name: str, *values: Value) -> Node:
    """The ufunc of that name."""
    kinds: list[Any] = [value.step if isinstance(value, Node) else type(value) for value in values]
    step, dtypes = _loop(name, *kinds)
    try:
        args = [v if isinstance(v, Node) else constant(v, dtypes[i]) for i, v in enumerate(values)]
    except OverflowError:
        number, dtype = next(
            p for p in zip(values, dtypes, strict=False) if not isinstance(p[0], Node)
        )
        if name not in COMPARISONS or dtype.kind not in "iu":
            raise _unheld(number, dtype) from None
        # It lies beyond every value of the other side.
        beyond = constant(math.inf if number > 0 else -math.inf, np.dtype(float))  # type: ignore[operator]
        return apply(name, *(v if isinstance(v, Node) else beyond for v in values))
    return Node(step, tuple(args))


def _unheld(number: object, dtype: np.dtype[Any]) -> PoolValueError:
    return bad_value(
        "scalar", number, f"{dtype} cannot hold it; widen the other side with astype()"
    )


@lru_cache(maxsize=4096)
def _loop(name: str, *operands: Step | type) -> tuple[Step, tuple[np.dtype[Any], ...]]:
    if name not in NAMES:
        raise PoolTypeError(
            f"numpy.{name} cannot be fused into a kernel. These can: " + ", ".join(sorted(NAMES))
        )
    given = [each.dtype if isinstance(each, Step) else each for each in operands]
    if name.startswith("logical_"):
        dtypes = (_BOOL,) * (len(given) + 1)
    else:
        try:
            dtypes = getattr(np, name).resolve_dtypes((*given, None))
        except TypeError as error:
            kinds = " and ".join(getattr(each, "__name__", None) or str(each) for each in given)
            raise PoolTypeError(f"{name} of {kinds}: {error}") from None
    return _step(name, [each.shape for each in operands if isinstance(each, Step)], dtypes), dtypes


def _step(op: str, shapes: Sequence[Shape], dtypes: Sequence[np.dtype[Any]]) -> Step:
    rank = max(map(len, shapes), default=0)
    sizes = [
        set(each) - {1} for each in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)
    ]
    if any(len(each) > 1 for each in sizes):
        listed = " and ".join(map(str, shapes))
        raise PoolValueError(f"{op}: shapes {listed} cannot be broadcast together")
    shape = tuple(max(each, default=1) for each in sizes)
    return step_of(op, shape, dtypes[-1], tuple(FORMATS[dtype.name] for dtype in dtypes))


@lru_cache(maxsize=1024)
def _typed_step(op: str, operands: tuple[Step, ...], dtypes: tuple[np.dtype[Any], ...]) -> Step:
    return _step(op, [operand.shape for operand in operands], dtypes)


def _typed(op: str, args: tuple[Node, ...], *dtypes: np.dtype[Any]) -> Node:
    return Node(_typed_step(op, tuple([arg.step for arg in args]), dtypes), args)


def cast(value: Value, dtype: np.dtype[Any]) -> Node:
    if isinstance(value, Node):
        return value if value.dtype == dtype else _typed("cast", (value,), dtype)
    try:
        return constant(value, dtype)
    except OverflowError:
        raise _unheld(value, dtype) from None


def quantized(x: Node, type: Fixed) -> Node:
    given = np.dtype(np.float32 if x.dtype == np.float32 or x.dtype.itemsize < 4 else np.float64)
    return _typed(str(type), (x,), given, np.dtype(np.float64))


def promoted(*values: Value) -> np.dtype[Any]:
    given = [value.dtype if isinstance(value, Node) else type(value)() for value in values]
    try:
        return np.result_type(*given)
    except TypeError as error:
        raise PoolTypeError(f"these dtypes have no common one; use astype(): {error}") from None


def where(condition: Value, then: Value, otherwise: Value) -> Node:
    dtype = promoted(then, otherwise)
    args = cast(condition, _BOOL), cast(then, dtype), cast(otherwise, dtype)
    return _typed("where", args, _BOOL, dtype, dtype, dtype)


def clip(x: Value, low: Value | None, high: Value | None) -> Node:
    result = cast(x, promoted(x, *(bound for bound in (low, high) if bound is not None)))
    for name, bound, side in (("maximum", low, 0), ("minimum", high, 1)):
        if isinstance(bound, int) and result.dtype.kind in "iu":
            # As in NumPy, a bound may lie beyond the dtype on its own side.
            bound = (max, min)[side](bound, result.step.format.bounds[side])
        if bound is not None:
            result = apply(name, result, bound)
    return result


def power(base: Value, exponent: Value) -> Node:
    general = apply("power", base, exponent)
    if isinstance(exponent, Node):
        return general
    is_float = general.step.format.is_float
    if not is_float and exponent < 0:
        raise bad_value("exponent", exponent, "an integer has no negative power; use astype()")
    if exponent in _SHORT_POWERS:
        return apply(_SHORT_POWERS[exponent], cast(base, general.dtype))
    if is_float or exponent > 255:
        return general
    # An integer power takes a step for each bit of its exponent's type.
    byte = np.dtype(np.uint8)
    return _typed(
        "power", (general.args[0], constant(exponent, byte)), general.dtype, byte, general.dtype
    )
