"""The memory floor: a loop that only reads the input and writes the output, on aligned vectors."""

from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from operator import or_

import numpy as np

from poolsmith.api.dense import dispatcher, layout_of
from poolsmith.emit.llvm import KERNEL_NAME, print_kernel
from poolsmith.ir.builder import Builder
from poolsmith.ir.expr import Buffer, Expr, const, load
from poolsmith.ir.stmt import Kernel
from poolsmith.ir.types import U8
from poolsmith.runtime.compiler import Library
from poolsmith.runtime.host import host_target
from poolsmith.runtime.launch import Work, make_record
from poolsmith.target import CACHE_LINE


def _aligned(array: np.ndarray) -> np.ndarray:
    flat = array.reshape(-1).view(np.uint8)
    return flat[-flat.ctypes.data % CACHE_LINE :]


def floor(x: np.ndarray, out_bytes: int, threads: int) -> Callable[[], object]:
    target, x = (
        host_target(),
        x if x.nbytes * 512 > out_bytes else np.ones(out_bytes // 512, np.uint8),
    )
    width = target.vector_bytes
    # Whole steps must cover nearly all of the larger array, so neither may be a mere speck.
    out_bytes = max(out_bytes, x.nbytes // 512)
    source, sink = _aligned(x), _aligned(np.empty(out_bytes + CACHE_LINE, np.uint8))
    # A step reads and writes whole vectors in about the arrays' proportion, and never overruns.
    larger, smaller = sorted((x.nbytes, out_bytes), reverse=True)
    ratio = Fraction(larger, smaller).limit_denominator(8)
    counts = [n * max(1, 8 // ratio.numerator) for n in ratio.as_integer_ratio()]
    reads, writes = counts if x.nbytes >= out_bytes else counts[::-1]
    steps = min(source.size // (reads * width), sink.size // (writes * width))

    b = Builder()
    buffers = Buffer("x", U8), Buffer("y", U8, writable=True)
    begin, end = b.symbol("begin"), b.symbol("end")

    def merged(first: Expr, count: int) -> Expr:
        for n in range(0, count, CACHE_LINE // width) if x.nbytes > 1 << 20 else ():
            b.prefetch(buffers[0], (first + n) * width + 4096)
        return reduce(or_, (load(buffers[0], (first + n) * width, width) for n in range(count)))

    with b.loop(begin, end) as step:
        for write in range(writes):
            first, stop = write * reads // writes, -(-(write + 1) * reads // writes)
            # Prefetchers follow short strides best, so a long run of reads is a loop.
            groups, left_over = divmod(stop - first - 1, 8)
            total = b.variable("total", merged(step * reads + first, left_over + 1))
            with b.loop(0, groups) as group:
                b.assign(
                    total,
                    b.read(total) | merged(step * reads + group * 8 + (first + left_over + 1), 8),
                )
            b.store(buffers[1], (step * writes + write) * width, b.read(total))
    kernel = Kernel(buffers, Buffer("scratch", U8), 0, (), begin, end, b.block, const(0))
    library = Library(print_kernel(kernel, target), target, [KERNEL_NAME])
    work = Work(lambda: library, 0, steps, 0, (x.nbytes + out_bytes) / 32)
    record, launch = (
        make_record(work, layout_of(source), layout_of(sink), threads),
        dispatcher().launch,
    )
    return lambda: launch(record, source, sink)
