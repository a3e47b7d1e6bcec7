"""Each strategy is run by force, since the cost model would hide one that it never picks."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import poolsmith as ps
from poolsmith import target
from poolsmith.api.dense import dispatcher
from poolsmith.plan import pooling, programs
from poolsmith.runtime.host import host_target
from poolsmith.schedule.choose import candidates, choose, task_of
from tests import oracle, support

pytestmark = pytest.mark.kernels

PROBLEMS = {
    "planes": ((9, 7, 7, 1), 3, 1, 1),
    "rows": ((2, 11, 75, 1), 3, 2, 1),
    "rgb": ((1, 9, 50, 3), (2, 5), (2, 2), (0, 2)),
    "channels": ((2, 6, 7, 330), 3, 2, 1),
    "aligned channels": ((1, 4, 5, 1024), 2, 1, 1),
    "long row": ((1, 3, 9000, 1), (3, 9), 1, (1, 4)),
    "doubled": ((1, 2, 5000, 1), (2, 91), (1, 2), (0, 45)),
    "scanned": ((1, 30, 9, 70), (13, 3), (2, 1), (6, 1)),
    "blocks": ((3, 13, 70, 1), (4, 6), (4, 6), (1, 2)),
    "rgb blocks": ((1, 5, 900, 3), (2, 300), (2, 300), (0, 70)),
    "global": ((37, 7, 7, 1), 7, 1, 0),
    "global channels": ((2, 9, 9, 320), 9, 1, 0),
}


def strategies(problem, machine):
    """A spread of tilings from each strategy that applies."""
    found = [s for s in candidates(task_of(problem, machine)) if s.estimate.instructions < 2000]
    for _, group in itertools.groupby(found, type):
        tilings = list(group)
        yield from tilings[:: -(-len(tilings) // 4)]


@pytest.fixture
def each_strategy(monkeypatch):
    """Calls a function once for each strategy of the problem that it pools."""

    def run(check):
        pending, started = [], False

        def forced(problem, machine, least_batch):
            nonlocal started
            if not started:
                pending.extend(strategies(problem, machine))
                started = True
            schedule, strategy = choose(problem, machine)[0], pending[-1]
            least = problem.with_batch(strategy.sides[0])
            deepest = replace(schedule, problem=least, strategy=strategy, depth=len(least.axes))
            return deepest, 1e9  # Dear enough to be shared among threads.

        monkeypatch.setattr(pooling, "choose", forced)
        while pending or not started:
            dispatcher().launches.clear()
            programs.plan_of.cache_clear()
            yield check(), pending.pop()

    yield run
    dispatcher().launches.clear()


@pytest.mark.parametrize(("op", "dtype"), [("max", np.float32), ("avg", np.uint8)])
@pytest.mark.parametrize("name", PROBLEMS)
def test_every_strategy_is_right(each_strategy, name, op, dtype):
    shape, *geometry = PROBLEMS[name]
    x = support.sample(shape, dtype, special=0.001)
    check = support.checker(x, op, *geometry, axes=(1, 2))
    assert len(list(each_strategy(lambda: check(threads=3)))) > 1


@pytest.mark.parametrize("pad_mode", ["constant", "wrap"])
@pytest.mark.parametrize("name", ["planes", "channels", "doubled", "scanned", "rgb blocks"])
def test_every_strategy_fills_pads(each_strategy, name, pad_mode):
    shape, *geometry = PROBLEMS[name]
    pad = {"pad_mode": pad_mode, "pad_value": 7 * (pad_mode == "constant")}
    check = support.checker(support.sample(shape, np.int16), "avg", *geometry, axes=(1, 2), **pad)
    assert len(list(each_strategy(check))) > 1


@pytest.mark.parametrize("name", ["planes", "rgb", "doubled", "scanned"])
def test_every_strategy_finds_indices(each_strategy, name):
    shape, *geometry = PROBLEMS[name]
    x = support.sample(shape, np.float32, special=0.001).clip(None, 40)
    expected = oracle.indices(x, "max", *geometry, axes=(1, 2))
    for (_, indices), _ in each_strategy(
        lambda: ps.max_pool(x, *geometry, axes=(1, 2), return_indices=True)
    ):
        support.assert_same(indices, expected)


@pytest.mark.parametrize("name", ["rows", "channels", "long row", "global channels"])
def test_float_sums_have_one_order_whichever_strategy_serves_them(each_strategy, name):
    shape, *geometry = PROBLEMS[name]
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    results = list(each_strategy(lambda: ps.avg_pool(x, *geometry, axes=(1, 2))))
    assert len({type(strategy) for _, strategy in results}) > 1
    assert len({result.tobytes() for result, _ in results}) == 1


@pytest.mark.parametrize("name", PROBLEMS)
def test_an_image_pools_to_the_same_bits_in_any_batch_on_any_threads(name):
    shape, *geometry = PROBLEMS[name]
    x = np.random.default_rng(0).standard_normal((70, *shape[1:]), np.float32)
    whole = ps.avg_pool(x, *geometry, axes=(1, 2), threads=1)
    for batch, threads in ((1, 1), (5, 2), (70, 7)):
        part = ps.avg_pool(x[:batch], *geometry, axes=(1, 2), threads=threads)
        assert part.tobytes() == whole[:batch].tobytes()


@pytest.mark.parametrize("name", PROBLEMS)
def test_schedules_for_neon_are_right_on_this_machine(monkeypatch, name):
    host = host_target()
    like_neon = replace(target.NEON, triple=host.triple, cpu=host.cpu, features=host.features)
    monkeypatch.setattr(pooling, "host_target", lambda: replace(like_neon, converts_half=False))
    shape, *geometry = PROBLEMS[name]
    for op, dtype in (("min", np.float32), ("avg", np.int8)):
        x = support.sample(shape, dtype, special=0.001)
        support.assert_pools_right(x, op, *geometry, axes=(1, 2))
    dispatcher().launches.clear()


@pytest.mark.parametrize("padded", [0, 1])
@pytest.mark.parametrize("name", PROBLEMS)
def test_every_strategy_fuses(each_strategy, name, padded):
    shape, *geometry = PROBLEMS[name]

    def guarded(shape, dtype, **layout):
        x, _ = support.laid_out(shape, dtype, **layout)
        x[...] = support.sample(shape, np.int8, seed=x.size)
        return x

    pads = [(0, 0), (padded, 0), (2 * padded, padded), (0, 0)]
    inner = [size - sum(pad) for size, pad in zip(shape, pads, strict=True)]
    a, b = guarded(inner, np.float32), guarded(inner, np.int8, gaps=[0, 1, 0, 0], at_end=False)
    per_channel, per_row = guarded(shape[-1:], np.float32), guarded((shape[1], 1, 1), np.int16)
    pooled = oracle.pool(
        np.pad(a * per_channel, pads) + np.pad(b, pads, "edge") - per_row,
        "sum",
        *geometry,
        axes=(1, 2),
    )
    after = guarded(pooled.shape[1:], np.float64)
    e = (ps.lazy(a) * per_channel).pad(pads) + ps.lazy(b).pad(pads, mode="edge") - per_row
    e = e.pool("sum", *geometry, axes=(1, 2)) * after + per_channel
    for result, _ in each_strategy(lambda: e.eval(threads=3)):
        support.assert_same(result, pooled * after + per_channel)
