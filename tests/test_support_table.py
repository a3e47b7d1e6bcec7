"""Each cell of the README's table is tried: a yes must work, and a no must be refused."""

import re
from functools import partial
from pathlib import Path

import dask.array
import numpy as np
import pytest

import poolsmith as ps
from examples.reducers import value_range
from tests import support
from tests.devices import backends
from tests.onnx import models

_README = (Path(__file__).parents[1] / "README.md").read_text()
_TABLE = re.search(r"^\| Feature .*?\n\n", _README, re.MULTILINE | re.DOTALL)[0]
(_, *COLUMNS), _, *ROWS = (re.split(r" *\| *", line)[1:-1] for line in _TABLE.strip().splitlines())

X = support.sample((1, 2, 8, 8), np.float32)
Pool = partial(ps.Pool, kernel=2, layout="NCHW")
POOLINGS = {
    "Max, average": [(Pool("max"), X), (Pool("avg"), X)],
    "Min, sum, p-norm": [(Pool(op), X) for op in ("min", "sum", "lp")],
    "Adaptive bins": [(ps.Pool.adaptive("max", 3, layout="NCHW"), X)],
    "Filled pads": [(Pool("max", padding=1, pad_mode="wrap"), X)],
    "Dilation": [(Pool("max", dilation=2), X)],
    "Indices": [(Pool("max", return_indices=True), X)],
    "Quantization": [(Pool("avg", quant=ps.Quant(0.1, 3)), X.astype(np.int8))],
    "Your own reducers": [(Pool(value_range), X)],
}
UNPOOL = models.model(
    [
        models.node("MaxPool", outputs="top where", kernel_shape=[2, 2], strides=[2, 2]),
        models.node("MaxUnpool", "top where", kernel_shape=[2, 2], strides=[2, 2]),
    ],
    X.shape,
)
INDICES = np.arange(X.size).reshape(X.shape) % 64
#: A function of an array, and the nearest thing that there is to export.
OTHERS = {
    "Unpooling": (lambda x: ps.max_unpool(x, INDICES, (9, 9), layout="NCHW"), UNPOOL),
    "Gradients": (lambda x: Pool("max", stride=1, padding="same").grad(x, x), Pool("max").grad),
    "Fused expressions": (lambda x: (ps.lazy(x) * 2).pool("max", 2, axes=3).eval(), ps.lazy(X)),
}
TARGETS = {"C, Rust, object": ["c", "rust", "object"], "HLS": ["hls"]}


class Chunks(backends.Cpu):
    def put(self, x):
        return dask.array.from_array(x, 4)

    def get(self, x):
        return x.compute()


PLACES = {
    "CPU": backends.Cpu,
    "OpenCL": backends.OpenCL,
    "CUDA": backends.EmulatedCuda,
    "Dask": Chunks,
}


def attempt(feature, column, monkeypatch, folder):
    for number, (function, x) in enumerate(POOLINGS.get(feature) or [(OTHERS[feature][0], X)]):
        for target in TARGETS.get(column, ()):
            given = {"shape": x.shape, "dtype": x.dtype} if feature in POOLINGS else {}
            source = function if given else OTHERS[feature][1]
            files = ps.export.emit(source, target, folder / f"{target}{number}", **given)
            assert all(file.stat().st_size for file in files)
        if column in PLACES:
            on = PLACES[column](monkeypatch)
            found, expected = (
                r[-1] if isinstance(r, tuple) else r for r in map(function, (on.put(x), x))
            )
            np.testing.assert_allclose(on.get(found), expected, 1e-6)


@pytest.mark.parametrize(
    ("feature", "column", "cell"),
    [(row[0], *pair) for row in ROWS for pair in zip(COLUMNS, row[1:], strict=True)],
)
def test_cell(feature, column, cell, monkeypatch, tmp_path):
    assert cell in ("yes", "no")
    assert column in PLACES | TARGETS
    if cell == "yes":
        attempt(feature, column, monkeypatch, tmp_path)
    else:
        with pytest.raises(ps.PoolError):
            attempt(feature, column, monkeypatch, tmp_path)
