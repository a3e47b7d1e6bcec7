"""Shapes that never repeat share a kernel, which gives the bits that their own would."""

import numpy as np
import pytest

import poolsmith as ps
from poolsmith.api.dense import dispatcher
from poolsmith.plan import kernels, pooling
from tests import support

pytestmark = [pytest.mark.indirect, pytest.mark.kernels]


def compiles():
    return kernels._library.cache_info().misses


@pytest.mark.parametrize("layout", ["CHW", "HWC", "NCL"])
@pytest.mark.parametrize(
    ("op", "dtype", "options"),
    [
        ("max", np.float32, {"kernel": 3, "stride": 2}),
        ("avg", np.float32, {"kernel": 3, "stride": 1, "padding": "same"}),
        (
            "avg",
            np.uint8,
            {"kernel": 2, "padding": 3, "ceil_mode": True, "count_include_pad": True},
        ),
        ("sum", np.float16, {"kernel": 3, "stride": 2, "padding": 1, "dilation": 2}),
    ],
)
def test_many_shapes_few_kernels_same_bits(monkeypatch, op, dtype, options, layout):
    rng, before, results = np.random.default_rng(0), compiles(), []
    for number in range(12):
        size = 9 + number, 260 + 7 * number
        x, _ = support.laid_out(
            (*size, 3) if layout == "HWC" else (3, *size), dtype, at_end=number % 2
        )
        x[...] = (
            rng.choice(
                [0.0, -0.0, 1 / 3, -7.1, 200.3, np.nan],
                x.shape,
                p=[0.4, 0.4, 0.08, 0.06, 0.05, 0.01],
            )
            if dtype != np.uint8
            else support.sample(x.shape, dtype)
        )
        shape = ps.Pool(op, layout=layout, **options).output_shape(x.shape)
        out, _ = support.laid_out(shape, dtype)
        results.append((x, ps.pool(x, op, layout=layout, out=out, threads=2, **options)))
    assert (
        compiles() - before <= 7
    )  # Three shapes' own, with their careful twins, and the shared one.
    monkeypatch.setattr(pooling, "provisional", lambda *_: None)
    for x, result in results[-4:]:
        assert result.tobytes() == ps.pool(x, op, layout=layout, **options).tobytes()


def test_a_shape_that_keeps_coming_gets_its_own_kernel():
    for width in range(400, 406):
        x = support.sample((20, width), np.int16)
        expected = ps.min_pool(x, 5, 3)
    dispatcher().launches.clear()
    for _ in range(4):
        support.assert_same(ps.min_pool(x, 5, 3), expected)
    assert len(dispatcher().launches) == 1
