"""What can be seen of the CUDA back end with no GPU."""

import ctypes
import gc
import re
from types import SimpleNamespace

import numpy as np
import pytest

import poolsmith as ps
from tests import support
from tests.devices import backends


def ptx_of(emulated, operator, x):
    source = operator.explain(emulated.put(x), code=True).split("\n\n", 1)[1]
    return emulated.emulation.compile_cuda(source, "sm_90", "PTX").decode()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("kernel", [2, 32])
def test_loads_have_16_bytes_and_nothing_is_atomic_or_spilled(emulated, kernel, layout, dtype):
    x = np.zeros((2, 32, 32, 32), dtype)
    ptx = ptx_of(emulated, ps.Pool("avg", kernel, layout=layout), x)
    assert set(re.findall(r"ld\.global\.nc\.(v?\d?)\.?[a-z](\d+)", ptx)) == {("v4", "32")}
    assert not re.search(r"\b(atom|red)\.|\.local\b", ptx)


def test_arrays_stay_on_their_stream_and_nothing_waits_or_is_copied(emulated):
    emulation, x = emulated.emulation, emulated.put(support.sample((4, 9, 9), np.float32))
    mean, best = (
        ps.Pool("avg", 3, 2, 1, layout="CHW"),
        ps.Pool("max", 3, layout="CHW", return_indices=True),
    )

    def work():
        mean.grad(x, mean(x))
        best.unpool(*best(x), 9)
        (ps.lazy(x) * 2).eval()
        return [emulation.counter(name) for name in ("copies", "waits", "launches")]

    before, after = work(), work()
    assert after[:2] == before[:2]
    assert after[2] >= before[2] + 6
    assert emulation.counter("last_stream") == emulation.STREAM


def test_devices_are_named(emulated):
    from poolsmith.runtime import cuda

    assert cuda.device_names() == ["Stand-in"]


def test_memory_for_numpy_arrays_is_given_back(emulated):
    held = emulated.emulation.counter("allocations")
    assert ps.max_pool(np.arange(4), 2, backend="cuda").tolist() == [1, 3]
    gc.collect()
    assert emulated.emulation.counter("allocations") == held


def test_another_librarys_array_comes_back_as_one_of_its_own(emulated):
    class Foreign(SimpleNamespace):
        def __dlpack_device__(self):
            return 2, 0

        def __array_namespace__(self):
            return SimpleNamespace(from_dlpack=lambda array: Foreign(host=array.host))

    result = ps.max_pool(Foreign(host=np.arange(4)), 2)
    assert (type(result), result.host.tolist()) == (Foreign, [1, 3])


def test_a_missing_driver_is_an_error(python):
    support.require(packages=["cuda"])
    if backends.has_gpu():
        pytest.skip("there is a driver")
    script = """
    try:
        ps.max_pool(np.zeros(4), 2, backend="cuda")
    except ps.PoolError as error:
        print(error)
    """
    assert "no CUDA device or no NVIDIA driver" in python(script)


def test_a_captured_copy_has_a_source_that_lasts(emulated):
    emulation, x = emulated.emulation, emulated.put(np.zeros(4, np.float32))
    capturing = ctypes.c_long.in_dll(emulation.driver(), "capturing")
    (ps.lazy(x) + np.float32([1, 2, 3, 4])).eval()
    copies, capturing.value = emulation.counter("copies"), 1
    (ps.lazy(x) + (given := np.float32([1, 2, 3, 4]))).eval()
    capturing.value, given[:] = 0, 0
    assert emulation.counter("copies") == copies + 1
    assert (
        ctypes.string_at(emulation.counter("last_source"), 16) == np.float32([1, 2, 3, 4]).tobytes()
    )


def test_an_array_that_is_reshaped_within_an_expression_is_refused(emulated):
    expression = ps.lazy(x := emulated.put(np.zeros((2, 6)))) + 1
    x.shape, x.strides = x.shape[::-1], x.strides[::-1]
    with pytest.raises(ps.PoolError, match="has changed since"):
        expression.eval()
