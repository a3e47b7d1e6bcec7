"""Nodes that pool."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from poolsmith.graph.nodes import Node, Step
from poolsmith.problem.options import Options, remembering
from poolsmith.problem.spec import Spec


class Pooling(NamedTuple):
    """If the method has indices, the node stands for those and not for the values."""

    spec: Spec
    options: Options


def pool(x: Node, op: Any, /, *geometry: Any, **options: Any) -> list[Node]:
    """The values, and then any indices. The arguments are those of `Options`."""
    return [Node(step, (x,)) for step in _given_steps(x.step, op, geometry, *options.items())]


def pool_with(x: Node, options: Options) -> Node:
    """For options that have been checked: the indices if they ask for any, or else the values."""
    return Node(_checked_steps(x.shape, x.dtype, options)[-1], (x,))


@remembering
def _given_steps(x: Step, op: Any, geometry: Any, *named: Any) -> list[Step]:
    return _steps(x.shape, x.dtype, Options(op, *geometry, **dict(named)))


def _steps(shape: tuple[int, ...], dtype: np.dtype[Any], options: Options) -> list[Step]:
    spec = Spec.of(options, shape, dtype)
    plain = replace(spec, method=replace(spec.method, indices=None))
    steps = [Step("pool", spec.out_shape, np.dtype(spec.out_dtype.type), Pooling(plain, options))]
    if spec.method.indices:
        steps.append(Step("pool", spec.out_shape, spec.index_dtype, Pooling(spec, options)))
    return steps


_checked_steps = lru_cache(maxsize=256)(_steps)
