"""Narrow integers are widened to be summed, so two neighbours can be loaded and added as one."""

from dataclasses import replace

from poolsmith.problem.problem import Problem


def in_pairs(problem: Problem) -> Problem:
    """The problem with that marked, if no window splits a pair."""
    method, source, (*outer, row) = problem.method, problem.source, problem.axes
    is_plain_sum = method.op in ("sum", "avg") and not (method.compat or method.needs_axis_order)
    is_narrow = not source.is_float and source.name != "bool" and source.storage.bits <= 16
    if not is_plain_sum or not is_narrow or problem.fusion or problem.byte_swapped:
        return problem
    window = row.window
    lengths = [window.kernel, window.stride, window.before, window.size * window.clipped]
    is_even = not any(n % 2 for n in (*lengths, *(axis.in_stride for axis in outer)))
    is_dense = row.in_stride == window.dilation == 1 and window.is_regular
    has_constant = any(axis.window.fill == "constant" for axis in outer)
    return replace(problem, in_pairs=is_even and is_dense and window.is_plain and not has_constant)
