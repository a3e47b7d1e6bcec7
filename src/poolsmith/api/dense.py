"""A call that is new to the dispatcher: check it, plan it, run it, and have it remembered."""

from functools import cache
from typing import Any

import numpy as np

from poolsmith import plan
from poolsmith.arrays.host import Array, input_array, output_array
from poolsmith.problem import arguments
from poolsmith.problem.options import Options, plain
from poolsmith.problem.spec import Spec
from poolsmith.runtime.dispatcher import Dispatcher
from poolsmith.runtime.host import default_threads
from poolsmith.runtime.launch import Layout
from poolsmith.runtime.lock import ENGINE_LOCK


def dispatcher() -> Dispatcher:
    with ENGINE_LOCK:
        return _only_dispatcher()


@cache
def _only_dispatcher() -> Dispatcher:
    return Dispatcher(_pool)


def layout_of(array: Array) -> Layout:
    return Layout(array.dtype, array.shape, array.strides)


def _pool(x: Any, out: Any, *given: Any) -> Any:
    native, array = _only_dispatcher(), input_array(x)
    simplified = plain(given)
    if array is not x or simplified is not given:
        return native.recall(array, out, *simplified)
    x = x[...]  # A view of our own, which no other thread can reshape while this one compiles.
    options, source = Options(*given), layout_of(x)
    spec = Spec.of(options, x.shape, x.dtype)
    chosen = options.threads
    threads = default_threads() if chosen is None else arguments.positive("threads", chosen)

    if out is None:
        if not spec.out_dtype.isnative:
            native_order = options._replace(dtype=spec.out_dtype.newbyteorder("="))
            return native.recall(x, None, *native_order).astype(spec.out_dtype)
        view, result = None, plan.result_layout(spec, source)
    else:
        view = output_array(out, spec.out_shape, spec.out_dtype)
        if view is not out:
            native.recall(x, view, *given)
            return out
        view = view[...]
        result = layout_of(view)
        if np.may_share_memory(x, out) or not plan.writes_directly(spec, source, result):
            np.copyto(out, native.recall(x, None, *given))
            return out
    record = plan.plan(spec, source, result, threads)
    native.remember(record, x, view, given)
    pooled = native.launch(record, x, view)
    return pooled if out is None else out
