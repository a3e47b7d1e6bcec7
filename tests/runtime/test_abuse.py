"""Each case has a process of its own, so that a crash or a hang fails that test alone."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import support

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
#: Either is more shapes than the caches hold; `make soak` has 100,000 calls.
SHAPES, ROUNDS = (2000, 5) if "SOAK_COUNT" in os.environ else (280, 3)

SUMS = """
    def right(kernel):
        x = np.arange(40 * 360).reshape(40, 360) % 251
        return (ps.sum_pool(x, (1, kernel)) == x.reshape(40, -1, kernel).sum(2)).all()
"""


def test_sixteen_threads_in_each_of_eight_processes_share_a_cold_cache(python, tmp_path):
    script = f"""{SUMS}
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(16) as threads:
        print(all(threads.map(right, [2, 3, 4, 5] * 8)))
    """
    with ThreadPoolExecutor(8) as launchers:
        printed = launchers.map(lambda _: python(script, POOLSMITH_CACHE_DIR=tmp_path), range(8))
    assert list(printed) == ["True"] * 8
    assert len(list(tmp_path.iterdir())) == 5, "four kernels and the call path, and no drafts"


@pytest.mark.parametrize(
    "harm", ["noise", "folders", "pipes", "dangling links", "read-only", "full"]
)
def test_a_cache_in_any_state_only_costs_time(python, tmp_path, harm):
    script, prelude = f"{SUMS}\n    print(right(2), right(3))", ""
    python(f"{SUMS}\n    right(2)", POOLSMITH_CACHE_DIR=tmp_path)
    replacements = {
        "noise": lambda path: path.write_bytes(os.urandom(5000)),
        "folders": os.mkdir,
        "pipes": os.mkfifo,
        "dangling links": lambda path: path.symlink_to("nowhere"),
    }
    for entry in list(tmp_path.iterdir()) if harm in replacements else ():
        entry.unlink()
        replacements[harm](entry)
    if harm == "read-only":
        tmp_path.chmod(0o555)
        # Root may write anywhere, so it becomes nobody once all modules are loaded.
        prelude = "import os; right(2); os.geteuid() or os.seteuid(65534)"
    if harm == "full":
        prelude = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    script = script.replace("print(", f"{prelude}\n    print(")
    assert python(script, POOLSMITH_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1) == "True True"
    assert len(list(tmp_path.iterdir())) == (2 if harm in ("read-only", "full") else 3)


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_a_long_call_and_leaves_all_in_order(python, threads):
    script = f"""{SUMS}
    import os, signal, threading, time
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts deaf to it.
    endless, out = np.broadcast_to(np.ones(10**6), (10**6, 10**6)), np.zeros((10**6, 1))

    def interrupt():
        while not out.any():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    try:
        ps.global_pool(endless, "sum", axes=1, out=out, threads={threads})
    except KeyboardInterrupt:
        again = ps.sum_pool(endless[:999], 999, threads={threads})
        print(out.mean() < 10**5, right(2), again.max())
    """
    assert python(script) == "True True 998001.0"


def test_eviction_in_other_threads_never_frees_a_launch_in_use(python):
    """In a free-threaded Python, this needs the call path to hold a reference."""
    script = """
    from concurrent.futures import ThreadPoolExecutor
    from poolsmith.runtime import dispatcher
    dispatcher.MOST_LAUNCHES = 1

    def right(rows):
        x = np.ones((2 + rows % 2, 8), np.float32)
        return all(ps.sum_pool(x, 2, axes=1).sum() == x.size for _ in range(5000))

    with ThreadPoolExecutor(8) as threads:
        print(all(threads.map(right, range(8))))
    """
    assert python(script) == "True"


@on_linux
def test_memory_stays_flat_over_many_calls_and_shapes(python):
    script = f"""
    import gc
    from poolsmith.runtime import dispatcher
    dispatcher.MOST_LAUNCHES = min(dispatcher.MOST_LAUNCHES, {SHAPES // 2})
    x, sizes = np.ones((3, 90, 90), np.float32), []
    shapes = [x[:, : 9 + n % 50, : 9 + n // 50].copy() for n in range({SHAPES})]
    for _ in range({ROUNDS}):
        for each in shapes:
            for _ in range(10):
                ps.max_pool(each, 2, layout="CHW")
        gc.collect()
        sizes.append(int(open("/proc/self/statm").read().split()[1]) * 4096 >> 10)
    print(*sizes)
    """
    kilobytes = list(map(int, python(script, seconds=900).split()))
    print(kilobytes)
    assert kilobytes[-1] - kilobytes[1] < 3 * SHAPES * (ROUNDS - 2), "a kernel takes far more"


@pytest.mark.parametrize("first", ["numba", "poolsmith"])
def test_beside_numba(python, first):
    support.require(packages=["numba"])
    script = f"""{SUMS}
    from concurrent.futures import ThreadPoolExecutor
    {"right(2)" if first == "poolsmith" else ""}
    import numba

    def theirs(n):
        return numba.njit(lambda x: (x * n).sum())(np.ones(3)) == 3 * n

    with ThreadPoolExecutor(4) as threads:
        results = [threads.submit(f, n) for n in (2, 3, 4) for f in (theirs, right)]
    print(all(each.result() for each in results))
    """
    assert python(script) == "True"
