"""Says in words how a call will run."""

from typing import Any

from poolsmith.api.dense import layout_of, least_batch
from poolsmith.arrays.host import input_array
from poolsmith.emit.llvm import print_kernel
from poolsmith.plan import layouts
from poolsmith.problem.options import Options
from poolsmith.problem.spec import Spec
from poolsmith.runtime.compiler import compile_assembly
from poolsmith.runtime.host import host_target
from poolsmith.runtime.lock import ENGINE_LOCK
from poolsmith.schedule.choose import choose, rivals


def explanation(options: Options, x: Any, code: bool) -> str:
    source = layout_of(input_array(x))
    spec = Spec.of(options, source.shape, source.dtype)
    heading = (
        f"{spec.method.op} of {source.dtype} {source.shape} to {spec.out_dtype} {spec.out_shape}"
    )
    if 0 in spec.out_shape:
        return f"{heading}\nThe result is empty, so no kernel runs."
    problem = layouts.problem_of(spec, source, layouts.result_layout(spec, source))
    with ENGINE_LOCK:
        target, batch = host_target(), least_batch(options, spec, problem, source)
        schedule, _ = choose(problem, target, batch)
        weights = schedule.task.weights
        lines = [
            heading,
            f"Schedule: {schedule.describe()}.",
            f"Vectors: {8 * target.vector_bytes} bits, the widest for {target.cpu}; "
            f"that is {weights.lanes} lanes of the widest number in use.",
            f"Scratch: {schedule.scratch_bytes:,} bytes per thread.",
            "Why: it has the best estimate, with compile time counted. For this input:",
        ]
        for cycles, instructions, description in rivals(problem, target, batch):
            lines.append(
                f"  {cycles:>14,.0f} cycles {instructions:>7,.0f} instructions  {description}"
            )
        if code:
            lines += ["", compile_assembly(print_kernel(schedule.kernel(), target), target)]
    return "\n".join(lines)
