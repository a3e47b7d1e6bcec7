"""A call that is new to the dispatcher: check it, plan it, run it, and have it remembered."""

import math
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from poolsmith.arrays.devices import session_for
from poolsmith.arrays.host import Array, input_array, output_array
from poolsmith.arrays.kinds import is_dask, unwrapped
from poolsmith.lock import ENGINE_LOCK, engine
from poolsmith.plan import layouts, pooling
from poolsmith.problem import arguments
from poolsmith.problem.options import Custom, Options, plain
from poolsmith.problem.problem import Problem
from poolsmith.problem.spec import Spec
from poolsmith.quant import Quant
from poolsmith.runtime.dispatcher import Dispatcher
from poolsmith.runtime.host import default_threads
from poolsmith.runtime.launch import Layout, Record, Work, make_record

_BACKEND = Options._fields.index("backend")


@cache
def dispatcher() -> Dispatcher:
    """Racing threads may each get past this cache, but not past the one under the lock."""
    with ENGINE_LOCK:
        return _only_dispatcher()


@cache
def _only_dispatcher() -> Dispatcher:
    return Dispatcher(_pool, tuple(Options(None, None)), Quant, Custom)


def layout_of(array: Array) -> Layout:
    return Layout(array.dtype, array.shape, array.strides)


def thread_count(chosen: object) -> int:
    return default_threads() if chosen is None else arguments.positive("threads", chosen)


def least_batch(options: Options, spec: Spec, problem: Problem, x: Layout) -> int | None:
    """For a reusable operator, the kernel's batch when the array's first axis has one entry."""
    if not options.any_batch or 0 in spec.pooled_axes:
        return None
    is_outermost = abs(x.strides[0]) >= max(map(abs, x.strides))
    return max(1, problem.batch // x.shape[0]) if is_outermost else None


def _pool(x: Any, out: Any, *given: Any) -> Any:
    if is_dask(held := unwrapped(x)):
        return engine("api.chunked").pool(held, out, Options(*plain(given)))
    if (type(x) is not np.ndarray or given[_BACKEND] is not None) and (
        session := session_for(given[_BACKEND], [x])
    ):
        return engine("api.on_device").pool(session, x, out, given)
    native, array = _only_dispatcher(), input_array(x)
    simplified = plain(given)
    if array is not x or simplified is not given:
        return native.recall(array, out, *simplified)
    x = x[...]  # A view of our own, which no other thread can reshape while this one compiles.
    options, source = Options(*given), layout_of(x)
    spec, threads = Spec.of(options, x.shape, x.dtype), thread_count(options.threads)
    indexed = bool(spec.method.indices)

    if out is None:
        view, result = None, layouts.result_layout(spec, source)
        if not spec.out_dtype.isnative:
            out = np.ndarray(result.shape, result.dtype, strides=result.strides)
            return _through_temporary(x, out, options._replace(dtype=spec.out_dtype.type), indexed)
    else:
        view = output_array(out, spec.out_shape, spec.out_dtype)[...]
        result = layout_of(view)
        if (
            indexed
            or np.may_share_memory(x, view)
            or not layouts.writes_directly(spec, source, result)
        ):
            return _through_temporary(x, out, options._replace(dtype=spec.out_dtype.type), indexed)
        if type(out) is not np.ndarray:
            native.recall(x, view, *given)
            return out

    problem = layouts.problem_of(spec, source, result)
    if not math.prod(result.shape):
        record = make_record(Work(), source, result, threads)
    elif passing := pooling.provisional(
        problem, source, result, threads, options, options.on_openmp
    ):
        pooled = native.launch(passing[0], x, view, *passing[1])
        return pooled if out is None else out
    else:
        batch = least_batch(options, spec, problem, source)
        record = pooling.specialised(problem, source, result, threads, batch, options.on_openmp)
    if indexed:
        indices = make_record(Work(), source, layouts.index_layout(spec, result), 1)
        run = partial(_with_indices, record, indices)
        native.remember(run, x, None, given)
        return run(x, None)
    native.remember(record, x, view, given)
    pooled = native.launch(record, x, view)
    return pooled if out is None else out


def _with_indices(record: Record, allocator: Record, x: Array, _: None) -> tuple[Array, Array]:
    launch = _only_dispatcher().launch
    indices = launch(allocator, x, None)
    return launch(record, x, None, indices), indices


def pool_with_indices(options: Options, x: Array, values: Array, indices: Array) -> None:
    """Into new, dense arrays of the results' shape, which lie in one order."""
    native = _only_dispatcher()
    record = _indexed_record(options, layout_of(x), layout_of(values), indices.dtype)
    if record is not None:
        native.launch(record, x, values, indices)
    else:
        values[...], named = native.recall(x, None, *options)
        np.copyto(indices, named, casting="safe")


@lru_cache(maxsize=256)
def _indexed_record(options: Options, x: Layout, y: Layout, index: np.dtype[Any]) -> Record | None:
    spec = Spec.of(options, x.shape, x.dtype)
    if spec.index_dtype != index or not layouts.writes_directly(spec, x, y):
        return None
    problem, threads = layouts.problem_of(spec, x, y), thread_count(options.threads)
    batch = least_batch(options, spec, problem, x)
    return pooling.specialised(problem, x, y, threads, batch, options.on_openmp)


def _through_temporary(x: Array, out: Array, options: Options, indexed: bool) -> Any:
    pooled = _only_dispatcher().recall(x, None, *options)
    np.copyto(out, pooled[0] if indexed else pooled)
    return (out, pooled[1]) if indexed else out
