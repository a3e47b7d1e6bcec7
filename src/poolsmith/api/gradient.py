"""The gradient of a `Pool`: a lazy expression that is planned once for each layout."""

from functools import lru_cache
from typing import Any

from poolsmith.api.dense import dispatcher, layout_of
from poolsmith.arrays.devices import session_for
from poolsmith.arrays.host import input_array
from poolsmith.graph import gradient as graph
from poolsmith.graph.nodes import Node, Program, array_step, flattened
from poolsmith.lock import engine
from poolsmith.plan.programs import Plan
from poolsmith.problem.options import Options
from poolsmith.runtime.launch import Layout


@lru_cache(maxsize=128)
def _program(options: Options, x: Layout, upstream: Layout) -> tuple[Program, list[Any]]:
    """With the data that follows the two arrays."""
    given = [
        Node(array_step(*x), origin="x"),
        Node(array_step(*upstream, "grad_output"), origin="y"),
    ]
    program, data, _ = flattened(*given, graph.gradient(given[0], options, given[1]))
    return program, data[2:]


@lru_cache(maxsize=128)
def _planned(options: Options, x: Layout, upstream: Layout) -> tuple[Plan, list[Any]]:
    program, constants = _program(options, x, upstream)
    return Plan(program, None, None), constants


def gradient(options: Options, x: Any, grad_output: Any) -> Any:
    if session := session_for(options.backend, [x, grad_output]):
        given = session.taken(x, "x"), session.taken(grad_output, "grad_output")
        program, constants = _program(options, given[0].layout, given[1].layout)
        return engine("api.on_device").evaluate(session, program, [*given, *constants], None)
    x, upstream = input_array(x)[...], input_array(grad_output, "grad_output")[...]
    plan, constants = _planned(options, layout_of(x), layout_of(upstream))
    return plan.run(dispatcher().launch, [x, upstream, *constants], None)
