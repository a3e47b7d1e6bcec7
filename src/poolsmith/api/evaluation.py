"""Runs the program of a lazy expression."""

from typing import Any

import numpy as np

from poolsmith.api.dense import dispatcher, layout_of, thread_count
from poolsmith.arrays.devices import Session, session_for
from poolsmith.arrays.host import Array, output_array
from poolsmith.errors import bad_value
from poolsmith.graph.nodes import Program
from poolsmith.lock import engine
from poolsmith.plan.programs import plan_of


def session_of(program: Program, data: list[Any], backend: Any) -> Session | None:
    if backend is None:
        for step, _ in program:
            if step.op in ("pool", "gather") and (named := step.detail.options.backend):
                if backend not in (None, named):
                    raise bad_value("backend", named, f"another pooling here names {backend!r}")
                backend = named
    return session_for(backend, data)


def evaluate(program: Program, data: list[Any], out: Any, threads: Any, backend: Any) -> Any:
    most = None if threads is None else thread_count(threads)
    if session := session_of(program, data, backend):
        return engine("api.on_device").evaluate(session, program, data, out)
    if out is None:
        return plan_of(program, None, most).run(dispatcher().launch, data, None)
    step = program[-1][0]
    _write(program, data, output_array(out, step.shape, step.dtype, "astype()")[...], most)
    return out


def _write(program: Program, data: list[Any], out: Array, most: int | None) -> None:
    # Tiles overlap and a kernel may run twice, so not even an elementwise pass can work in place.
    overlaps = any(np.may_share_memory(array, out) for array in data if array is not None)
    plan = plan_of(program, None if overlaps else layout_of(out), most)
    if plan.writes_out:
        plan.run(dispatcher().launch, data, out)
    else:
        np.copyto(out, plan.run(dispatcher().launch, data, None))
