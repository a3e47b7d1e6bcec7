import copy
import pickle
import threading

import numpy as np
import pytest

import poolsmith as ps
from tests import oracle, support

X = support.sample((2, 3, 9, 20), np.float32)
NCHW = {"layout": "NCHW"}


def test_the_chain_of_the_manual():
    other, scale = X[::-1] * 2, np.float32([1, -2, 3])[:, None, None]
    inner = (ps.lazy(X) * scale + ps.lazy(other)).maximum(0).pad(1, axes=(2, 3))
    e = inner.pool("max", 3, stride=2, **NCHW) * 0.5
    padded = np.pad(np.maximum(X * scale + other, 0), [(0, 0), (0, 0), (1, 1), (1, 1)])
    expected = oracle.pool(padded, "max", 3, 2, axes=(2, 3)) * 0.5
    assert isinstance(e, ps.Expression)
    assert (e.shape, e.dtype, e.ndim, e.size) == (expected.shape, np.float32, 4, expected.size)
    support.assert_same(e.eval(), expected)
    support.assert_same(np.asarray(e), expected)


def test_arrays_are_read_at_each_eval_and_never_before():
    x = np.ones((2, 2))
    e = ps.lazy(x) + 1
    x[...] = 5
    assert e.eval().tolist() == [[6, 6]] * 2
    x.resize(4, refcheck=False)
    x[0] = 7
    assert e.eval().tolist() == [[8, 6], [6, 6]]


def test_a_field_of_packed_records_is_read_at_eval_too():
    records = np.zeros((2, 3), [("tag", "u1"), ("value", "f4")])
    e = ps.lazy(records["value"].T) * 1e300
    records["value"] = [1, -1, 1]
    assert e.eval().tolist() == [[np.inf] * 2, [-np.inf] * 2, [np.inf] * 2]


def test_numpy_functions_stay_lazy_or_evaluate():
    e = ps.lazy(X)
    for function in (
        lambda v: X + v,
        lambda v: np.float32(2) / (abs(v) + 1),
        lambda v: [1.0] * 20 - v,
        lambda v: np.where(X > 0, v, -1),
        lambda v: np.where(v, 1, 2.5),
        lambda v: np.clip(v, None, 3),
        lambda v: np.clip(X, v * 0 - 1, 2),
        lambda v: np.astype(v, np.int16),
        lambda v: v.astype(np.int8).clip(-500 if np.__version__[:4] != "2.0." else -128, 7),
        lambda v: (v > 0) ** 2,
        lambda v: 2 ** v.astype(int).clip(0, 9),
    ):
        assert isinstance(function(e), ps.Expression)
        support.assert_same(function(e).eval(), function(X))
    support.assert_same(e.where(X > 0, 7).eval(), np.where(X > 0, X, 7))
    assert np.shape(e) == X.shape
    assert np.sum(e + 1) == (X + 1).sum()
    support.assert_same(np.concatenate([e, e * 2]), np.concatenate([X, X * 2]))
    support.assert_same(ps.max_pool(-e, 2, **NCHW), -ps.min_pool(X, 2, **NCHW))


QUANT = {"quant": ps.Quant(0.5, 3), "out_quant": ps.Quant(0.25, 9)}


@pytest.mark.parametrize(
    ("dtype", "op", "options"),
    [
        (np.float32, "max", {"dilation": 2, "ceil_mode": True, "stride": (2, 3)}),
        (np.float32, "min", {"output_size": (6, 9), "threads": 2}),
        (np.float32, "mean", {"padding": "same", "count_include_pad": True, "stride": 2}),
        (np.float32, "avg", {"padding": 2, "pad_mode": "constant", "pad_value": 4, "divisor": 8}),
        (np.float16, "lp", {"p": 3, "clamp": (1, 60), "dtype": np.float64}),
        (np.int16, "avg", {"rounding": "floor", "padding": [(0, 2), 1], "pad_mode": "reflect"}),
        (np.uint8, "sum", {"axes": 1, "layout": None, "stride": 1, "padding": 1}),
        (np.uint8, "avg", QUANT),
        (np.uint8, "avg", QUANT | {"compat": "onnxruntime", "padding": 1}),
        (np.int8, "max", {"return_indices": True, "padding": 1, "pad_mode": "edge"}),
        (np.float64, "min", {"return_indices": "window", "nan": "skip"}),
    ],
)
def test_pool_takes_every_option(dtype, op, options):
    x, options = support.sample(X.shape, dtype, special=0.02), NCHW | options
    inner = ps.lazy(x).maximum(x[0, 0, 0]).pad([(1, 0), (0, 2)], axes=(2, 3))
    results, expected = inner.pool(op, 3, **options), ps.pool(inner.eval(), op, 3, **options)
    pairs = (
        zip(results, expected, strict=True)
        if "return_indices" in options
        else [(results, expected)]
    )
    for result, wanted in pairs:
        support.assert_same(result.eval(), wanted)
        support.assert_same(
            result.crop((1, 2), axes=(2, 3), offset=1).eval(), wanted[..., 1:2, 1:3]
        )


def test_global_and_adaptive_pooling():
    e, x = ps.lazy(X).pad(1, **NCHW) * 2, np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 1)]) * 2
    support.assert_same((e - e.global_pool("max", **NCHW)).eval(), x - x.max((2, 3), keepdims=True))
    expected = ps.adaptive_pool(x, "sum", (4, 7), **NCHW)
    support.assert_same(e.adaptive_pool("sum", (4, 7), **NCHW).eval(), expected)
    support.assert_same(
        e.adaptive_pool("sum", (4, 7), **NCHW).crop(2, **NCHW).eval(), expected[..., 1:3, 2:4]
    )


@pytest.mark.parametrize("mode", support.FILLS)
def test_wide_pads(mode):
    x, pads = support.sample((45, 50), np.int16), [(40, 130), (100, 35)]
    e, padded = (ps.lazy(x) + 1).pad(pads, mode=mode), np.pad(x + 1, pads, mode)
    support.assert_same(e.eval(), padded)
    support.assert_same(e.pad(70, mode="reflect").eval(), np.pad(padded, 70, "reflect"))
    for options in ({}, {"count_include_pad": True}, {"pad_mode": "wrap"}):
        expected = ps.avg_pool(padded, 3, 1, 1, **options)
        support.assert_same(e.pool("avg", 3, 1, 1, **options).eval(), expected)


def test_crop_is_centred_unless_told_otherwise():
    e = ps.lazy(np.arange(7))
    assert e.crop(2).eval().tolist() == [2, 3]
    assert e.crop(2, 5).eval().tolist() == [5, 6]


def test_empty_and_scalar_results():
    empty = ps.lazy(np.zeros((0, 4), np.int8))
    assert (empty + 1).pool("max", 2, axes=1).eval().shape == (0, 2)
    assert (empty + 1).pad([1, 0], value=7).eval().tolist() == [[7] * 4] * 2
    assert (empty + 1).pool("sum", 1, padding=1, axes=0).eval().tolist() == [[0] * 4] * 2
    support.assert_same((ps.lazy(3) * 2.5).eval(), np.array(7.5))


def test_the_result_lies_as_its_largest_array_does():
    last = np.moveaxis(np.moveaxis(X, 1, -1).copy(), -1, 1)
    for e in (np.ones((3, 1, 1)) * ps.lazy(last), ps.lazy(last).pool("max", 2, **NCHW) + 1):
        assert np.moveaxis(e.eval(), 1, -1).flags.c_contiguous


@pytest.mark.parametrize(
    "layout", [{}, {"gaps": [0, 1, 2, 3]}, {"order": [3, 1, 0, 2]}, {"steps": [1, -1, 1, 2]}]
)
@pytest.mark.parametrize("order", "<>")
def test_out_may_lie_anyhow(layout, order):
    e = (ps.lazy(X) * 2).pool("max", 3, 2, **NCHW).pad(1, **NCHW)
    out, memory = support.laid_out(e.shape, f"{order}f4", **layout)
    assert e.eval(out) is out
    np.testing.assert_array_equal(out, e.eval())
    out[...] = np.full(4, support.POISON, np.uint8).view(out.dtype)
    assert (memory == support.POISON).all()


def test_out_may_be_an_operand():
    x = support.sample(1003, np.float32, special=0.01)
    expected = oracle.pool(x * 2, "max", 3, 1, 1, axes=[0]) + x
    e = (ps.lazy(x) * 2).pool("max", 3, 1, 1) + x
    support.assert_same(e.eval(out=x), expected)


def test_an_expression_can_be_copied_pickled_and_shared_among_threads():
    e = (ps.lazy(X[:, ::-1, ::2]) * 3 + X[:, :, :5]).pool("avg", 2, **NCHW)
    results = [copy.deepcopy(e).eval(), pickle.loads(pickle.dumps(e)).eval()]
    threads = [threading.Thread(target=lambda: results.append(e.eval())) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 10
    for result in results:
        support.assert_same(result, ps.avg_pool(X[:, ::-1, ::2] * 3 + X[:, :, :5], 2, **NCHW))


E, BYTES = ps.lazy(X), ps.lazy(np.uint8([1, 2]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: E + np.ones(3), r"shapes \(2, 3, 9, 20\) and \(3,\) cannot be broadcast"),
        (lambda: E + 1j, "operand.dtype"),
        (lambda: E * "2", "operand.dtype"),
        (lambda: E + None, "operand.dtype"),
        (lambda: ps.lazy(["a"]), "x.dtype"),
        (lambda: E + np.ma.masked_array(1.0, True), "mask"),
        (lambda: BYTES + 256, "256: uint8 cannot hold it"),
        (lambda: np.where(BYTES, BYTES, -1), "uint8 cannot hold it"),
        (lambda: BYTES.astype(int) ** -1, "no negative power"),
        (lambda: (E > 0) - (E > 1), "subtract of bool and bool"),
        (lambda: E & 1, "bitwise_and of float32 and int"),
        (lambda: np.sin(E), "numpy.sin cannot be fused"),
        (lambda: np.add.reduce(E), "not elementwise"),
        (lambda: np.add(E, 1, out=np.empty_like(X)), r"eval\(out="),
        (lambda: np.copyto(E, 5), "cannot write into an expression"),
        (lambda: E[0], "use crop"),
        (lambda: E.astype(complex), "dtype="),
        (lambda: E.where(E, 0), "must be bool"),
        (lambda: E if E > 0 else 0, "numpy.where"),
        (lambda: E.pad(1), "say which to pad"),
        (lambda: E.pad(-1, axes=0), "at least 0"),
        (lambda: E.pad(1, axes=0, mode="ignore"), "mode='ignore'"),
        (lambda: E.pad(1, axes=0, mode="edge", value=2), "only with mode='constant'"),
        (lambda: BYTES.pad(1, value=-1), "uint8 cannot hold it"),
        (lambda: ps.lazy([]).pad(1, mode="wrap"), "nothing to repeat"),
        (lambda: E.crop(10, **NCHW), "10 cells overrun axis 2, which has 9"),
        (lambda: E.crop(4, 6, **NCHW), "from offset 6 overrun"),
        (lambda: E.pool("max", 10, **NCHW), "no window fits"),
        (lambda: [E.pool("max", k, **NCHW) for k in (2, 2.0)], "must be an integer"),
        (lambda: E.pool("max", {2: 2}, **NCHW), "must be an integer"),
        (lambda: E.pool("max", 2, threads=0, **NCHW), "threads=0"),
        (lambda: E.pool("max", 2, out=X, **NCHW), r"pass it to eval\(\)"),
        (lambda: E.unpool(X), "gradient of a pooling"),
        (lambda: E.pool("max", 2, **NCHW).unpool(X), "grad_output.shape"),
        (lambda: E.pool("max", 1, **NCHW).unpool(X, ties="last"), "ties='last'"),
        (lambda: BYTES.pool("max", 1).unpool([1, 2]), "only floats"),
        (lambda: E.eval(np.empty(X.shape)), "out.dtype"),
        (lambda: E.eval(threads=True), "threads=True"),
        (
            lambda: (ps.lazy(np.broadcast_to(1, (2**20, 1))) + np.zeros(2**21, bool)).eval(),
            "memory",
        ),
    ],
)
def test_errors_name_their_cause(build, message):
    with pytest.raises(ps.PoolError, match=message):
        build()
