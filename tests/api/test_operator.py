import pickle
import re
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

import poolsmith as ps
from poolsmith.plan import kernels
from tests import support

OPERATORS = [
    ps.Pool("max", (3, 3), stride=2, padding=1, layout="NHWC"),
    ps.Pool("avg", 3, 1, [(0, 1), 2], axes=(2, -1), quant=ps.Quant(0.5, 200), dtype="uint8"),
    ps.Pool.adaptive("avg", (2, 3), layout="NCHW"),
    ps.Pool("sum", 7, layout="NCHW"),
]


@pytest.mark.parametrize("operator", OPERATORS, ids=repr)
def test_is_a_value(operator):
    copy = pickle.loads(pickle.dumps(operator))
    assert copy == operator == eval(repr(operator), dict(vars(ps)))
    assert len({copy, *OPERATORS}) == len(OPERATORS)
    with pytest.raises(FrozenInstanceError):
        operator.kernel = 5


def test_a_dtype_sets_it_apart():
    assert ps.Pool("max", 2) != ps.Pool("max", 2, dtype="f8") == ps.Pool("max", 2, dtype=float)


def test_does_not_keep_a_list_that_could_change():
    kernel = [2, 2]
    operator = ps.Pool("max", kernel)
    kernel[0] = 4
    assert operator == ps.Pool("max", np.array([2, 2]))


@pytest.mark.parametrize("operator", OPERATORS, ids=repr)
def test_no_batch_buffer_or_thread_count_compiles_again(operator):
    x = support.sample((300, 24, 7, 7), np.uint8)
    whole, compiles = operator(x), kernels._library.cache_info().misses
    assert whole.shape == operator.output_shape(x.shape)
    for batch, threads in ((0, 1), (1, 1), (2, 3), (37, None)):
        out = np.empty_like(whole[:batch])
        support.assert_same(operator(x[:batch].copy(), out, threads=threads), whole[:batch])
    assert kernels._library.cache_info().misses == compiles


def test_pools_between_channel_slices():
    x, joined = support.sample((2, 9, 9, 50), np.float32), np.zeros((2, 5, 5, 70), np.float32)
    OPERATORS[0](x[..., 3:43], out=joined[..., 20:60])
    support.assert_same(
        joined, np.pad(OPERATORS[0](x[..., 3:43].copy()), [(0, 0)] * 3 + [(20, 10)])
    )


@pytest.mark.parametrize(
    "bad",
    [
        {"kernel": 0},
        {"op": "median"},
        {"stride": (1, 2, 3), "layout": "HW"},
        {"layout": "NCQ"},
        {"axes": (1, 1)},
        {"clamp": (2, 1)},
        {"quant": ps.Quant(-1.0)},
        {"threads": 0},
        {"out": None},
    ],
)
def test_bad_options_are_refused_before_any_array_is_seen(bad):
    with pytest.raises(ps.PoolError, match=next(iter(bad))):
        ps.Pool(**{"op": "max", "kernel": 2} | bad)


def test_explain():
    x = np.zeros((1, 56, 56, 64), np.float32)
    text = OPERATORS[0].explain(x)
    assert re.search(r"Schedule: unrolled windows, \d+ lanes along channels", text)
    assert re.search(r"Vectors: \d+ bits", text)
    assert re.search(r"cycles .* looped taps", text)
    assert "poolsmith_kernel" in OPERATORS[0].explain(x, code=True).removeprefix(text)
