import os
import signal
import time

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import Client, LocalCluster

import poolsmith as ps
from examples.reducers import value_range
from tests import support
from tests.devices.problems import Problems, assert_close


def check(function, x, chunks):
    found, expected = function(da.from_array(x, chunks)), function(x)
    for lazy, wanted in (
        zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    ):
        assert (lazy.shape, lazy.dtype) == (wanted.shape, wanted.dtype)
        support.assert_same(lazy.compute(scheduler="sync"), wanted)
        last = lazy.blocks[(-1,) * lazy.ndim] if lazy.ndim else lazy
        assert last.compute(scheduler="sync").shape == tuple(each[-1] for each in lazy.chunks)


@pytest.mark.indirect
@pytest.mark.parametrize("seed", range(100))
def test_any_window_and_any_chunks(seed):
    draw = Problems(seed, None)
    x, axes = draw.array([np.float32, np.uint8, np.int64])
    geometry, op = draw.geometry(x, axes), draw.pick(["max", "min", "avg", "avg", "sum"])
    cuts = ({0, n, *draw.rng.integers(0, n, draw.between(0, 6 // x.ndim + 1))} for n in x.shape)
    options = {"nan": draw.pick(["propagate", "skip"])}
    if op in ("max", "min"):
        options["return_indices"] = draw.pick(
            [False, True, "window" if "kernel" in geometry else True]
        )
    elif "stride" in geometry and op == "avg":
        options["count_include_pad"] = draw.pick([False, True])
    if "stride" in geometry and seed % 5 == 0:
        options["output_size"] = [draw.between(1, 12) for _ in axes]
    check(
        draw.operator(op, geometry, **options),
        x,
        tuple(tuple(np.diff(sorted(c)).tolist()) for c in cuts),
    )


def test_a_lazy_dataarray_stays_lazy():
    x = support.sample((8, 8), np.float32)
    for function in (
        lambda a: ps.avg_pool(a, 2),
        ps.image.uniform_filter,
        lambda a: ps.image.maximum_filter(a, 3),
        ps.image.block_reduce,
        lambda a: ps.image.pyramid(a)[1],
    ):
        check(lambda a, function=function: function(xr.DataArray(a)), x, 4)


def test_chunks_are_regular_and_of_a_useful_size():
    assert ps.avg_pool(da.ones((1000, 1000), chunks=100), 3).chunks == ((100, 100, 100, 33),) * 2
    assert ps.max_pool(da.ones((9000, 9), chunks=(2000, 9)), 3, 1, 2).chunks[0][:2] == (2000, 2000)
    large = da.ones((16_000, 16_000), chunks=4000)
    assert ps.avg_pool(large, 3).chunks == ((1334, 1334, 1334, 1331),) * 2
    for op in ("avg", "max"):
        for level in ps.image.pyramid(da.ones((8191, 8190), chunks=1024), op):
            assert level.chunks == level.rechunk(level.chunksize).chunks
            assert level.npartitions == 1 or np.prod(level.chunksize) >= 512**2


def test_results_have_chunks_that_xarray_can_set_side_by_side():
    deep, flat = da.ones((8, 2000, 2000), chunks=500), da.ones((2000, 2000), "u1", chunks=500)
    data = xr.Dataset({"a": (("t", "y", "x"), deep), "b": (("y", "x"), flat), "c": ("x", flat[0])})
    coarse = ps.image.coarsen(data.assign_coords(d=data.c), {"x": 2, "y": 2}, "mean")
    assert coarse.chunks == {"t": (8,), "y": (500, 500), "x": (500, 500)}
    x = da.ones((90, 90), chunks=((31, 28, 31), 40))
    for mode in ("reflect", ("wrap", "nearest")):
        assert ps.image.uniform_filter(x, 5, mode=mode).chunks == x.chunks


@pytest.mark.parametrize("name", ["uniform_filter", "maximum_filter"])
@pytest.mark.parametrize(
    "mode", [("wrap", "constant"), ("constant", "mirror"), ("nearest", "wrap")]
)
@pytest.mark.parametrize("size", [(4, 1), (3, 41)])
def test_filters_take_a_mode_for_each_axis(name, mode, size):
    x, options = support.sample((12, 18), np.uint8), {"mode": mode, "cval": 99, "origin": (1, 0)}
    check(lambda a: getattr(ps.image, name)(a, size, **options), x, 5)


def test_other_kinds_of_pooling():
    x, quant = support.sample((12, 18), np.uint8), ps.Quant(0.37, 3)
    check(lambda a: ps.avg_pool(a, 6, quant=quant, compat="onnxruntime"), np.tile(x, (9, 1)), 6)
    check(lambda a: ps.pool(a, value_range, 3, 2, 1), x, 5)
    check(lambda a: ps.global_pool(a, "avg", axes=0, keepdims=False), x, 5)
    check(lambda a: ps.global_pool(a, "max", keepdims=False, return_indices=True), x, 5)
    check(lambda a: ps.max_pool(a, 2, 1, 30, pad_mode="wrap"), x, ((0, 5, 0, 7), 9))
    check(lambda a: ps.max_pool(a, 2, axes=1), x[:0], 5)
    check(lambda a: ps.image.uniform_filter(a, 5), x, 5)
    check(ps.image.block_reduce, x, 5)


def test_float_sums_agree():
    x = np.random.default_rng(0).standard_normal((300, 400), np.float32)
    for operator in (ps.Pool("avg", 41, 3, 20), ps.Pool("sum", x.shape)):
        assert_close(operator(da.from_array(x, 64)).compute(), operator(x), operator(abs(x)))


def test_nothing_is_computed_and_no_chunk_grows_beyond_its_halo():
    x = da.zeros((10**5, 10**5), chunks=10**4).map_blocks(
        lambda _: pytest.fail("it ran"), meta=np.empty((0, 0))
    )
    assert ps.max_pool(x, 3, 2, 1).chunks == ((5000,) * 10,) * 2
    assert ps.adaptive_pool(x, "avg", 10**4).chunksize == (1000, 1000)
    assert ps.global_pool(x, "avg").shape == (1, 1)


def test_errors_come_at_once():
    x = da.zeros(8, chunks=3)
    for call, message in [
        (lambda: ps.max_pool(x, 9), "no window fits"),
        (lambda: ps.max_pool(x, 2, out=np.zeros(4)), "result is lazy"),
        (lambda: ps.max_pool(x[x > 0], 2), "unknown size"),
        (lambda: ps.lazy(x), "only the pooling functions"),
    ]:
        with pytest.raises(ps.PoolError, match=message):
            call()


def cluster(**options):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        **options,
    )


def test_a_worker_may_be_killed_part_way(tmp_path):
    def dies_once(block, block_id=None):
        if block_id == (3, 3) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.01)
        return block

    x, operator = support.sample((600, 600), np.float32), ps.Pool(value_range, 7, 2, 3)
    with cluster() as workers, Client(workers):
        result = operator(da.from_array(x, 100).map_blocks(dies_once, dtype=x.dtype)).compute()
    assert (tmp_path / "died").exists()
    support.assert_same(result, operator(x))


@pytest.mark.slow
def test_a_zarr_array_four_times_the_workers_memory(tmp_path):
    limit, shape, pattern = (
        400 << 20,
        (51_200, 16_384),
        support.sample((1024, 2048), np.float32) // 16,
    )
    stored = zarr.create_array(tmp_path / "x.zarr", shape=shape, dtype="f4", chunks=pattern.shape)
    assert stored.nbytes >= 4 * 2 * limit
    stored[:1024, :2048] = pattern
    for row, column in list(np.ndindex(stored.cdata_shape))[1:]:
        (folder := tmp_path / "x.zarr" / "c" / str(row)).mkdir(exist_ok=True)
        os.link(tmp_path / "x.zarr" / "c" / "0" / "0", folder / str(column))
    with cluster(memory_limit=limit) as workers, Client(workers) as client:
        before = client.run(os.getpid)
        given = [
            tmp_path / "x.zarr",
            tmp_path / "y.zarr",
            "--op=avg",
            "--kernel=9",
            "--stride=8",
            "--padding=4",
        ]
        given += [
            "--pad-mode=wrap",
            "--chunk-size=8MiB",
            f"--scheduler={workers.scheduler_address}",
        ]
        status, _, errors = support.command("run", *given)
        assert (status, "100%" in errors[-1]) == (0, True)
        assert client.run(os.getpid) == before
    expected = np.tile(ps.avg_pool(pattern, 9, 8, 4, pad_mode="wrap"), stored.cdata_shape)
    support.assert_same(zarr.open_array(tmp_path / "y.zarr")[...], expected)


def test_empty_chunks():
    x = da.from_array(np.arange(6.0), ((0, 2, 0, 0, 4, 0),))
    assert ps.global_pool(x, "max").compute() == 5
    assert ps.sum_pool(x, 3, 3, 1, pad_mode="wrap").compute().tolist() == [6, 9]


def test_no_image_function_loads_a_dask_array_behind_the_scenes():
    x = da.ones((6, 6), chunks=3)
    for call in (
        lambda: ps.image.block_reduce(x, 2, np.median),
        lambda: ps.image.maximum_filter(x, 3, mode=("wrap", "constant"), cval="far"),
        lambda: ps.image.minimum_filter(x, footprint=np.eye(3)),
        lambda: ps.image.uniform_filter(x, 3, output=np.empty((6, 6))),
    ):
        with pytest.raises(ps.PoolError):
            call()
