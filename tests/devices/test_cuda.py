"""What can be seen of the CUDA back end with no GPU."""

import ctypes
import gc
import re
import weakref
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
    # A float32 mean has more code after its result is stored, which repairs an overflow.
    usual = ptx.split("st.global")[0] if dtype == np.float32 else ptx
    assert set(re.findall(r"ld\.global\.nc\.(v?\d?)\.?[a-z](\d+)", usual)) == {("v4", "32")}
    assert not re.search(r"\b(atom|red)\.|\.local\b", ptx)


def test_arrays_stay_on_their_stream_and_nothing_waits_or_is_copied(emulated):
    emulation, x = emulated.emulation, emulated.put(support.sample((4, 9, 9), np.float32))
    mean, best = (
        ps.Pool("avg", 3, 2, 1, layout="CHW"),
        ps.Pool("max", 3, layout="CHW", return_indices=True),
    )

    def work():
        mean.grad(x, mean(x))
        best.unpool(*best(x), 9, check_indices=False)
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


class Foreign:
    """A CUDA array of another library. NumPy makes its DLPack capsule."""

    def __init__(self, host):
        self.host = host

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        return self.host.__dlpack__(**options)

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=lambda array: Foreign(array.host))


class LikeJax(Foreign):
    """It is immutable, has DLPack 0 only, and narrows what it is given to 32 bits."""

    def __dlpack__(self, **_):
        return self.host.__dlpack__()

    @property
    def __cuda_array_interface__(self):
        return {"data": (self.host.ctypes.data, True)}

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=lambda a: LikeJax(a.host.astype(f"{a.dtype.kind}4")))


def test_another_librarys_array_comes_back_as_one_of_its_own(emulated):
    result = ps.max_pool(Foreign(np.arange(4)), 2)
    assert (type(result), result.host.tolist()) == (Foreign, [1, 3])


def test_a_result_is_never_narrowed_with_loss(emulated):
    x = LikeJax(np.int32([2**31 - 1, 5]))
    for call in (lambda: ps.sum_pool(x, 2), lambda: (ps.lazy(x) / 3).eval()):
        with pytest.raises(ps.PoolError, match=r"would cut to \w+32.*jax_enable_x64"):
            call()
    assert ps.sum_pool(x, 2, dtype=np.int32).host == 2**31 - 1
    assert [each.host for each in ps.min_pool(x, 2, return_indices=True)] == [5, 1]


@pytest.mark.skipif(np.__version__.startswith("2.0."), reason="NumPy 2.0 has no DLPack 1")
def test_out_must_be_offered_for_writing(emulated):
    x, out = emulated.put(np.int32([1, 2])), np.int32([0])
    for refused in (LikeJax(out), Foreign(np.broadcast_to(out, 1))):
        with pytest.raises(ps.PoolError, match="out is read-only"):
            ps.max_pool(x, 2, out=refused)
    assert out == 0
    ps.max_pool(x, 2, out=Foreign(out))
    assert out == 2


def test_another_librarys_array_lives_until_its_kernel_has_run(emulated):
    emulation, own = emulated.emulation, emulated.put(np.arange(4))
    busy, memory = ctypes.c_long.in_dll(emulation.driver(), "busy"), np.arange(4)
    busy.value, is_alive = 1, weakref.ref(memory)
    ps.max_pool(Foreign(memory), 2)
    del memory
    ps.max_pool(own, 2)
    busy.value, waited = 0, is_alive() is not None
    ps.max_pool(own, 2)
    assert (waited, is_alive(), emulation.counter("events")) == (True, None, 0)


def test_a_captured_graph_cannot_check_indices(emulated):
    capturing = ctypes.c_long.in_dll(emulated.emulation.driver(), "capturing")
    y, capturing.value = emulated.put(np.arange(2)), 1
    try:
        with pytest.raises(ps.PoolError, match="check_indices=False"):
            ps.max_unpool(y, y, 4)
    finally:
        capturing.value = 0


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
