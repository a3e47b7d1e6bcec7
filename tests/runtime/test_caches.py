import gc
import os
import weakref

import numpy as np
import pytest

import poolsmith as ps
from poolsmith.api.dense import dispatcher
from poolsmith.plan import kernels
from poolsmith.runtime import compiler
from poolsmith.runtime.disk_cache import DiskCache
from poolsmith.runtime.dispatcher import MOST_LAUNCHES

COUNT_COMPILES = """
    from poolsmith.runtime import compiler
    compiled, original = [], compiler.compile_object
    compiler.compile_object = lambda *args: compiled.append(1) or original(*args)
    print(ps.max_pool(np.arange(6.0), 2), len(compiled))
"""


def test_a_second_process_compiles_nothing_unless_entries_are_damaged(python, tmp_path):
    assert python(COUNT_COMPILES, POOLSMITH_CACHE_DIR=tmp_path) == "[1. 3. 5.] 2"
    assert python(COUNT_COMPILES, POOLSMITH_CACHE_DIR=tmp_path) == "[1. 3. 5.] 0"
    for entry in tmp_path.iterdir():
        os.truncate(entry, entry.stat().st_size // 2)
    assert python(COUNT_COMPILES, POOLSMITH_CACHE_DIR=tmp_path) == "[1. 3. 5.] 2"
    assert python(COUNT_COMPILES, POOLSMITH_CACHE_DIR=tmp_path) == "[1. 3. 5.] 0"


def test_an_unusable_folder_only_costs_time(python, tmp_path):
    (tmp_path / "file").touch()
    assert python(COUNT_COMPILES, POOLSMITH_CACHE_DIR=tmp_path / "file" / "cache") == "[1. 3. 5.] 2"


@pytest.mark.parametrize("harm", ["flip a bit", "empty", "swap", "let others write"])
def test_a_doubtful_entry_is_a_miss(tmp_path, harm):
    cache = DiskCache(tmp_path / "new")
    cache.put("a", b"code")
    cache.put("b", b"more")
    assert cache.get("a") == b"code"
    assert cache.folder.stat().st_mode & 0o077 == 0
    entry, other = sorted(cache.folder.iterdir())
    content = {
        "flip a bit": entry.read_bytes()[:-1] + b"d",
        "empty": b"",
        "swap": other.read_bytes(),
    }
    if harm in content:
        entry.write_bytes(content[harm])
    else:
        entry.chmod(0o666)
    assert cache.get("a") is None


@pytest.mark.parametrize("bound", [{"most_entries": 3}, {"most_bytes": 3500}])
def test_the_disk_cache_drops_its_least_recently_used_and_nothing_else(tmp_path, bound):
    (tmp_path / "thesis.bin").write_bytes(bytes(9000))
    cache = DiskCache(tmp_path, **bound)
    for age, key in enumerate("abc"):
        cache.put(key, bytes(1000))
        os.utime(tmp_path / f"poolsmith-{key}.bin", (age, age))
    cache.get("a")
    cache.put("d", bytes(1000))
    assert [key for key in "abcd" if cache.get(key)] == ["a", "c", "d"]
    assert (tmp_path / "thesis.bin").exists()


def test_batches_share_kernels_and_launches_are_bounded(monkeypatch):
    compiled, original = [], compiler.compile_object
    monkeypatch.setattr(compiler, "compile_object", lambda *a: compiled.append(1) or original(*a))
    x = np.ones((MOST_LAUNCHES + 50, 4, 4, 19), np.int16)
    for batch in range(1, len(x)):
        assert ps.sum_pool(x[:batch], 2, layout="NHWC").sum() == batch * x[0].size
    assert 0 < len(compiled) <= 4
    assert len(dispatcher().launches) == MOST_LAUNCHES


def test_kernels_are_freed_once_they_leave_the_caches():
    dispatcher().launches.clear()
    ps.max_pool(np.ones(1), 1, clamp=(-1, None))
    (record,) = dispatcher().launches.values()
    library = weakref.ref(next(k for k in record.keeps if isinstance(k, compiler.Library)))
    del record
    for bound in range(kernels.MOST_KERNELS):
        assert ps.max_pool(np.zeros(1), 1, clamp=(bound, None)) == bound
    assert library() is not None, "a remembered launch must keep its kernel"
    dispatcher().launches.clear()
    gc.collect()
    assert library() is None
