"""Says in words how a call will run."""

import math
from typing import Any

from poolsmith.api.dense import layout_of, least_batch
from poolsmith.api.evaluation import session_of
from poolsmith.arrays.devices import Session, session_for
from poolsmith.arrays.host import input_array
from poolsmith.emit.llvm import print_kernel
from poolsmith.graph.nodes import Program
from poolsmith.graph.passes import Piece
from poolsmith.lock import ENGINE_LOCK
from poolsmith.plan import layouts
from poolsmith.plan.devices import aligned_source
from poolsmith.plan.placing import Placed, placed
from poolsmith.problem.options import Options
from poolsmith.problem.problem import Problem
from poolsmith.problem.spec import Spec
from poolsmith.runtime.compiler import compile_assembly
from poolsmith.runtime.host import host_target
from poolsmith.runtime.queue import Queue
from poolsmith.schedule.choose import choose, rivals
from poolsmith.schedule.device.choose import choose_for_device


def explanation(options: Options, x: Any, code: bool) -> str:
    session = session_for(options.backend, [x])
    source = session.taken(x, "x").layout if session else layout_of(input_array(x))
    spec = Spec.of(options, source.shape, source.dtype)
    shapes = f"{source.dtype} {source.shape} to {spec.out_dtype} {spec.out_shape}"
    heading = f"{_reducer_name(spec)} of {shapes}"
    if 0 in spec.out_shape:
        return f"{heading}\nThe result is empty, so no kernel runs."
    problem = layouts.problem_of(spec, source, layouts.result_layout(spec, source))
    if session:
        return f"{heading}\n{_on_device(problem, session.queue, code)}"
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


def _on_device(problem: Problem, queue: Queue, code: bool) -> str:
    with ENGINE_LOCK:
        schedule = choose_for_device(problem, queue.target)
        lines = [
            f"Schedule: {schedule.describe()}.",
            f"Launch: {schedule.items(problem.batch):,} work-items, in groups of {schedule.group}.",
        ]
        if code:
            lines += ["", aligned_source(schedule, problem.batch, queue.dialect).text]
    return "\n".join(lines)


def _reducer_name(spec: Spec) -> str:
    method = spec.method
    if method.custom:
        return "a custom reducer" + ", folded tap by tap," * method.custom.ordered
    return "indices of " * bool(method.indices) + method.op


def _counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def of_program(program: Program, data: list[Any], backend: Any) -> str:
    session = session_of(program, data, backend)
    passes = placed(program, None)
    numbers = {each.work.target: number for number, each in enumerate(passes, 1)}
    held = sum(math.prod(each.layout.shape) * each.layout.dtype.itemsize for each in passes[:-1])
    temporaries = f"{held:,} bytes of temporaries" if passes[:-1] else "no temporaries"
    lines = [f"{_counted(len(passes), 'pass', 'passes')}, with {temporaries}."]
    for number, each in enumerate(passes, 1):
        what = "the result" if each is passes[-1] else "a temporary"
        lines += [f"Pass {number} writes {what}, {each.layout.dtype} {each.layout.shape}."]
        lines += (f"  {line}" for line in _of_pass(program, each, numbers, session))
    return "\n".join(lines)


def _of_pass(
    program: Program, each: Placed, numbers: dict[int, int], session: Session | None
) -> list[str]:
    given = [program[node][0] for node in each.work.sources if program[node][0].op == "array"]
    scalars = sum(not step.shape for step in given)
    reads = [
        _counted(n, name) for n, name in ((len(given) - scalars, "array"), (scalars, "scalar")) if n
    ]
    reads += (
        f"pass {numbers[node]}"
        for node in sorted(each.work.sources)
        if program[node][0].op != "array"
    )
    lines = [f"Reads: {', '.join(reads) or 'nothing'}"]
    if not each.calls:
        return ["It is empty, so no kernel runs."]
    piece = max(
        each.work.pieces, key=lambda piece: (piece.core is not None, math.prod(map(len, piece.box)))
    )
    lines += _of_piece(program, piece)
    problem = max(
        (call.problem for call in each.calls),
        key=lambda p: (p.method.op != "copy", math.prod(a.window.count for a in p.axes)),
    )
    with ENGINE_LOCK:
        if session:
            lines += [f"Schedule: {choose_for_device(problem, session.queue.target).describe()}"]
        else:
            schedule, _ = choose(problem, host_target())
            lines += [
                f"Schedule: {schedule.describe()}; {schedule.scratch_bytes:,} bytes of scratch"
            ]
    return lines + [f"Kernels: {len(each.calls)}, for parts that differ"] * (len(each.calls) > 1)


def _of_piece(program: Program, piece: Piece) -> list[str]:
    before, after = (", ".join(labels) or "nothing" for labels in (piece.before, piece.after))
    if piece.core is None:
        return [f"Fused: {', '.join(piece.before) or 'a copy'}"]
    step = program[piece.core][0]
    spec, windows = (
        step.detail.spec,
        [step.detail.spec.windows[i] for i in step.detail.spec.pooled_axes],
    )
    kernel, stride = (
        "x".join(str(getattr(w, name)) for w in windows) for name in ("kernel", "stride")
    )
    name = "the gradient of " * (step.op == "gather") + _reducer_name(spec)
    pooling = f"{name} over axes {spec.pooled_axes}, kernel {kernel}, stride {stride}"
    return [f"Fused before: {before}", f"Pooling: {pooling}", f"Fused after: {after}"]
