"""The portable kernel for a problem whose arrays are in row-major order."""

import math
from dataclasses import replace

from poolsmith.geometry.window import Window
from poolsmith.ir.stmt import Kernel
from poolsmith.problem.problem import Axis, Problem
from poolsmith.schedule.frame import Frame
from poolsmith.schedule.nest import Span
from poolsmith.schedule.overflow import Repair
from poolsmith.schedule.portable import padded
from poolsmith.schedule.portable.planes import Planes
from poolsmith.schedule.portable.rows import Rows
from poolsmith.target import PORTABLE


def portable_kernel(problem: Problem) -> Kernel:
    batch, *axes = problem.axes
    axes = axes or [Axis(Window.unpooled(1), 1, 1)]
    frame = Frame(
        replace(problem, axes=(replace(batch, in_stride=0, out_stride=0), *axes)), PORTABLE
    )
    cells = 1 + sum((axis.window.size - 1) * axis.in_stride for axis in axes)
    outputs, (x, *results) = math.prod(axis.window.count for axis in axes), frame.buffers
    planes = Planes(
        frame.b, [(x, batch.in_stride, cells), *((y, outputs, outputs) for y in results)]
    )
    repair = Repair(frame)
    strategy = (
        padded.Padded(frame, axes) if padded.suits(axes, frame.reducer) else Rows(frame, axes)
    )
    with planes.each() as number:
        strategy.walk(plane := (Span(number, 1, None),))
        repair.write([(0, axis.window.count) for axis in axes], plane)
    return planes.kernel()
