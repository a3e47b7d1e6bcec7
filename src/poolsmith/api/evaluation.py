"""Runs the program of a lazy expression."""

from typing import Any

import numpy as np

from poolsmith.api.dense import dispatcher, layout_of, thread_count
from poolsmith.arrays.host import Array
from poolsmith.graph.nodes import Program
from poolsmith.plan.programs import plan_of


def evaluate(program: Program, data: list[Any], out: Array | None, threads: int | None) -> Array:
    most, launch = None if threads is None else thread_count(threads), dispatcher().launch
    if out is None:
        return plan_of(program, None, most).run(launch, data, None)
    # Tiles overlap and a kernel may run twice, so not even an elementwise pass can work in place.
    overlaps = any(np.may_share_memory(array, out) for array in data if array is not None)
    plan = plan_of(program, None if overlaps else layout_of(out), most)
    if plan.writes_out:
        return plan.run(launch, data, out)
    np.copyto(out, plan.run(launch, data, None))
    return out
