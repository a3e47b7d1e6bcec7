import inspect
import sys
import tracemalloc

import numpy as np
import pytest

import poolsmith as ps
from poolsmith.api.dense import dispatcher
from tests import oracle, support

X = support.sample((2, 3, 9, 10), np.int16)


@pytest.mark.parametrize("op", ["max", "min", "avg", "sum"])
def test_named_functions_pass_every_option_on(op):
    function = getattr(ps, f"{op}_pool")
    options = {"axes": (3, 2), "ceil_mode": True, "clamp": (-9000, 9000), "dtype": np.int32}
    options |= {"rounding": "floor"} | ({"count_include_pad": True} if op == "avg" else {})
    for extra in ({}, {"output_size": (2, 7)}, {"divisor": 5} if op == "avg" else {}):
        geometry = (3, 2), (3, 2), [(1, 2), 0], (2, 1)
        expected = oracle.pool(X, op, *geometry, **options, **extra)
        support.assert_same(function(X, *geometry, **options, **extra), expected)
    shared = inspect.signature(ps.pool).parameters
    assert all(p == shared[name] for name, p in inspect.signature(function).parameters.items())


@pytest.mark.parametrize(
    ("options", "axes"),
    [
        ({"layout": "NCHW"}, (2, 3)),
        ({"layout": "NHWC"}, (1, 2)),
        ({"layout": "XTYZ"}, (0, 2, 3)),
        ({"axes": -1}, (3,)),
        ({"axes": np.array([0, 2])}, (0, 2)),
    ],
)
def test_ways_to_name_axes(options, axes):
    support.assert_same(ps.pool(X, "mean", 2, **options), oracle.pool(X, "avg", 2, axes=axes))


def test_all_axes_are_pooled_when_that_is_unambiguous():
    assert ps.max_pool(X[0, 0, 0], 2).shape == (5,)
    assert ps.max_pool(X[0, 0], 2).shape == (4, 5)
    assert ps.max_pool(X, (1, 3, 2, 5)).shape == (2, 1, 4, 2)


@pytest.mark.parametrize("keepdims", [True, False])
@pytest.mark.parametrize("axes", [(2, 3), (1, 2), (0, 3), (0, 1, 2, 3)])
@pytest.mark.parametrize("op", ["max", "min", "sum"])
def test_global_pool_is_a_numpy_reduction(op, axes, keepdims):
    expected = np.asarray(getattr(X, op)(axes, keepdims=keepdims))
    for x in (X, np.asfortranarray(X)):
        support.assert_same(ps.global_pool(x, op, axes=axes, keepdims=keepdims), expected)
        out = np.empty_like(expected)
        support.assert_same(ps.global_pool(x, op, axes=axes, keepdims=keepdims, out=out), expected)


def test_a_list_that_changes_between_calls_is_read_again():
    kernel = [1, 1, 3, 2]
    assert ps.max_pool(X, kernel).shape == (2, 3, 3, 5)
    kernel[2] = 9
    assert ps.max_pool(X, kernel).shape == (2, 3, 1, 5)
    kernel = np.array(kernel)
    assert ps.max_pool(X, kernel).shape == (2, 3, 1, 5)
    kernel[3] = 10
    assert ps.max_pool(X, kernel).shape == (2, 3, 1, 1)


def test_short_lived_arguments_are_not_mistaken_for_one_another():
    x = np.arange(1000.0)
    for size in [*range(300, 320)] * 2:
        assert ps.max_pool(x, np.int64(size), clamp=(size + 0.5, None))[0] == size + 0.5


def test_equal_calls_share_one_launch_however_they_are_spelled():
    dispatcher().launches.clear()
    for kernel in ((2, 3), [2, 3], np.array([2, 3]), (np.int8(2), np.int64(3)), range(2, 4)):
        assert ps.max_pool(X, kernel, layout="".join(["NC", "HW"])).shape == (2, 3, 4, 3)
    assert len(dispatcher().launches) == 1


def test_enormous_windows_and_pads_cost_only_their_data():
    x, huge = np.array([3, 9, 4], np.uint8), 10**14
    assert ps.max_pool(x, huge, huge // 4, huge).tolist() == [0, 9, 9, 9, 9]
    assert ps.avg_pool(x, huge, 1, [(huge - 1, 0)]).tolist() == [3, 6, 5]
    assert ps.sum_pool(x, 2, huge, 0, huge, output_size=2).tolist() == [3, 0]
    counted = ps.avg_pool(x.astype(float), huge, 1, [(huge - 1, 0)], count_include_pad=True)
    assert counted.tolist() == [3 / huge, 12 / huge, 16 / huge]


def test_many_pooled_axes():
    x = support.sample((3,) * 9, np.float32)
    support.assert_same(ps.sum_pool(x, (2,) * 9, 1), oracle.pool(x, "sum", 2, 1, axes=range(9)))


@pytest.mark.parametrize("size", [4, 400])
def test_repeated_calls_leak_nothing(size):
    x = np.ones((size, size), np.float32)
    out = ps.avg_pool(x, 3, 1)
    watched = x, out, out.dtype, np.dtype(np.uint8), None

    def calls():
        for _ in range(200):
            ps.avg_pool(x, 3, 1)
            ps.avg_pool(x, 3, 1, out=out)
            ps.avg_pool(x, 41, 1, 20)

    calls()
    before = list(map(sys.getrefcount, watched))
    tracemalloc.start()
    calls()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 1000
    np.testing.assert_allclose(list(map(sys.getrefcount, watched)), before, rtol=0, atol=20)


def test_importing_loads_nothing_heavier_than_numpy(python):
    loaded = python("import sys; print(*sys.modules)").split()
    assert "numpy" in loaded
    assert not {"llvmlite", "platformdirs", "poolsmith.plan", "typer", "rich"} & set(loaded)
