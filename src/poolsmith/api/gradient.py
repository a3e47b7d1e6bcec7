"""The gradient of a `Pool`: a lazy expression or a scatter, planned once for each layout."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from poolsmith.api.dense import dispatcher, layout_of, thread_count
from poolsmith.arrays.devices import session_for
from poolsmith.arrays.host import Array, input_array
from poolsmith.geometry.window import Window
from poolsmith.graph import gradient as graph
from poolsmith.graph.nodes import Node, Program, array_step, flattened
from poolsmith.lock import engine
from poolsmith.plan.layouts import dense_layout
from poolsmith.plan.programs import Plan
from poolsmith.plan.scattering import Scattering
from poolsmith.problem.canonical import memory_order
from poolsmith.problem.options import Narrow, Options
from poolsmith.problem.windows import resolve_windows
from poolsmith.runtime.launch import Layout

#: Gathering works in vectors, but visits every tap, where scattering visits each window once.
_TAPS_TO_SCATTER = 25


@lru_cache(maxsize=128)
def _program(options: Options, *layouts: Layout) -> tuple[Program, list[Any]]:
    """For the input, the upstream gradient and any indices; with the data that follows those."""
    names = zip(layouts, ("x", "grad_output", "indices"), strict=False)
    x, *others = (Node(array_step(*layout, name), origin=name) for layout, name in names)
    result = (
        graph.from_indices(x, options, *others)
        if others[1:]
        else graph.gradient(x, options, others[0])
    )
    program, data, _ = flattened(x, *others, result)
    return program, data[len(layouts) :]


@lru_cache(maxsize=128)
def _planned(options: Options, out: Layout | None, *layouts: Layout) -> Callable[..., Array]:
    """A function of arrays that have these layouts. It writes into `out` if it can."""
    (program, constants), launch = _program(options, *layouts), dispatcher().launch
    windows = resolve_windows(options, layouts[0].shape)
    taps = math.prod(window.kernel for window in windows.values())
    if options.op in ("max", "min") and options.clamp is None and taps >= _TAPS_TO_SCATTER:
        return _scattering(options, windows, *layouts)
    plan = Plan(program, out, None)
    return lambda out, *arrays: plan.run(
        launch, [*arrays, *constants], out if plan.writes_out else None
    )


def _scattering(
    options: Options,
    windows: dict[int, Window],
    x: Layout,
    y: Layout,
    indices: Layout | None = None,
) -> Callable[..., Array]:
    native, dtype = dispatcher(), np.dtype(x.dtype.type)
    working = np.dtype(np.float64 if dtype == np.float64 else np.float32)
    flat = np.dtype(np.int32 if math.prod(x.shape) < 2**31 else np.int64)
    plan = Scattering(
        dense_layout(working, y.shape, memory_order(x.shape, x.strides)),
        indices.dtype if indices else flat,
        windows,
        thread_count(options.threads),
        adds=True,
        borrows=options.on_openmp,
    )
    locating = options._replace(return_indices=Narrow, dtype=None)

    def run(out: Array | None, x: Array, upstream: Array, named: Array | None = None) -> Array:
        named = native.recall(x, None, *locating)[1] if named is None else named
        with np.errstate(over="ignore"):  # As in a kernel, what a float cannot hold is infinite.
            total, _ = plan.run(native.launch, upstream, named, out if dtype == working else None)
            return total.astype(dtype, copy=False)

    return run


def gradient_into(options: Options, given: list[Array], out: Array) -> None:
    """For an average, given the upstream gradient; or for an extreme, given its indices too.

    `out` is dense, and stands for the input, of which only the layout is needed.
    """
    x = layout_of(out)
    if (result := _planned(options, x, x, *map(layout_of, given))(out, None, *given)) is not out:
        out[...] = result


def gradient(options: Options, x: Any, grad_output: Any) -> Any:
    if session := session_for(options.backend, [x, grad_output]):
        given = session.taken(x, "x"), session.taken(grad_output, "grad_output")
        program, constants = _program(options, given[0].layout, given[1].layout)
        return engine("api.on_device").evaluate(session, program, [*given, *constants], None)
    x, upstream = input_array(x)[...], input_array(grad_output, "grad_output")[...]
    return _planned(options, None, layout_of(x), layout_of(upstream))(None, x, upstream)
