import pickle

import numpy as np
import pytest
import scipy.sparse
import torch

import poolsmith as ps
from tests import support

Pixels = ps.sparse.Pixels


def sparse_sample(shape, dtype):
    x = support.sample(shape, dtype, special=0.05)
    x[np.random.default_rng(1).random(shape) < 0.7] = 0
    return x


@pytest.mark.parametrize("dtype", support.DTYPES, ids=str)
def test_from_dense_and_back(dtype):
    x = sparse_sample((2, 5, 30, 3), dtype)
    for given in (
        x,
        np.asfortranarray(x),
        x if dtype.kind == "V" else x.astype(dtype.newbyteorder()),
    ):
        s = ps.sparse.from_dense(given)
        support.assert_same(s.coords, np.argwhere((x != 0).any(axis=-1)))
        support.assert_same(s.to_dense(), x)
    support.assert_same(
        ps.sparse.from_torch(s.to_torch()).to_dense()
        if dtype.name not in ("uint16", "uint32", "uint64")
        else pickle.loads(pickle.dumps(s)).to_dense(),
        x,
    )


def test_the_threshold_is_on_any_channels_magnitude():
    x = np.array([[[1, 0], [0, -2], [np.nan, 0], [-1.5, 1.5], [0, 0]]])
    assert ps.sparse.from_dense(x, 1.5).coords[:, 1].tolist() == [1, 2]
    assert len(ps.sparse.from_dense(x, -1).coords) == 5
    codes = np.int8([[[-128], [127], [-1], [0]]])
    for threshold, kept in ((0.5, 3), (127, 1), (127.9, 1), (300, 0), (np.inf, 0), (-0.5, 4)):
        assert len(ps.sparse.from_dense(codes, threshold).coords) == kept


def test_too_many_pixels_are_an_error_unless_a_policy_is_given():
    x = np.array([[0, 1, 0, 0, 0], [2, -3, 3, 3, np.nan]])[..., None]
    with pytest.raises(ps.PoolError, match="image 1 has 5 pixels"):
        ps.sparse.from_dense(x, max_pixels=3)
    assert ps.sparse.from_dense(x, max_pixels=3, overflow="first").coords[:, 1].tolist() == [
        1,
        0,
        1,
        2,
    ]
    assert ps.sparse.from_dense(x, max_pixels=3, overflow="largest").coords[:, 1].tolist() == [
        1,
        1,
        2,
        4,
    ]
    assert len(ps.sparse.from_dense(x, max_pixels=5).coords) == 6


def test_pixels_are_sorted_and_keep_copies():
    coords, features = np.uint8([[1, 200], [0, 3]]), np.array([5.0, 6.0])
    s = Pixels(coords, features, (2, 256))
    coords[:], features[:] = 0, 0
    assert (s.coords.tolist(), s.features.tolist(), s.shape) == (
        [[0, 3], [1, 200]],
        [[6], [5]],
        (2, 256, 1),
    )
    assert not s.coords.flags.writeable
    assert Pixels([], [], (2, 4, 4, 3)).to_dense().shape == (2, 4, 4, 3)


@pytest.mark.parametrize(
    "kind", [scipy.sparse.csr_matrix, scipy.sparse.csc_array, scipy.sparse.dok_array]
)
def test_scipy_matrices_are_images(kind):
    x = np.nan_to_num(sparse_sample((3, 6, 9), np.float32))
    s = ps.sparse.from_scipy([kind(image) for image in x])
    support.assert_same(s.to_dense(), x[..., None])
    support.assert_same(s.to_scipy(2).toarray(), x[2])
    support.assert_same(ps.sparse.from_scipy(kind(x[1])).to_scipy().toarray(), x[1])


def test_scipy_arrays_with_channels_and_with_duplicates():
    x = sparse_sample((6, 9, 3), np.int32)
    s = ps.sparse.from_scipy(scipy.sparse.coo_array(x), channels_last=True)
    support.assert_same(s.to_dense(), x[None])
    support.assert_same(s.to_scipy().toarray(), x)
    twice = scipy.sparse.coo_array(([1, 2], ([7, 7], [9, 9])), (10**6, 10**6))
    assert ps.sparse.from_scipy(twice).features.tolist() == [[3]]
    assert twice.nnz == 2


@pytest.mark.parametrize("sparse_dims", [3, 4])
def test_torch_tensors_with_dense_or_sparse_channels(sparse_dims):
    x = sparse_sample((2, 6, 9, 3), np.float32)
    s = ps.sparse.from_torch(torch.from_numpy(x).to_sparse(sparse_dims))
    support.assert_same(s.to_dense(), x)
    support.assert_same(s.to_torch().to_dense().numpy(), x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: Pixels([[0, 1], [0, 2], [0, 1]], [1, 2, 3], (1, 4)),
            r"\[0, 1\] twice, in rows 0 and 2",
        ),
        (lambda: Pixels([[0, 1], [0, 4]], [1, 2], (1, 4)), r"coords\[1\]=\[0, 4\]: lies outside"),
        (lambda: Pixels([[-1, 1]], [1], (1, 4)), "lies outside"),
        (lambda: Pixels([[0.0, 1.0]], [1], (1, 4)), "coords.dtype"),
        (lambda: Pixels([0, 1], [1], (1, 4)), "coords.shape"),
        (lambda: Pixels([[0, 1]], [1, 2], (1, 4)), "features.shape"),
        (lambda: Pixels([[0, 1]], [1j], (1, 4)), "features.dtype"),
        (lambda: Pixels([[0, 1]], [[1, 2]], (1, 4, 3)), "then the 2 channels"),
        (lambda: Pixels([[0, 1, 1]], [1], (1, 2**40, 2**40)), r"2\*\*62"),
        (lambda: Pixels([[0, 1, 1]], [1], (1, 10**7, 10**7)).to_dense(), "memory"),
        (lambda: Pixels([[0, 1]], [1], (2, 4)).to_scipy(), "which of the 2 images"),
        (lambda: ps.sparse.from_dense(np.ones((4, 4))), "images.shape"),
        (lambda: ps.sparse.from_dense(np.ones((1, 4, 1)), np.nan), "must not be NaN"),
        (lambda: ps.sparse.from_scipy(np.ones((4, 4))), "SciPy sparse array"),
        (lambda: ps.sparse.from_torch(torch.ones(1, 4, 1)), "from_dense"),
        (lambda: ps.sparse.from_torch(torch.ones(4, 4).to_sparse()), "add the axes"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ps.PoolError, match=message):
        call()


@pytest.mark.parametrize("stray", [(0, 0, 5, 0), (0, 1, 1, 2), (0, 1, 1, -1)])
def test_unchecked_torch_indices_are_refused(stray):
    indices = torch.tensor([(0, 1, 1, 0), stray]).T
    tensor = torch.sparse_coo_tensor(indices, torch.ones(2), (1, 4, 4, 2), check_invariants=False)
    with pytest.raises(ps.PoolError, match="lies outside the shape"):
        ps.sparse.from_torch(tensor)


@pytest.mark.parametrize("threshold", [1e6, 10**400])
def test_infinity_is_above_a_threshold_that_the_dtype_cannot_hold(threshold):
    x = np.float16([0, 65504, np.inf]).reshape(1, 3, 1)
    assert ps.sparse.from_dense(x, threshold).coords.tolist() == [[0, 2]]
