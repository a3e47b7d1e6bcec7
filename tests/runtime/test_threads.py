import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import poolsmith as ps
from poolsmith.plan import layouts
from tests import support

X = support.sample((8, 200, 200), np.float32)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


def test_concurrent_callers_with_cold_and_warm_kernels():
    def work(seed):
        x = X[:, : 150 + seed % 5].copy()
        x[0, 0, 0] = np.nan if seed % 3 == 0 else 0
        expected = x[:, : x.shape[1] // 2 * 2].reshape(8, -1, 2, 100, 2).max((2, 4))
        for threads in (1, 2, 4) * 20:
            support.assert_same(ps.max_pool(x, 2, axes=(1, 2), threads=threads), expected)

    with ThreadPoolExecutor(8) as callers:
        list(callers.map(work, range(24)))


def test_workers_that_spin_or_sleep_take_each_item_once():
    expected = ps.sum_pool(X, 3, 1, axes=(1, 2), threads=1)
    out, rng = np.empty_like(expected), np.random.default_rng(0)
    for _ in range(400):
        out[...] = np.nan
        time.sleep(rng.choice([0, 0, 5e-5, 5e-4]))
        ps.sum_pool(X, 3, 1, axes=(1, 2), threads=int(rng.integers(2, 9)), out=out)
        assert np.array_equal(out, expected)


@on_linux
def test_threads_start_only_where_they_pay_and_then_sleep(python):
    script = """
        import os, time
        count = lambda: len(os.listdir("/proc/self/task"))
        before = count()
        ps.max_pool(np.zeros((20, 20)), 2)
        small = count()
        ps.max_pool(np.zeros((2000, 2000)), 2)
        time.sleep(0.1)
        start = time.process_time()
        time.sleep(0.3)
        print(small - before, count() - before, time.process_time() - start < 0.1)
    """
    assert python(script, POOLSMITH_THREADS=3, OPENBLAS_NUM_THREADS=1) == "0 2 True"


@on_linux
def test_default_follows_the_cpus_that_the_process_may_use(python):
    script = """
        import os
        from poolsmith.runtime.host import default_threads
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(default_threads())
    """
    assert python(script, POOLSMITH_THREADS="") == "1"


def test_fork_while_other_threads_compile_and_run(python):
    script = """
        import itertools, os, signal, threading
        x = np.ones((600, 600), np.float32)

        def busy(kernels):
            for kernel in kernels:
                ps.sum_pool(x, kernel, threads=3)

        for kernels in (itertools.repeat(2), itertools.cycle(range(3, 300))):
            threading.Thread(target=busy, args=[kernels], daemon=True).start()
        for size in range(2, 10):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                right = [(ps.sum_pool(x, (2, k), threads=3) == 2 * k).all() for k in (2, size)]
                os._exit(0 if all(right) else 1)
            print(os.waitpid(child, 0)[1], end="")
    """
    assert python(script) == "0" * 8


@pytest.mark.parametrize("attempt", range(3))
def test_exit_while_kernels_run(python, attempt):
    script = """
        import atexit, itertools, threading, time
        x = np.ones((1500, 1500), np.float32)
        atexit.register(lambda: print(ps.sum_pool(x, 5, threads=2).max()))

        def busy(kernels):
            for kernel in kernels:
                ps.max_pool(x, kernel, 1, threads=2)

        for kernels in (itertools.repeat(9), itertools.repeat(3), itertools.cycle(range(2, 300))):
            threading.Thread(target=busy, args=[kernels], daemon=True).start()
        time.sleep(0.5)
    """
    assert python(script) == "25.0"


def test_long_calls_release_the_gil(python):
    script = """
        import sys, threading
        x, seen = np.ones((1500, 1500), np.float32), []
        out = ps.max_pool(x, 31, 1, threads=1)
        ps.max_pool(x, 31, 1, threads=1, out=out)
        sys.setswitchinterval(1000)
        go = threading.Event()
        threading.Thread(target=lambda: seen.append(go.wait())).start()
        go.set()
        for _ in range(20):
            ps.max_pool(x, 31, 1, threads=1, out=out)
        print(len(seen))
    """
    assert python(script) == "1"


def test_another_library_flushing_subnormals_changes_nothing():
    x = np.full((64, 128, 128), 1e-40, np.float32)
    assert torch.set_flush_denormal(True)
    try:
        results = [ps.avg_pool(x, 2, axes=(1, 2), threads=threads) for threads in (1, 12)]
        still_flushing = (x[0, 0, :1] * 2).view(np.uint32) == 0
    finally:
        torch.set_flush_denormal(False)
    assert still_flushing
    assert all((result == x.flat[0]).all() for result in results)


def test_a_list_changed_while_its_call_compiles_does_not_mislead_later_calls(monkeypatch):
    x, kernel, original = np.zeros((12, 18), np.int8), [2, 2], layouts.problem_of

    def meddling(*arguments):
        kernel[:] = 3, 3
        return original(*arguments)

    monkeypatch.setattr(layouts, "problem_of", meddling)
    assert ps.min_pool(x, kernel).shape == (6, 9)
    assert ps.min_pool(x, (3, 3)).shape == (4, 6)
