import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import poolsmith as ps
from tests import support

X = support.sample((2, 8, 8), np.float32)


def test_the_result_has_the_queue_and_the_allocator_of_the_input(opencl):
    import pyopencl.tools

    cl = opencl.cl
    queue = cl.CommandQueue(cl.Context([opencl.queue.device]))
    allocator = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
    y = ps.max_pool(cl.array.to_device(queue, X, allocator)[1], 2)
    assert (y.queue, y.allocator) == (queue, allocator)
    support.assert_same(y.get(), ps.max_pool(X[1], 2))
    with pytest.raises(ps.PoolError, match="another OpenCL context"):
        (ps.lazy(y) + opencl.put(X[0, :4, :4].copy())).eval()


def test_a_call_queues_behind_the_events_of_its_input_and_does_not_wait(opencl):
    cl, x = opencl.cl, opencl.put(X)
    operator = ps.Pool("max", 2, layout="CHW")
    out, gate = operator(x), cl.UserEvent(x.context)
    x.add_event(gate)
    for n in range(80):
        operator(x, out)
        ps.lazy(x).maximum(np.full(8, n, np.float32)).eval()
    assert out.events[-1].command_execution_status != cl.command_execution_status.COMPLETE
    gate.set_status(cl.command_execution_status.COMPLETE)
    support.assert_same(out.get(), operator(X))


@pytest.mark.filterwarnings("ignore:Array has different queue")
@pytest.mark.parametrize("memory", ["pooled out of order", "shared"])
def test_temporaries_outlast_the_kernels_that_use_them(opencl, memory):
    from pyopencl import tools

    cl, context = opencl.cl, opencl.queue.context
    if memory == "shared":
        queue, allocator = opencl.queue, tools.SVMAllocator(context, alignment=64)
    else:
        queue = cl.CommandQueue(context, properties=opencl.runtime._OUT_OF_ORDER)
        allocator = tools.MemoryPool(tools.ImmediateAllocator(queue))
    operator = ps.Pool("max", 3, 1, 1, layout="CHW")
    arrays = [support.sample((16, 128, 128), np.float32, seed) for seed in range(4)]
    there = [cl.array.to_device(queue, x, allocator) for x in arrays]
    for result, x in zip([operator.grad(x, x) for x in there * 5], arrays * 5, strict=True):
        support.assert_same(result.get(), operator.grad(x, x))


def test_a_device_with_small_groups(opencl, python):
    script = "print(ps.max_pool(np.arange(1000.0), 2, backend='opencl').sum())"
    assert python(script, POCL_MAX_WORK_GROUP_SIZE=8) == "250000.0"


def test_bad_indices_on_the_host_are_always_refused(opencl):
    y, indices = opencl.put(np.float32([1, 2, 3])), np.array([4, 1, -7])
    with pytest.raises(ps.PoolError, match="must be -1 or lie in"):
        ps.max_unpool(y, indices, 4, check_indices=False)


def test_a_device_without_float64_names_it_and_needs_it_for_no_integer_average(opencl):
    for dtype in (np.uint8, np.int32, np.uint64, np.float16):
        code = ps.Pool("avg", 40, 1, 20).explain(opencl.put(np.zeros((90, 90), dtype)), code=True)
        assert "double" not in code
        assert "cl_khr_fp16" not in code
    queue = opencl.runtime.OpenCLQueue()
    queue._device = SimpleNamespace(name="Mali", extensions="cl_khr_fp16")
    with pytest.raises(ps.PoolError, match="Mali lacks cl_khr_fp64"):
        queue.compile(SimpleNamespace(uses_float64=True), ())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ps.max_pool(x, 2, axes=1, backend="cpu"), "never moved unasked"),
        (
            lambda x: ps.max_pool(x, 2, axes=1, out=np.zeros((2, 4, 8), "f4")),
            "must be on the device",
        ),
        (lambda x: ps.max_pool(x, 2, axes=1, out=x), "must be the result's shape"),
        (lambda x: ps.max_pool(x.with_queue(None), 2, axes=1), "has no queue"),
        (lambda x: ps.max_pool(x.view(">f4"), 2, axes=1), "byte-swapped"),
        (lambda x: ps.max_pool(x.view(np.complex64), 2, axes=1), "x.dtype"),
        (lambda x: ps.max_pool(x, 9, axes=1), "no window fits"),
        (lambda x: np.asarray(ps.lazy(x) + 1), "is in opencl memory"),
        (ps.sparse.from_dense, "runs only on the CPU"),
        (lambda x: ps.Pool("max", 2, backend="metal"), "backend='metal'"),
    ],
)
def test_errors_name_their_cause(opencl, call, message):
    with pytest.raises(ps.PoolError, match=message):
        call(opencl.put(X))


REFUSED = """
try:
    ps.max_pool(np.zeros(4), 2, backend="opencl")
except ps.PoolError as error:
    print(error)
"""


def test_a_missing_device_or_package_is_an_error(opencl, python):
    assert "no OpenCL device was found" in python(REFUSED, PYOPENCL_CTX="no such platform")
    assert "needs poolsmith[opencl]" in python(
        "import sys; sys.modules['pyopencl'] = None" + REFUSED
    )


@pytest.mark.slow
def test_more_than_2_to_the_31_elements(opencl):
    size = 2**31 + 4096
    if opencl.queue.device.max_mem_alloc_size < size:
        pytest.skip("the device cannot allocate so much")
    x = opencl.cl.array.empty(opencl.queue, size, np.uint8)
    opencl.cl.enqueue_fill_buffer(opencl.queue, x.data, np.uint64(0), 0, size)
    x[size - 5 : size - 4] = np.uint8([9])
    y, indices = ps.max_pool(x, 1, 4099, [(-(size - 5) % 4099, 0)], return_indices=True)
    assert (y.get()[-1], indices.get()[-1], y.get().sum()) == (9, size - 5, 9)


def test_oclgrind_finds_no_race_and_no_stray_access(opencl):
    support.require(["oclgrind"])
    # Oclgrind gets the wrong sign from some optimised vector comparisons.
    checks = "--data-races", "--uniform-writes", "--build-options", "-cl-opt-disable"
    command = [
        "oclgrind",
        *checks,
        sys.executable,
        "-Wignore",
        "-m",
        "tests.devices.under_oclgrind",
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    ours, _, control = done.stderr.partition("control\n")
    assert (done.returncode, re.sub(r"\d+ warnings? generated.\n", "", ours)) == (0, "")
    assert "Invalid read" in control
