"""The gradient of a `Pool`: a lazy expression that is planned once for each layout."""

from functools import lru_cache
from typing import Any

from poolsmith.api.dense import dispatcher, layout_of
from poolsmith.arrays.devices import session_for
from poolsmith.arrays.host import Array, input_array
from poolsmith.graph import gradient as graph
from poolsmith.graph.nodes import Node, Program, array_step, flattened
from poolsmith.lock import engine
from poolsmith.plan.programs import Plan
from poolsmith.problem.options import Options
from poolsmith.runtime.launch import Layout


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
def _planned(options: Options, *layouts: Layout) -> tuple[Plan, list[Any]]:
    program, constants = _program(options, *layouts)
    return Plan(program, None, None), constants


def gradient_of_layout(options: Options, x: Layout, given: list[Array]) -> Array:
    """For an average, given the upstream gradient; or for an extreme, given its indices too."""
    plan, constants = _planned(options, x, *map(layout_of, given))
    return plan.run(dispatcher().launch, [None, *given, *constants], None)


def gradient(options: Options, x: Any, grad_output: Any) -> Any:
    if session := session_for(options.backend, [x, grad_output]):
        given = session.taken(x, "x"), session.taken(grad_output, "grad_output")
        program, constants = _program(options, given[0].layout, given[1].layout)
        return engine("api.on_device").evaluate(session, program, [*given, *constants], None)
    x, upstream = input_array(x)[...], input_array(grad_output, "grad_output")[...]
    plan, constants = _planned(options, layout_of(x), layout_of(upstream))
    return plan.run(dispatcher().launch, [x, upstream, *constants], None)
