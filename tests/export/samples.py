"""Random layers, with inputs and the results that they must give."""

from typing import NamedTuple

import numpy as np

import poolsmith as ps
from examples import reducers
from poolsmith.export.layers import Layer
from tests import oracle, support
from tests.devices.problems import Problems
from tests.export.programs import BATCH


class Samples(NamedTuple):
    layers: list
    given: list
    expected: list

    @property
    def input_bytes(self):
        return b"".join(array.tobytes() for arrays in self.given for array in arrays)


def _pooling(seed):
    draw = Problems(seed, None)
    x, axes = draw.array(support.DTYPES + [np.float32, np.uint8, np.int8] * 3)
    geometry, options = draw.geometry(x, axes), {}
    if seed % 3 == 0:  # As in a CNN.
        x = support.sample((2, draw.between(5, 60), draw.between(5, 60)), x.dtype, seed, 0.01)
        kernel, axes = draw.between(2, 5), draw.pick([[0, 1], [1, 2], [1, 2]])
        geometry = {
            "kernel": kernel,
            "stride": draw.between(1, 3),
            "padding": kernel // 2,
            "axes": axes,
        }
    op = draw.pick(["max", "min", "sum"] + ["avg", "avg"] * (x.dtype != bool))
    if seed % 2:
        x = np.stack([np.roll(x, n) for n in range(BATCH)])
        geometry["axes"] = [axis + 1 for axis in axes]
    x, named = np.ascontiguousarray(x), {"kernel": "adaptive"} | geometry
    if oracle.is_float(x.dtype):
        options["nan"] = draw.pick(["propagate", "propagate", "skip"])
    if op == "avg":
        options["rounding"] = draw.pick(list(oracle.ROUND))
    expected = [oracle.pool(x, op, **named, **options)]
    if op in ("max", "min") and draw.pick([False, True]):
        expected.append(oracle.indices(x, op, **named, **options).astype(np.int64))
        options["return_indices"] = True
    elif x.dtype.itemsize == 1 and x.dtype != bool and draw.pick([False, True]):
        compat = draw.pick([None, "litert", "torch", "onnxruntime", "acl"]) if op == "avg" else None
        other = None if compat in ("litert", "acl") else ps.Quant(draw.rng.uniform(0.01, 1), 3)
        options = {"quant": ps.Quant(0.11, 20), "out_quant": other, "compat": compat}
        expected = [draw.operator(op, geometry, **options)(x)]
    return draw.operator(op, geometry, **options), x, expected, bool(seed % 2)


def _special():
    x = support.sample((3, 9, 21), np.float32, special=0.02)
    for op, options in ((reducers.value_range, {}), ("lp", {"p": 2}), ("lp", {"p": 3})):
        operator = ps.Pool(op, 3, 2, 1, layout="CHW", **options)
        yield operator, x, [operator(x)], False
    # Totals overflow here, but are exact once scaled.
    for shape, window in (((3, 9, 21), (3, 1, 1)), ((3, 9, 70), (2,)), ((3, 1, 64), ((1, 64),))):
        x = support.sample(shape, np.float32, special=0.005)
        x[1:] *= np.float32(2.0**122)
        operator = ps.Pool("avg", *window, layout="CHW")
        yield operator, x, [operator(x)], False
    # Every root must be correctly rounded.
    bits = np.random.default_rng(0).integers(0, 2**63, 5000).view(np.float64)
    x = np.concatenate(
        [bits[bits == bits], np.arange(999.0) ** 2, [5e-324, -0.0, -1, np.inf, np.nan]]
    )
    roots = ps.Pool(ps.Reducer(identity=-0.0, combine=np.add, finish=lambda s, _: np.sqrt(s)), 1)
    with np.errstate(invalid="ignore"):
        yield roots, x, [np.sqrt(x)], False


def samples(seeds, special=True):
    found = Samples([], [], [])
    for operator, x, expected, takes_batch in (
        *map(_pooling, seeds),
        *(_special() if special else ()),
    ):
        shape = (None, *x.shape[1:]) if takes_batch else x.shape
        found.layers.append(
            Layer(f"f{len(found.layers)}", "A test", x.dtype, shape, operator._options)
        )
        found.given.append([x])
        found.expected.append(expected)
    y = support.sample((BATCH, 2, 4, 5), np.float32)
    indices = np.random.default_rng(0).integers(-1, 90, y.shape)
    found.layers.append(Layer("back", "A test", y.dtype, (None, 2, 4, 5), None, (9, 10)))
    found.given.append(
        [y, np.where(indices < 0, -1, indices + 90 * np.arange(2 * BATCH).reshape(-1, 2, 1, 1))]
    )
    found.expected.append([ps.max_unpool(y, indices, (9, 10), layout="NCHW")])
    return found
