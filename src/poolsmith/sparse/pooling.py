"""The pooling functions for sparse pixels."""

from typing import Any, Literal

from numpy.typing import DTypeLike

from poolsmith.api.dense import dispatcher
from poolsmith.api.types import Op, Padding, PerAxis, Rounding
from poolsmith.errors import bad_type
from poolsmith.plan.sparse import SparsePlan, sparse_plan
from poolsmith.problem.options import Global, Options, remembering
from poolsmith.problem.sparse import SparseProblem
from poolsmith.sparse.pixels import Pixels, keys_for


def pool(
    s: Pixels,
    op: Op,
    kernel: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    empty: Literal["zero", "skip"] = "zero",
    *,
    count_include_pad: bool = False,
    divisor: int | None = None,
    p: float = 2,
    rounding: Rounding = "half_even",
    dtype: DTypeLike | None = None,
) -> Pixels:
    """Pool every spatial axis. The result has a pixel for each window that holds a stored one.

    With `empty="zero"`, other cells are zeros, as in dense pooling of `s.to_dense()`. With "skip",
    they take no part. The other arguments are those of `poolsmith.pool`.
    """
    if not isinstance(s, Pixels):
        raise bad_type(
            "s", type(s), "must be Pixels; from_dense, from_scipy and from_torch make them"
        )
    given = kernel, stride, padding, ceil_mode, count_include_pad, divisor, p, rounding, dtype
    plan, shape = _planned((s._shape, s._features.dtype), op, empty, *given)
    keys, coords, features = plan.run(dispatcher().launch, s._keys, s._features)
    return Pixels._of(keys, coords, features, shape)


def global_pool(
    s: Pixels,
    op: Op,
    empty: Literal["zero", "skip"] = "zero",
    *,
    p: float = 2,
    rounding: Rounding = "half_even",
    dtype: DTypeLike | None = None,
) -> Pixels:
    """One window over each whole image. The spatial axes stay, with one cell each."""
    kernel: Any = Global
    return pool(s, op, kernel, empty=empty, p=p, rounding=rounding, dtype=dtype)


@remembering
def _planned(
    array: Any, op: Any, empty: Any, kernel: Any, stride: Any, padding: Any, *given: Any
) -> tuple[SparsePlan, tuple[int, ...]]:
    (batch, *image), dtype = array
    named = zip(
        ("ceil_mode", "count_include_pad", "divisor", "p", "rounding", "dtype"), given, strict=True
    )
    problem, result = SparseProblem.of(
        Options(op, kernel, stride, padding, **dict(named)), tuple(image), dtype, empty
    )
    for step in problem.steps:
        keys_for((batch, *step.pooled_keys.sizes, problem.channels))
    return sparse_plan(problem, result), (
        batch,
        *(w.count for w in problem.windows),
        problem.channels,
    )
