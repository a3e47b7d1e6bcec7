import tracemalloc

import numpy as np
import pytest

import poolsmith as ps
from examples.reducers import value_range
from poolsmith.plan import sparse as planning
from tests import oracle, support

pytestmark = pytest.mark.kernels


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(planning, "_CHUNK_BYTES", 0)
    monkeypatch.setattr(planning, "_LEAST_CHUNK", 5)
    monkeypatch.setattr(planning, "_MOST_BYTES", 2000)


def random_problem(seed):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    rank = pick([1, 2, 2, 2, 3, 4])
    space = [pick([1, 2, 5, 8, 13, 40, 90][: [7, 6, 5, 3][rank - 1]]) for _ in range(rank)]
    kernel = [min(pick([1, 2, 2, 3, 3, 5, 9, 20, n]), n + 1) for n in space]
    stride = [pick([k, k, 1, 2, k + 1]) for k in kernel]
    padding = [
        (int(rng.integers(k > n, k)), int(rng.integers(k)) * pick([0, 1]))
        for n, k in zip(space, kernel, strict=True)
    ]
    dtype, op = pick(support.DTYPES), pick(["max", "min", "sum", "avg"])
    x = support.sample((pick([1, 3]), *space, pick([1, 1, 3, 8, 83 // rank**3])), dtype, seed, 0.01)
    stored = rng.random(x.shape[:-1]) < pick([0.02, 0.2, 0.95])
    x[~stored] = 0
    order = rng.permutation(stored.sum())
    s = ps.sparse.Pixels(np.argwhere(stored)[order], x[stored][order], x.shape)
    options = {"ceil_mode": pick([False, True])}
    op = "sum" if op == "avg" and dtype.kind == "b" else op
    return s, x, stored, (op, kernel, stride, padding), options


def check_random_problem(seed, dense=oracle.pool):
    s, x, stored, arguments, options = random_problem(seed)
    axes, op, geometry = list(range(1, x.ndim - 1)), arguments[0], arguments[1:]
    held = dense(stored, "max", *geometry, axes=axes, **options)
    if seed % 3:
        options |= {"count_include_pad": op == "avg" and seed % 2 == 0}
        result, expected = (
            ps.sparse.pool(s, *arguments, **options),
            dense(x, *arguments, axes=axes, **options),
        )
    else:
        result = ps.sparse.pool(s, *arguments, empty="skip", **options)
        expected = without_empty_cells(x, stored, dense, arguments, options | {"axes": axes})
        expected[~held] = 0
    support.assert_same(result.to_dense(), expected)
    support.assert_same(result.coords, np.argwhere(held))
    # Its keys serve the next pooling.
    support.assert_same(ps.sparse.pool(result, "max", 1).coords, result.coords)


def without_empty_cells(x, stored, dense, arguments, options):
    op, *geometry = arguments
    if op != "avg":
        low, high = oracle.limits(x.dtype)
        absent = np.array({"max": low, "min": high, "sum": 0}[op], x.dtype)
        return dense(np.where(stored[..., None], x, absent), *arguments, **options)
    counts = dense(stored, "sum", *geometry, **options)
    expected = dense(x, *arguments, **options)
    for count in set(counts[counts > 0].tolist()):
        expected[counts == count] = ps.pool(x, *arguments, divisor=count, **options)[
            counts == count
        ]
    return expected


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.usefixtures("small_chunks")
def test_equals_dense_pooling(seed):
    check_random_problem(seed)


@pytest.mark.parametrize("geometry", [(2, 2, 0), (3, 2, 1), (3, 1, 1), ((2, 3), (2, 3), 0)])
@pytest.mark.parametrize("channels", [1, 8])
def test_float_sums_have_the_bits_of_dense_pooling(channels, geometry):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3, 190, 170, channels), np.float32) * (
        rng.random((3, 190, 170, 1)) < 0.4
    )
    result = ps.sparse.pool(ps.sparse.from_dense(x), "avg", *geometry)
    support.assert_same(result.to_dense(), ps.avg_pool(x, *geometry, layout="NHWC"))


def test_empty_cells_are_zeros_or_are_skipped():
    s = ps.sparse.Pixels([[0, 0, 0], [0, 1, 1]], [-3.0, -1.0], (1, 2, 2))
    for op, zero, skip in (("max", 0, -1), ("min", -3, -3), ("avg", -1, -2), ("sum", -4, -4)):
        assert ps.sparse.pool(s, op, 2).features.item() == zero
        assert ps.sparse.global_pool(s, op, empty="skip").features.item() == skip
    assert ps.sparse.pool(s, value_range, 2, empty="skip").features.item() == 2
    assert ps.sparse.pool(s, "lp", 2, p=1).features.item() == 4
    assert (
        ps.sparse.pool(s, "avg", 2, divisor=3, dtype=np.int8, rounding="floor").features.item()
        == -2
    )


@pytest.mark.parametrize("batch", [0, 2])
def test_images_with_no_pixels(batch):
    result = ps.sparse.pool(ps.sparse.from_dense(np.zeros((batch, 5, 7, 3), np.uint8)), "sum", 3, 2)
    assert (result.coords.shape, result.features.shape) == ((0, 3), (0, 3))
    support.assert_same(result.to_dense(), np.zeros((batch, 2, 3, 3), np.uint64))


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize(("kernel", "stride"), [(2, 2), (3, 1), (1000, 1000), (10**4, 5000)])
def test_memory_follows_the_pixels_and_not_the_grid(kernel, stride, rank):
    side, rng = 10**6, np.random.default_rng(0)
    places = rng.integers(2 * kernel, side - 2 * kernel, (300, rank))
    s = ps.sparse.Pixels(np.insert(places, 0, 1, axis=1), np.arange(300), (2, *[side] * rank))
    ps.sparse.pool(s, "sum", kernel, stride)
    tracemalloc.start()
    result = ps.sparse.pool(s, "sum", kernel, stride)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * (kernel // stride) ** rank * 300
    expected = {}
    for value, place in enumerate(places // stride):
        for back in np.ndindex((kernel // stride,) * rank):
            expected[1, *(place - back)] = expected.get((1, *(place - back)), 0) + value
    assert list(zip(map(tuple, result.coords), result.features[:, 0], strict=True)) == sorted(
        expected.items()
    )


def test_a_global_average_of_a_vast_grid_is_summed_accurately():
    places = np.arange(10**6)
    s = ps.sparse.Pixels(
        np.stack([places * 0, places // 500_000, places], 1),
        np.full(10**6, 0.1, np.float32),
        (2, 10**6, 10**6),
    )
    result = ps.sparse.global_pool(s, "avg")
    assert (result.shape, result.coords.tolist()) == ((2, 1, 1, 1), [[0, 0, 0]])
    assert result.features.item() == np.float32(float(np.float32(0.1)) / 10**6)


S = ps.sparse.Pixels([[0, 1, 1]], [1.0], (1, 4, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ps.sparse.pool(np.ones((1, 4, 4, 1)), "max", 2), "must be Pixels"),
        (lambda: ps.sparse.pool(S, "max", 5), "no window fits"),
        (lambda: ps.sparse.pool(S, "max", (2, 2, 2)), "each of the 2 axes"),
        (lambda: ps.sparse.pool(S, "max", 2, empty="nan"), "empty='nan'"),
        (lambda: ps.sparse.pool(S, "max", 2, padding=2), "hold only padding"),
        (lambda: ps.sparse.pool(S, value_range, 2), "needs empty='skip'"),
        (lambda: ps.sparse.pool(S, "avg", 2, empty="skip", count_include_pad=True), "only stored"),
        (lambda: ps.sparse.pool(S, "sum", 2**22, 1, 2**22), "memory"),
        (lambda: ps.sparse.pool(S, "sum", 1, 1, 2**40), r"2\*\*62"),
        (lambda: ps.max_pool(S, 2), "to_dense"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ps.PoolError, match=message):
        call()


def _scattered(shape, pixels):
    x, rng = np.zeros(shape, np.float32), np.random.default_rng(0)
    x[tuple(rng.integers(0, shape[:-1], (pixels, len(shape) - 1)).T)] = 1
    return x


@pytest.mark.parametrize(
    ("x", "geometry"),
    [
        (_scattered((1, 300, 400, 1), 3000), (101, 1, 50)),
        (_scattered((2, 60_000, 1), 300), (30_000, 1, 0)),
        (_scattered((1, 6000, 256), 300), (2000, 1, 0)),
        (
            np.concatenate([_scattered((1, 500, 500, 1), 600), np.ones((1, 500, 500, 1))]),
            (15, 1, 0),
        ),
    ],
)
def test_heavy_overlap_takes_little_more_memory_than_its_result(x, geometry):
    s, axes = ps.sparse.from_dense(x), range(1, x.ndim - 1)
    ps.sparse.pool(s, "sum", *geometry)
    tracemalloc.start()
    result = ps.sparse.pool(s, "sum", *geometry)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    support.assert_same(result.to_dense(), ps.sum_pool(x, *geometry, axes=tuple(axes)))
    assert peak < 4 * (result.features.nbytes + 2 * result.coords.nbytes) + 60e6
