"""What every back end must do alike."""

import numpy as np
import pytest

import poolsmith as ps
from examples import reducers
from poolsmith.arithmetic.ufuncs import NAMES
from poolsmith.schedule.device import choose, scatter
from tests import oracle, support
from tests.devices.problems import Problems, assert_close
from tests.lazy.test_ufuncs import operands_for

COUNTS = {"values": 24, "indices": 8, "quantized": 12, "gradient": 8, "expression": 16}


@pytest.mark.parametrize(("kind", "seed"), [(k, s) for k, n in COUNTS.items() for s in range(n)])
def test_random_problems(on, kind, seed):
    getattr(Problems(seed, on), kind)()


def same_as_the_cpu(on, function, *arrays):
    support.assert_same(on.get(function(*map(on.put, arrays))), function(*arrays))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("compat", ["litert", "torch", "onnxruntime", "acl"])
def test_each_runtimes_average(on, compat, layout):
    x = support.sample((2, 18, 19, 20), np.uint8 if layout == "NCHW" else np.int8)
    operator = ps.Pool("avg", 3, 2, layout=layout, compat=compat, quant=ps.Quant(0.07, 9))
    same_as_the_cpu(on, operator, x)


@pytest.mark.parametrize(
    "op",
    [
        reducers.product,
        reducers.value_range,
        ps.Reducer(identity=0, combine=lambda a, b: a * 2 - b, ordered=True),
    ],
    ids=["product", "range", "ordered"],
)
def test_custom_reducers(on, op):
    x = (support.sample((3, 9, 21), np.float32) // 20).astype(np.float64)
    same_as_the_cpu(on, ps.Pool(op, 3, 2, 1, layout="CHW"), x)


@pytest.mark.parametrize("p", [2, 3.5])
def test_norms(on, p):
    x, operator = support.sample((9, 21, 8), np.float32), ps.Pool("lp", 3, 2, p=p, layout="HWC")
    assert_close(on.get(operator(on.put(x))), operator(x), operator(x))


@pytest.mark.parametrize(
    ("shape", "axes"), [((3, 5, 70, 90), (2, 3)), ((2, 61, 67, 12), (1, 2)), ((300_001,), 0)]
)
def test_large_windows(on, shape, axes):
    x = np.random.default_rng(0).standard_normal(shape, np.float32) + 1
    exact, sizes = (a.sum(axes, np.float64, keepdims=True) for a in (x, abs(x)))
    assert_close(on.get(ps.global_pool(on.put(x), "sum", axes=axes)), exact.astype(x.dtype), sizes)
    codes = (x * 40).astype(np.int8)
    same_as_the_cpu(
        on, lambda a: ps.global_pool(a, "max", axes=axes, return_indices=True)[1], codes
    )


@pytest.mark.parametrize("number", range(0, len(NAMES), 2))
def test_elementwise_functions_on_awkward_values(on, number):
    function = getattr(np, sorted(NAMES)[number])
    dtypes = [*support.DTYPES[number // 2 % len(support.DTYPES) :], np.dtype(np.int16)]
    for dtype in dtypes:
        try:
            function(*[ps.lazy(np.ones(1, dtype))] * function.nin)
        except ps.PoolError:
            continue
        same_as_the_cpu(
            on, lambda *a: function(*map(ps.lazy, a)).eval(), *operands_for(function, dtype)
        )
        return
    pytest.fail("it takes none of the dtypes")


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_the_last_of_like_indices_wins_and_a_quantized_gap_is_real_zero(on, layout):
    y = support.sample((9, 11, 13), np.uint8)
    indices = np.random.default_rng(0).integers(-1, 6, y.shape)
    operator = ps.Pool("max", 2, layout=layout, quant=ps.Quant(1, 7))
    same_as_the_cpu(on, lambda *given: operator.unpool(*given, (2, 4)), y, indices)


def test_an_index_that_names_no_cell_is_an_error_unless_the_wait_is_declined(device):
    y, operator = device.put(np.float32([1, 2, 3])), ps.Pool("max", 2, padding=1)
    for bad in (np.int64([0, 4, -1]), np.int64([0, -2, -1]), np.uint8([1, 2, 255])):
        with pytest.raises(ps.PoolError, match=f"indices={bad[1]}:"):
            operator.unpool(y, device.put(bad), 4)
        skipped = operator.unpool(y, device.put(bad), 4, check_indices=False)
        assert device.get(skipped).tolist() == [1, 0, 0, 0]
    with pytest.raises(ps.PoolError, match="indices=0: names no tap"):
        operator.unpool(y, device.put(np.uint8([0, 1, 0])), 4)


@pytest.mark.parametrize(
    ("shape", "window", "dtype"),
    [
        ((3, 9, 21, 1), (3, 2, 1), np.float32),
        ((2, 5, 6, 19), (2, 1), np.float64),
        ((5, 40, 40, 1), (40,), np.float32),
    ],
)
def test_a_mean_of_huge_values_is_finite_and_leaves_no_trace(device, shape, window, dtype):
    x, operator = support.noise(shape, dtype), ps.Pool("avg", *window, layout="NHWC")
    before = device.get(operator(device.put(x)))
    x[-1, -4:, -4:], x[-1, -4:, -2:] = np.finfo(dtype).max, np.finfo(dtype).min / 1.5
    after, sizes = device.get(operator(device.put(x))), operator(abs(x))
    assert np.isfinite(after).all()
    assert_close(after, operator(x), sizes)
    support.assert_same(after[sizes < 9], before[sizes < 9])


@pytest.mark.parametrize("steps", [(1, 1, 1), (2, 1, 3)])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_out_may_lie_in_any_way(on, order, steps):
    x, expected = (
        (x := support.sample((4, 10, 36), np.int16)),
        oracle.pool(x, "max", 2, axes=(1, 2)),
    )
    for call in (
        ps.max_pool,
        lambda a, k, axes, out: ps.lazy(a).pool("max", k, axes=axes).eval(out),
    ):
        out = on.put(support.laid_out(expected.shape, x.dtype, order, steps)[0])
        assert call(on.put(x), 2, axes=(1, 2), out=out) is out
        support.assert_same(on.get(out), expected)


def test_out_may_be_the_input(on):
    x = support.sample((40, 300), np.float32)
    for call in (
        lambda a: ps.max_pool(a, 3, 1, 1, out=a),
        lambda a: ps.lazy(a).pool("max", 3, 1, 1).eval(a),
    ):
        support.assert_same(on.get(call(on.put(x.copy()))), ps.max_pool(x, 3, 1, 1))


def test_empty_arrays(on):
    for shape, padding in (((0, 6), 0), ((3, 0), 2)):
        operator, x = ps.Pool("sum", 2, 1, padding, axes=1), np.zeros(shape, np.float32)
        same_as_the_cpu(on, operator, x)
        same_as_the_cpu(on, operator.grad, x, operator(x))


def test_subscripts_of_64_bits(device, monkeypatch):
    for module in (choose, scatter):
        monkeypatch.setattr(module, "fits_narrow", lambda *_: False)
    for seed in (1001, 1002):
        Problems(seed, device).indices()


def test_host_operands_join_those_on_the_device(device):
    x, scales = support.sample((6, 10, 12), np.float32), np.arange(6.0).reshape(6, 1, 1)
    for _ in range(2):
        scales[:] += 1
        same_as_the_cpu(
            device, lambda a: (ps.lazy(a) * scales - 1).pool("max", 2, layout="CHW").eval(), x
        )


def test_numpy_arrays_go_to_the_device_and_come_back(device):
    x = support.sample((5, 14, 18), np.int32).astype(">i4").T[::-1]
    options, out = {"layout": "HWC", "return_indices": True}, np.empty((9, 7, 5), np.int32)
    expected = ps.max_pool(x, 2, **options)
    y, indices = ps.max_pool(x, 2, **options, out=out, backend=device.name)
    assert y is out
    support.assert_same(y, expected[0].astype(np.int32))
    support.assert_same(indices, expected[1])
    assert indices.strides == expected[1].strides
    unpooled = [
        ps.max_unpool(y, indices, (18, 14), layout="HWC", backend=b) for b in (device.name, None)
    ]
    support.assert_same(*unpooled)
    support.assert_same((ps.lazy(x) >> 3).eval(backend=device.name), x >> 3)
    ones = ps.Pool("sum", 2, backend=device.name).grad(np.zeros(4), np.ones(2))
    support.assert_same(ones, np.ones(4))
