"""The OpenCL back end, beside a plain kernel in which each work-item makes one output."""

import math
import statistics
from collections.abc import Callable, Sequence

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools

from benchmarks.cases import Case
from benchmarks.speed import is_right
from benchmarks.timing import race
from poolsmith.runtime.opencl import default_queue

#: Sizes are constants, as they are in poolsmith's kernels.
_PLAIN = """
__kernel void plain(__global const T *restrict x, __global T *restrict y) {
    const int id = get_global_id(0), c = id % INNER, column = id / INNER % OW;
    const int row = id / (INNER * OW) % OH, plane = id / (INNER * OW * OH);
    const int top = row * SH - PH, left = column * SW - PW;
    const int i0 = max(top, 0), i1 = min(top + KH, H), j0 = max(left, 0), j1 = min(left + KW, W);
    TOTAL total = START;
    for (int i = i0; i < i1; i++)
        for (int j = j0; j < j1; j++) {
            const TOTAL value = x[((plane * H + i) * W + j) * INNER + c];
            total = COMBINED;
        }
    const int count = (i1 - i0) * (j1 - j0);
    y[id] = FINISHED;
}
"""
#: Calls are queued one after another, as a network's layers are, and then waited for.
_CALLS = 8


def _plain(
    case: Case, x: pyopencl.array.Array
) -> tuple[Callable[[], object], pyopencl.array.Array]:
    is_float, is_max = case.dtype == "float32", case.op == "max"
    out_size = case.out_shape[1:3] if case.last else case.out_shape[2:]
    sizes = *case.size, *out_size, *case.kernel, *case.stride, *case.padding
    names = dict(
        zip(("H", "W", "OH", "OW", "KH", "KW", "SH", "SW", "PH", "PW"), sizes, strict=True)
    )
    names |= {
        "INNER": case.channels if case.last else 1,
        "T": "float" if is_float else "uchar",
        "TOTAL": "float" if is_float else "int",
        "START": "-INFINITY" if is_float and is_max else 0,
        "COMBINED": "value > total ? value : total" if is_max else "total + value",
        "FINISHED": "total" if is_max else f"(total + {0 if is_float else 'count / 2'}) / count",
    }
    source = "".join(f"#define {name} {value}\n" for name, value in names.items()) + _PLAIN
    kernel = cl.Kernel(cl.Program(x.context, source).build(), "plain")
    y = pyopencl.array.empty(x.queue, case.out_shape, x.dtype)
    kernel.set_args(x.data, y.data)
    return lambda: cl.enqueue_nd_range_kernel(x.queue, kernel, (math.prod(y.shape),), None), y


def _measure(case: Case) -> dict[str, float]:
    queue, data = default_queue(), case.data()
    # The plain kernel reuses its output. Ours allocates as its input does, so that has a pool.
    allocator = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
    x, expected = pyopencl.array.to_device(queue, data, allocator), case.expected(data)
    ours, (plain, y) = case.poolsmith(x, None), _plain(case, x)
    plain()
    for name, result in (("poolsmith", ours()), ("the plain kernel", y)):
        if not is_right(case, np.asarray(result.get()), expected, ours=name == "poolsmith"):
            raise SystemExit(f"{name} is wrong on {case}")

    def waited_for(call: Callable[[], object]) -> Callable[[], None]:
        def run() -> None:
            for _ in range(_CALLS):
                call()
            queue.finish()

        return run

    times = race({"ours": waited_for(ours), "plain": waited_for(plain)}, threads=1)
    return {name: seconds / _CALLS for name, seconds in times.items()}


def report(cases: Sequence[Case]) -> None:
    device, width = default_queue().device, max(len(str(case)) for case in cases)
    print(f"{device.name}, {device.platform.version}; microseconds per call")
    print(f"{'':{width}}{'poolsmith':>10}{'plain':>10}{'speed-up':>10}")
    speedups = {}
    for case in cases:
        ours, plain = _measure(case).values()
        speedups[case] = plain / ours
        print(
            f"{case!s:{width}}{ours * 1e6:10.1f}{plain * 1e6:10.1f}{plain / ours:9.2f}x", flush=True
        )
    for dtype in dict.fromkeys(case.dtype for case in cases):
        mean = statistics.geometric_mean(s for case, s in speedups.items() if case.dtype == dtype)
        print(f"{dtype}: geometric mean {mean:.2f}x")
    worst = min(speedups, key=speedups.__getitem__)
    print(f"worst case: {speedups[worst]:.2f}x ({worst})")
    print(f"at least 2x: {sum(s >= 2 for s in speedups.values())} of {len(speedups)}")
