"""Ordinary variations of an array give the result of a clean one."""

import array
import pickle
import tracemalloc
from collections import deque

import ml_dtypes
import numpy as np
import pytest
import torch
import xarray as xr
from astropy.utils.masked import Masked

import poolsmith as ps
from tests import oracle, support

X = support.sample((3, 10, 12, 20), np.float32)
CALL = {"kernel": 3, "stride": 2, "padding": 1, "axes": (1, 2)}


class OnlyDLPack:
    def __init__(self, wrapped):
        self._wrapped, self.__dlpack_device__ = wrapped, wrapped.__dlpack_device__

    def __dlpack__(self, **options):
        return self._wrapped.__dlpack__(**options)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def packed_field(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


KINDS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "sliced channels": lambda x: np.concatenate([x, x], axis=-1)[..., 20:],
    "every other": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "unaligned and read-only": unaligned,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "field of packed records": packed_field,
    "unpickled": lambda x: pickle.loads(pickle.dumps(x)),
    "masked nowhere": lambda x: np.ma.masked_array(x, False),
    "memoryview": memoryview,
    "torch": torch.from_numpy,
    "dlpack": OnlyDLPack,
}


@pytest.mark.parametrize("op", ["max", "avg"])
@pytest.mark.parametrize("kind", KINDS)
def test_kind(kind, op):
    for _ in range(2):
        result = ps.pool(KINDS[kind](X), op, **CALL)
        assert type(result) is np.ndarray
        support.assert_same(result, oracle.pool(X, op, *list(CALL.values())[:3], axes=(1, 2)))


OPERATOR = ps.Pool("max", **CALL)
FUNCTIONS = {
    "adaptive": lambda x: ps.adaptive_pool(x, "avg", (3, 5), axes=(1, 2)),
    "global": lambda x: ps.global_pool(x, "sum", axes=(1, 2)),
    "lp": lambda x: ps.lp_pool(x, **CALL, p=1, pad_mode="reflect"),
    "indices": lambda x: ps.min_pool(x, **CALL, return_indices=True)[1],
    "operator": OPERATOR,
    "gradient": lambda x: OPERATOR.grad(x, OPERATOR(X)),
    "upstream": lambda x: ps.Pool("sum", 3, 1, 1, axes=(1, 2)).grad(X, x),
    "unpool": lambda x: ps.max_unpool(x, (X * 4).astype(int) % 9, 3, axes=(1, 2)),
}


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_kind_in_every_function(kind, function):
    support.assert_same(FUNCTIONS[function](KINDS[kind](X)), FUNCTIONS[function](X))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_masks_are_refused_by_every_function(function):
    with pytest.raises(ps.PoolError, match="mask"):
        FUNCTIONS[function](np.ma.masked_less(X, 0))


@pytest.mark.parametrize("wrap", [np.asanyarray, xr.DataArray, list])
def test_another_librarys_mask_is_refused_too(wrap):
    with pytest.raises(ps.PoolError, match="masked elements"):
        ps.max_pool(wrap(Masked(np.ones((2, 2)), mask=np.eye(2, dtype=bool))), 2)
    assert ps.max_pool(wrap(Masked(np.ones((2, 2)))), 2) == 1


def test_what_is_only_named_mask_is_none():
    assert ps.max_pool(xr.DataArray([1, 2], {"mask": [True, False]}), 2) == 2
    assert ps.max_pool(xr.DataArray([1, 2]).to_series(), 2) == 2


@pytest.mark.parametrize(
    ("layout", "axes"), [("tczyx", (2, 3, 4)), ("YXS", (0, 1)), ("Nhwc", (1, 2))]
)
def test_a_layout_has_any_case_and_may_name_samples(layout, axes):
    x = support.sample((4,) * len(layout), np.uint8)
    support.assert_same(ps.max_pool(x, 2, layout=layout), ps.max_pool(x, 2, axes=axes))


def test_python_sequences():
    assert ps.max_pool([[1, 5], [7, 2]], (1, 2)).tolist() == [[5], [7]]
    assert ps.avg_pool(array.array("d", [1, 2, 3, 5]), 2).tolist() == [1.5, 4]


def test_memory_mapped_input_and_output(tmp_path):
    np.save(tmp_path / "x.npy", X)
    expected = ps.max_pool(X, **CALL)
    out = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", X.dtype, expected.shape)
    assert ps.max_pool(np.load(tmp_path / "x.npy", mmap_mode="r"), **CALL, out=out) is out
    support.assert_same(np.load(tmp_path / "y.npy"), expected)


@pytest.mark.parametrize("axis", range(4))
def test_zero_strides(axis):
    x = np.broadcast_to(X.take([0], axis), X.shape)
    support.assert_same(ps.avg_pool(x, **CALL), ps.avg_pool(x.copy(), **CALL))


def test_overlapping_strides():
    x = np.lib.stride_tricks.sliding_window_view(X.ravel()[:90], 40)
    support.assert_same(ps.max_pool(x, 3, 2, 1), oracle.pool(x, "max", 3, 2, 1, axes=(0, 1)))


def test_any_nonzero_byte_is_true():
    x = np.array([0, 0, 2, 255], np.uint8).view(bool)
    assert ps.max_pool(x, 2).view(np.uint8).tolist() == [0, 1]
    assert ps.sum_pool(x, 2).tolist() == [0, 2]


def test_bfloat16_tensor():
    result = ps.max_pool(torch.from_numpy(X).bfloat16(), **CALL)
    support.assert_same(result, ps.max_pool(X.astype(ml_dtypes.bfloat16), **CALL))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ma.masked_equal([1, 2], 2), "drop the mask"),
        ([np.ma.masked_equal([1, 2], 2)] * 2, "drop the mask"),
        (deque([np.ma.masked_equal([1, 2], 2)] * 2), "drop the mask"),
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.ones(2, dtype=torch.bfloat16, requires_grad=True), "detach"),
        (torch.ones(2, device="meta"), "cannot be read"),
        (type("Lazy", (), {"__dask_graph__": lambda self: {}})(), "Dask"),
    ],
    ids=range(7),
)
def test_refused_rather_than_silently_changed(x, message):
    with pytest.raises(ps.PoolError, match=message):
        ps.max_pool(x, 2)


def test_empty_unpooled_axis():
    assert ps.max_pool(np.empty((0, 2**40), np.uint8), 2, axes=1).shape == (0, 2**39)
    for _ in range(2):
        assert ps.max_pool(X[:0], **CALL).shape == (0, 5, 6, 20)
        assert ps.avg_pool(X[..., :0], **CALL).shape == (3, 5, 6, 0)


def test_empty_pooled_axis_with_pads_gives_empty_windows():
    assert ps.max_pool(np.zeros((2, 0)), 2, 1, 1, axes=1).tolist() == [[-np.inf]] * 2


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (0, 3, 1, 2), (2, 0, 3, 1)])
def test_result_follows_memory_order(order):
    x, _ = support.laid_out(X.shape, X.dtype, order)
    result = ps.max_pool(x, **CALL)
    assert result.transpose(order).flags.c_contiguous
    assert result.flags.writeable


def peak_beyond_out(x, kernel, axes):
    out = ps.avg_pool(x, kernel, 1, axes=axes, threads=1)
    ps.avg_pool(x, kernel, 1, axes=axes, threads=1, out=out)
    tracemalloc.start()
    ps.avg_pool(x, kernel, 1, axes=axes, threads=1, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("kind", ["fortran", "sliced channels", "reversed", "byte-swapped"])
@pytest.mark.parametrize("axes", [(1, 2), (2, 3)])
@pytest.mark.parametrize("kernel", [3, 15])
def test_no_copy_is_made(kind, axes, kernel):
    x = KINDS[kind](np.ones((3, 100, 120, 20), np.float32))
    assert peak_beyond_out(x, kernel, axes) < x.nbytes / 8


@pytest.mark.parametrize("kernel", [3, 9, 31, 201])
def test_scratch_is_about_a_window_of_rows(kernel):
    x = np.ones((700, 1500), np.float32)
    assert peak_beyond_out(x, kernel, (0, 1)) < (kernel + 16) * x[0].nbytes * 1.1


@pytest.mark.parametrize(
    "layout",
    [
        {"gaps": [0, 0, 0, 7]},
        {"order": (3, 2, 1, 0)},
        {"steps": [1, -1, 2, -3]},
        {"steps": [1, 1, 1, 2]},
    ],
)
@pytest.mark.parametrize("dtype", [X.dtype, X.dtype.newbyteorder()])
def test_strided_or_swapped_out(layout, dtype):
    expected = ps.avg_pool(X, **CALL)
    for _ in range(2):
        out, _ = support.laid_out(expected.shape, dtype, **layout)
        assert ps.avg_pool(X, **CALL, out=out) is out
        np.testing.assert_array_equal(out, expected)


def test_swapped_result_dtype():
    result = ps.max_pool(X, **CALL, dtype=">f8")
    assert result.dtype == ">f8"
    assert ps.max_pool(np.asfortranarray(X), **CALL, dtype=">f8").flags.f_contiguous
    with pytest.raises(ps.PoolError, match="memory"):
        ps.max_pool(X, 1, padding=2**20, axes=(1, 2), dtype=">f8")
    np.testing.assert_array_equal(result, ps.max_pool(X, **CALL))


@pytest.mark.parametrize("shift", [-499, -1, 0, 1, 499])
def test_out_may_overlap_x(shift):
    memory = support.sample(1500, np.float32)
    x, out = memory[500:1000], memory[500 + shift : 1000 + shift]
    # The same call without an overlap is remembered first.
    expected = ps.avg_pool(x, 9, 1, 4, out=np.empty_like(x))
    support.assert_same(ps.avg_pool(x, 9, 1, 4, out=out), expected)


@pytest.mark.slow
def test_more_than_two_to_the_31_elements():
    # Untouched zero pages take no memory.
    x = np.zeros((2**15 + 8, 2**16), np.uint8)
    x[-1, -1], x[-3, 5] = 7, 9
    result = ps.max_pool(x, (2, 4096))
    assert (result[-1, -1], result[-2, 0], result.sum()) == (7, 9, 16)
    assert ps.global_pool(x, "sum").item() == 16
