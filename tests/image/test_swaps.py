"""Each function beside the one that it stands for."""

import numpy as np
import pytest
import scipy.ndimage
import skimage.measure
import xarray as xr
from astropy.utils.masked import Masked

import poolsmith as ps
from poolsmith import image
from tests import support
from tests.trees import Trees

MODES = (
    "reflect",
    "constant",
    "nearest",
    "mirror",
    "wrap",
    "grid-wrap",
    "grid-constant",
    "grid-mirror",
)


@pytest.fixture
def compiled_only(monkeypatch):
    for module in (image.blocks, image.filters):
        monkeypatch.setattr(module, "require", lambda *_: pytest.fail("it was handed over"))


def drawn(seed, dtypes, special=0):
    draw = Trees(seed)
    shape = [draw.between(1, 14) for _ in range(draw.between(1, 3))]
    return draw, support.sample(shape, draw.pick(dtypes), seed, special)


@pytest.mark.usefixtures("compiled_only")
@pytest.mark.parametrize(
    "case",
    [c for c in support.REPORTED if c["api"] in ("skimage", "scipy")],
    ids=lambda c: c["name"],
)
def test_reported_cases(case):
    options = {k: getattr(np, v) if k == "func" else v for k, v in case["kwargs"].items()}
    result = getattr(image, case["op"])(support.as_array(case["input"], case["dtype"]), **options)
    support.assert_same(result, support.as_array(case["expected"], np.float64))


@pytest.mark.usefixtures("compiled_only")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(60))
def test_block_reduce(seed):
    draw, x = drawn(seed, [bool, np.uint8, np.int16, np.float32, np.float64], 0.05)
    func = draw.pick([np.sum, np.mean, np.max, np.amin, np.nanmean, np.nanmax, np.nansum])
    given = draw.pick([2, tuple(draw.between(1, 5) for _ in x.shape)]), func, draw.pick([0, 1])
    given += ({"dtype": np.float32} if func is np.mean and seed % 2 else None,)
    support.assert_same(image.block_reduce(x, *given), skimage.measure.block_reduce(x, *given))


@pytest.mark.usefixtures("compiled_only")
@pytest.mark.parametrize("seed", range(120))
def test_filters(seed):
    draw, x = drawn(seed, [np.uint8, np.int16, np.float32, np.float64])
    name = draw.pick(["maximum_filter", "minimum_filter", "uniform_filter"])
    axes = draw.pick([None, draw.rng.permutation(x.ndim)[: draw.between(1, 2)].tolist()])
    sizes = [draw.between(1, draw.pick([4, 20])) for _ in axes or x.shape]
    options = {
        "size": sizes,
        "origin": [draw.pick([0, draw.between(-(n // 2), (n - 1) // 2)]) for n in sizes],
        "mode": draw.pick([draw.pick(MODES)] * 2 + [[draw.pick(MODES) for _ in sizes]]),
        "cval": draw.pick([0, 77]),
        "axes": axes,
    }
    if name != "uniform_filter" and seed % 3 == 0:
        options["footprint"] = np.ones(options.pop("size"))
    expected = getattr(scipy.ndimage, name)(x.astype(np.float64), **options)
    output = draw.pick([None, np.float64, np.empty(x.shape, np.float32), x])
    dtype = (
        x.dtype
        if output is None
        else getattr(output, "dtype", None)
        if output is not np.float64
        else output
    )
    found = getattr(image, name)(x, output=output, **options)
    assert found.dtype == dtype
    assert found is output or not isinstance(output, np.ndarray)
    np.testing.assert_allclose(found, expected, 1e-6, 1e-9 + (found.dtype.kind != "f") / 2)


def test_what_is_not_compiled_goes_to_the_original():
    x, cross = support.sample((9, 8), np.uint8), scipy.ndimage.generate_binary_structure(2, 1)
    for name, given, options in [
        ("block_reduce", x, {"func": np.median}),
        ("block_reduce", x + 1j, {}),
        ("block_reduce", x, {"func": np.max, "cval": 0.5}),
        ("block_reduce", x, {"func_kwargs": {"dtype": np.uint8}}),
        ("maximum_filter", x, {"footprint": cross}),
        ("minimum_filter", x, {"size": 0}),
        ("uniform_filter", x + 1j, {}),
    ]:
        original = getattr(skimage.measure if name == "block_reduce" else scipy.ndimage, name)
        np.testing.assert_array_equal(
            getattr(image, name)(given, **options), original(given, **options), strict=True
        )
    for options, message in (({"origin": 2}, "invalid origin"), ({"mode": "far"}, "not supported")):
        with pytest.raises((ValueError, RuntimeError), match=message):
            image.maximum_filter(x, 3, **options)


@pytest.mark.parametrize("masked", [np.ma.masked_array, Masked])
def test_a_mask_is_never_dropped_on_the_way_to_the_original(masked):
    plain = np.array([[1.0, 2], [3, -9]])
    x = masked(plain, mask=plain < 0)
    for call in (
        lambda: image.block_reduce(x, 2, np.mean),
        lambda: image.block_reduce(x, 2, np.median),
        lambda: image.uniform_filter(x, 2),
        lambda: image.maximum_filter(x, footprint=np.eye(2)),
        lambda: image.minimum_filter(plain, 2, output=x),
        lambda: image.pyramid(x),
    ):
        with pytest.raises(ps.PoolError, match="masked elements"):
            call()


def dataset():
    rain = support.sample((6, 10, 7), np.float32)
    rain[0, :4], rain[3, 5, 5] = np.nan, np.nan
    variables = {
        "rain": (("time", "y", "x"), rain, {"units": "mm"}),
        "height": (("x", "y"), support.sample((7, 10), np.int16)),
        "land": (("y", "x"), support.sample((10, 7), np.int32)),
        "source": ((), "gauge"),
    }
    coords = {
        "time": np.arange(6).astype("datetime64[D]").astype("datetime64[ns]"),
        "y": ("y", np.arange(10), {"axis": "Y"}),
        "latitude": (("y", "x"), support.sample((10, 7), np.float64)),
        "member": 3,
    }
    return xr.Dataset(variables, coords, {"title": "test"})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("op", ["mean", "max", "sum", "median"])
@pytest.mark.parametrize("skipna", [True, False])
@pytest.mark.parametrize(
    ("windows", "boundary", "side"),
    [
        ({"time": 3, "y": 2}, "exact", "left"),
        ({"x": 3, "y": 4}, "trim", "right"),
        ({"x": 3, "y": 5}, "pad", {"x": "right", "y": "left"}),
    ],
)
def test_coarsen(windows, boundary, side, skipna, op):
    for given in (dataset(), dataset()["rain"], dataset().chunk(y=3)):
        found = image.coarsen(given, windows, op, boundary, skipna, side=side)
        assert bool(found.chunks) == bool(given.chunks)
        coarse = given.compute().coarsen(windows, boundary, side)
        expected = getattr(coarse, op)() if skipna else coarse.reduce(getattr(np, op))
        xr.testing.assert_identical(found.compute(), expected)
        assert getattr(found, "dtypes", None) == getattr(expected, "dtypes", None)


@pytest.mark.parametrize("op", ["mean", "median"])
@pytest.mark.parametrize("keeps", [False, True, "default"])
def test_coarsen_keeps_attributes_as_xarray_is_told_to(keeps, op):
    for given in (dataset(), dataset()["rain"]):
        with xr.set_options(keep_attrs=keeps):
            expected = getattr(given.coarsen(y=2), op)()
            xr.testing.assert_identical(image.coarsen(given, {"y": 2}, op), expected)
        chosen = image.coarsen(given, {"y": 2}, op, keep_attrs=bool(keeps))
        xr.testing.assert_identical(chosen, expected)
        assert given.y.attrs


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (({"x": 2}, "mean"), "does not divide the 7"),
        (({"z": 2}, "mean"), "the dimensions are"),
        (({"x": 7}, "mode"), "op='mode'"),
    ],
)
def test_errors_of_coarsen(given, message):
    with pytest.raises(ps.PoolError, match=message):
        image.coarsen(dataset(), *given)
