"""Random problems, with both schedules; then a stray read, to show that one would be noticed."""

import sys

import numpy as np
import pytest

import poolsmith as ps
from tests.devices import backends
from tests.devices.problems import Problems

for kind in (backends.OpenCL, backends.OpenCLAsGpu):
    on = kind(pytest.MonkeyPatch())
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 4):
        for name in ("values", "indices", "quantized", "gradient", "expression"):
            getattr(Problems(seed, on), name)()
    for layout in ("CHW", "HWC"):
        x = on.put(np.ones((12, 13, 12), np.float32))
        assert (on.get(ps.global_pool(x, "avg", layout=layout)) == 1).all()

print("control", file=sys.stderr, flush=True)
ps.max_pool(on.cl.array.Array(on.queue, 8, np.uint8, data=on.put(np.uint8([1])).data), 2).get()
