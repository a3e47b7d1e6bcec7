"""Random problems on every back end. `make soak` runs many, where the suite runs a few."""

import os

import numpy as np
import pytest

import poolsmith as ps
from tests import oracle, support
from tests.devices import backends
from tests.devices.problems import Problems
from tests.export import programs
from tests.export.samples import samples
from tests.hls4ml.samples import check_dense_designs
from tests.sparse.test_pooling import check_random_problem

COUNT, FIRST = int(os.environ.get("SOAK_COUNT", 100)), int(os.environ.get("SOAK_SEED", 10**6))
#: Exported functions are built this many at a time.
TOGETHER = min(COUNT // 25, 40)


def seeds(percent, together=1):
    count = -(-COUNT * percent // 100)
    groups = [range(start, start + together) for start in range(FIRST, FIRST + count, together)]
    return pytest.mark.parametrize(
        "seed", groups if together > 1 else [g[0] for g in groups], ids=str
    )


def assert_right_between_guards(x, op, geometry, **options):
    if "kernel" in geometry:
        support.assert_pools_right(x, op, **geometry, **options)
    else:
        expected = oracle.pool(x, op, "adaptive", **geometry, **options)
        support.assert_same(ps.adaptive_pool(x, op, **geometry, **options), expected)


@pytest.mark.kernels
@seeds(38)
def test_values(seed):
    x, op, geometry, options = Problems(seed, None).pooling()
    assert_right_between_guards(x, op, geometry, **options)


@pytest.mark.kernels
@seeds(14)
def test_long_windows(seed):
    draw = Problems(seed, None)
    dtype = draw.pick([*support.DTYPES[1:], *[np.float32, np.uint8] * 4])
    shape = (
        draw.pick([1, 2]),
        draw.between(1, 24),
        draw.between(40, 400),
        draw.pick([1, 1, 1, 3, 18]),
    )
    x, _ = support.laid_out(shape, dtype, at_end=draw.pick([False, True]))
    x[...] = support.sample(shape, dtype, seed, draw.pick([0, 0.001]))
    kernel = [min(draw.pick([1, 2, 4, 13]), shape[1]), draw.pick([4, 8, 11, 16, 30, 37])]
    stride = [draw.pick([1, 2, k, k]) for k in kernel]
    stride[0] = max(stride[0], shape[1] * shape[2] // stride[1] // 1200)  # The oracle is slow.
    geometry = {
        "kernel": kernel,
        "stride": stride,
        "padding": [(draw.pick([0, k // 2, k]), draw.pick([0, k // 2])) for k in kernel],
        "pad_mode": draw.pick(["ignore"] * 4 + support.FILLS),
        "axes": [1, 2],
    }
    op, kind = draw.pick(["max", "min", "sum", "avg", "avg"]), draw.rng.random()
    if kind < 0.2:
        geometry = {"output_size": [draw.between(1, 30), draw.between(2, 20)], "axes": [1, 2]}
    if kind > 0.7 and op in ("max", "min"):
        support.assert_indices_right(x, op, **geometry)
    else:
        assert_right_between_guards(x, op, geometry)


@pytest.mark.kernels
@seeds(12)
def test_indices(seed):
    Problems(seed, backends.Cpu(None)).indices()


@pytest.mark.kernels
@seeds(10)
def test_expressions(seed):
    Problems(seed, backends.Cpu(None)).expression()


@pytest.mark.kernels
@seeds(8)
def test_sparse(seed):
    check_random_problem(seed)


@seeds(2)
@pytest.mark.parametrize("device", [backends.OpenCL, backends.OpenCLAsGpu, backends.EmulatedCuda])
def test_devices(seed, device, monkeypatch):
    problems = Problems(seed, device(monkeypatch))
    problems.pick([problems.values] * 3 + [problems.indices, problems.expression])()


@seeds(4, TOGETHER)
@pytest.mark.parametrize("check", [programs.check_c, programs.check_rust, programs.check_object])
def test_exported(seed, check, tmp_path):
    check(tmp_path, samples(seed, special=False))


@seeds(1, TOGETHER)
def test_hls(seed, tmp_path):
    support.require(["g++"], ["hls4ml"])
    check_dense_designs(tmp_path, seed)
