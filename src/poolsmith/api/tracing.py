"""Runs a reducer's functions on symbols, to find their formulas and the dtypes of its state."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from poolsmith.api.arithmetic import Arithmetic
from poolsmith.api.reducer import Reducer
from poolsmith.arithmetic.custom import Traced
from poolsmith.arithmetic.formats import FORMATS
from poolsmith.arithmetic.formula import Formula, Term, Terms
from poolsmith.arithmetic.laws import may_regroup
from poolsmith.arithmetic.ufuncs import COMPARISONS
from poolsmith.errors import PoolError, PoolTypeError, bad_type
from poolsmith.graph.elementwise import Value, cast, promoted
from poolsmith.graph.nodes import Node, array_node, flattened, step_of

_INT64, _UINT64, _FLOAT32 = map(np.dtype, ("int64", "uint64", "float32"))
#: These cannot overflow, so their integers keep their dtype.
_SELECTING = {
    "maximum", "minimum", "fmax", "fmin", "where", "clip", "positive",
    "bitwise_and", "bitwise_or", "bitwise_xor", "invert",
}  # fmt: skip
#: Beyond this many operations, a function is not worth compiling into every tap of a tile.
_MOST_TERMS = 256


def _is_float(value: Value) -> bool:
    return value.step.format.is_float if isinstance(value, Node) else False


def _common(values: Sequence[Value], widen: bool) -> np.dtype[Any]:
    """A dtype for all of some values: that of any floats, or else one for every integer."""
    if floats := [value for value in values if _is_float(value)]:
        return promoted(*floats)
    nodes = [value for value in values if isinstance(value, Node)]
    dtype, literals = promoted(*nodes), [value for value in values if isinstance(value, int)]
    choices = [dtype] * (not widen or dtype == _UINT64) + [_INT64] * (dtype != _UINT64)
    for choice in choices if dtype.kind != "f" else ():
        if all(map(FORMATS[choice.name].holds, literals)):
            return choice
    listed = " and ".join(str(v.dtype if isinstance(v, Node) else v) for v in values)
    raise PoolTypeError(f"no integer dtype holds both {listed}; choose one with astype()")


class Symbol(Arithmetic):
    """A number within a reducer that is being traced."""

    __slots__ = ()

    def _other(self, value: Any) -> Node:
        is_number = isinstance(value, int | float | np.generic | np.ndarray) and not np.ndim(value)
        if not is_number:
            raise bad_type(
                "operand",
                value,
                "must be one number; take a tuple state apart, as in a[0] + b[0]",
            )
        return array_node(np.asarray(value), "operand")

    def _prepared(self, name: str, values: list[Value]) -> list[Value]:
        if not any(map(_is_float, values)) and (name in COMPARISONS or name.startswith("logical_")):
            return values
        if not any(isinstance(value, Node) for value in values):
            return values  # The choices of a `where` may both be Python's numbers.
        dtype = _common(
            [value for value in values if type(value) is not float], widen=name not in _SELECTING
        )
        return [cast(value, dtype) if isinstance(value, Node) else value for value in values]

    def _other_function(self, function: Callable[..., Any], args: Any, options: Any) -> NoReturn:
        raise PoolTypeError(
            f"numpy.{function.__name__} cannot be traced; use ufuncs, numpy.where and numpy.clip"
        )

    def __bool__(self) -> NoReturn:
        raise PoolTypeError(
            "a value has no truth until the kernel runs, so `if`, `and`, `or`, `not`, max() and "
            "min() cannot be traced; write numpy.where(test, a, b), &, |, ~, numpy.maximum(a, b) "
            "and numpy.minimum(a, b)"
        )

    def __float__(self) -> NoReturn:
        raise PoolTypeError(
            "a value is no Python number until the kernel runs, so float(), int() and the math "
            "module cannot be traced; write x.astype(dtype), and NumPy's ufuncs such as numpy.sqrt"
        )

    __int__ = __index__ = __float__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise PoolTypeError("a value cannot be put in an array; use a tuple, or x.astype(dtype)")

    def __repr__(self) -> str:
        return f"<traced {self.dtype}>"


def trace(reducer: Reducer, dtype: np.dtype[Any]) -> Traced:
    is_tuple = isinstance(reducer.identity, tuple)
    identity = list(reducer.identity) if is_tuple else [reducer.identity]
    element = _variable(0, dtype)
    element = cast(element, _FLOAT32) if element.step.format.is_half else element

    def state(dtypes: Sequence[np.dtype[Any]], first: int = 0) -> Any:
        parts = tuple(Symbol(_variable(first + i, each)) for i, each in enumerate(dtypes))
        return getattr(reducer.identity, "_make", tuple)(parts) if is_tuple else parts[0]

    def call(name: str, parts: int | None, *args: Any) -> list[Value]:
        return _results(name, _called(name, getattr(reducer, name), args), parts)

    parts = len(identity) if is_tuple else None
    if is_tuple and not (reducer.lift and reducer.finish):
        raise bad_type("identity", reducer.identity, "a tuple state needs both lift= and finish=")
    lifted = call("lift", parts, Symbol(element)) if reducer.lift else [element]
    dtypes = [_first_dtype(*pair, element.dtype) for pair in zip(identity, lifted, strict=True)]
    while True:  # Dtypes only ever widen, so this ends.
        combined = call("combine", parts, state(dtypes), state(dtypes, len(dtypes)))
        widened = [
            _joined(dtype, part, "combine") for dtype, part in zip(dtypes, combined, strict=True)
        ]
        if widened == dtypes:
            break
        dtypes = widened
    finished: list[Value] = [_variable(0, dtypes[0])]
    if reducer.finish:
        count = [Symbol(_variable(len(dtypes), _counting(dtype)))] * _takes_count(reducer.finish)
        finished = call("finish", None, state(dtypes), *count)
    traced = Traced(
        FORMATS[dtype.name],
        _formula("identity", list(map(_identity_part, identity, dtypes)), dtypes),
        _formula("lift", lifted, dtypes),
        _formula("combine", combined, dtypes),
        _formula("finish", finished, [promoted(*finished)]),
        ordered=True,
    )
    return replace(traced, ordered=bool(reducer.ordered) or not may_regroup(traced, dtype))


def _variable(number: int, dtype: np.dtype[Any]) -> Node:
    return Node(step_of("variable", (), dtype, number))


def _called(name: str, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    try:
        return function(*args)
    except PoolError as error:
        raise type(error)(f"in a Reducer's {name}: {error}") from error
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        # NumPy puts errors of its own in the place of ours.
        cause = error.__cause__ if isinstance(error.__cause__, PoolError) else error
        listed = ", ".join(map(repr, args))
        raise PoolTypeError(f"a Reducer's {name}({listed}) cannot be traced: {cause}") from error


def _results(name: str, returned: Any, parts: int | None) -> list[Value]:
    given = list(returned) if parts and isinstance(returned, tuple | list) else [returned]
    if len(given) != (parts or 1) or not all(
        isinstance(part, Symbol | int | float | np.generic) for part in given
    ):
        wanted = f"a tuple of {parts} numbers, as the identity is" if parts else "one number"
        raise PoolTypeError(f"a Reducer's {name} returned {returned!r}: it must return {wanted}")
    return list(map(Symbol(_variable(0, _INT64))._value, given))


def _joined(dtype: np.dtype[Any], value: Value, name: str) -> np.dtype[Any]:
    """The dtype for a part of the state that may also be `value`."""
    known = _variable(0, dtype)
    if isinstance(value, float):
        return promoted(known, value)
    return _called(name, lambda: _common([known, value], widen=False), ())  # type: ignore[no-any-return]


def _first_dtype(identity: Any, lifted: Value, element: np.dtype[Any]) -> np.dtype[Any]:
    if isinstance(lifted, Node):
        dtype = lifted.dtype
    elif isinstance(lifted, float) or isinstance(identity, float):
        dtype = element if FORMATS[element.name].is_float else promoted(lifted)
    else:
        dtype = _counting(element)
    if type(identity) is float and math.isinf(identity):
        return dtype
    is_weak = type(identity) in (int, float)
    return _joined(
        dtype, identity if is_weak else array_node(np.asarray(identity), "identity"), "identity"
    )


def _counting(element: np.dtype[Any]) -> np.dtype[Any]:
    return _UINT64 if element == _UINT64 else _INT64


def _identity_part(identity: Any, dtype: np.dtype[Any]) -> Any:
    format = FORMATS[dtype.name]
    if not format.is_float and math.isinf(identity):
        return format.bounds[identity > 0]
    return identity.item() if isinstance(identity, np.generic) else identity


def _takes_count(finish: Callable[..., Any]) -> bool:
    if isinstance(finish, np.ufunc):
        return finish.nin == 2
    try:
        inspect.signature(finish).bind(None)
    except TypeError:
        return True
    except ValueError:  # Some built-in functions have no signature.
        pass
    return False


def _formula(name: str, values: Sequence[Value], dtypes: Sequence[np.dtype[Any]]) -> Formula:
    program, data, roots = flattened(*map(cast, values, dtypes))
    if sum(bool(args) and step.op != "cast" for step, args in program) > _MOST_TERMS:
        raise PoolTypeError(f"a Reducer's {name} may have at most {_MOST_TERMS} operations")
    terms = Terms()
    numbers: list[int] = []
    for (step, args), array in zip(program, data, strict=True):
        if step.op == "variable":
            numbers.append(terms.add(Term("input", step.format, value=step.detail)))
        elif step.op == "array":
            bits = array.astype(step.dtype).view(f"u{step.dtype.itemsize}")
            numbers.append(terms.add(Term("literal", step.format, value=int(bits))))
        else:
            numbers.append(terms.apply(step.op, [numbers[arg] for arg in args], step.detail))
    return terms.formula([numbers[root] for root in roots])
