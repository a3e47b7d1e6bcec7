"""Reducers of the user's own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from poolsmith.errors import bad_type
from poolsmith.lock import engine
from poolsmith.problem.options import Custom


@dataclass(frozen=True, eq=False)
class Reducer(Custom):
    """A pooling's `op`, from plain functions. They are traced once for each dtype, and compiled.

    A state is a number or a tuple of numbers. The functions may use what lazy expressions offer
    elementwise, but no `if` on a value. Halves are seen as float32; integer arithmetic is done in
    64 bits; and an integer that meets a float takes the float's dtype.

    Args:
        identity: The state of an empty window. For an integer state, infinity is its extreme.
        combine: Merges two states. Unless `ordered`, it must be associative and commutative.
        lift: Makes an element into a state. By default, the element is the state.
        finish: Makes a state into the result. If it needs a second argument, it gets the number by
            which an average would divide.
        ordered: Start from the identity, and combine it with one tap after another in row-major
            order.
    """

    identity: Any
    combine: Callable[[Any, Any], Any]
    lift: Callable[[Any], Any] | None = None
    finish: Callable[..., Any] | None = None
    ordered: bool = False
    _traces: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        parts = self.identity if isinstance(self.identity, tuple | list) else [self.identity]
        if not parts or not all(isinstance(part, int | float | np.generic) for part in parts):
            raise bad_type("identity", self.identity, "must be a number or a tuple of numbers")
        if isinstance(self.identity, list):
            object.__setattr__(self, "identity", tuple(parts))
        for name in ("combine", "lift", "finish"):
            function = getattr(self, name)
            if not callable(function) and (function is not None or name == "combine"):
                raise bad_type(name, function, "must be a function")
        if not isinstance(self.ordered, bool | np.bool_):
            raise bad_type("ordered", self.ordered, "must be True or False")

    def traced(self, dtype: np.dtype[Any]) -> Any:
        if dtype.name not in self._traces:
            self._traces[dtype.name] = engine("api.tracing").trace(self, np.dtype(dtype.type))
        return self._traces[dtype.name]

    def __reduce__(self) -> tuple[Any, ...]:
        return Reducer, (self.identity, self.combine, self.lift, self.finish, self.ordered)
