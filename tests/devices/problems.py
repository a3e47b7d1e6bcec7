"""Random problems that any back end must solve as the oracle, or the CPU, does."""

import numpy as np

import poolsmith as ps
from tests import oracle, support
from tests.trees import Trees


class Problems(Trees):
    def __init__(self, seed, on):
        super().__init__(seed, lazy=lambda x: ps.lazy(on.put(x)))
        self.on = on

    def array(self, dtypes, special=(0, 0.01, 0.3)):
        """With the axes to pool."""
        rank, dtype = self.pick([1, 2, 3, 3, 4, 4]), np.dtype(self.pick(dtypes))
        sides = [1, 2, 5, 8, 16, 19, 40, 64, 150, 700][: 12 - 2 * rank + (rank > 2)]
        shape, layout = [self.pick(sides) for _ in range(rank)], {}
        if self.rng.random() < 0.3:
            layout["order"] = self.rng.permutation(rank).tolist()
            layout["steps"] = [self.pick([1, 1, -1, 2]) for _ in shape]
            layout["gaps"] = [self.pick([0, 0, 3]) for _ in shape]
        x, _ = support.laid_out(shape, dtype, at_end=bool(sum(shape) % 2), **layout)
        x[...] = support.sample(shape, dtype, self.between(0, 99), self.pick(special))
        return x, self.rng.permutation(rank)[: self.pick([1, 2, 2, 3])].tolist()

    def geometry(self, x, axes):
        sizes = [x.shape[axis] for axis in axes]
        kind = self.pick(["global", "adaptive", *["windows"] * 5])
        if kind == "global":
            return {"kernel": sizes, "axes": axes}
        if kind == "adaptive":
            return {"output_size": [self.between(1, 7) for _ in axes], "axes": axes}
        kernel = [min(self.pick([1, 2, 2, 3, 3, 5, 12][: 9 - len(axes)]), n + 1) for n in sizes]
        dilation = [self.pick([1, 1, 1, 2]) for _ in axes]
        padding = [
            (self.pick([0, k // 2, k]), max(self.pick([0, k // 2]), d * (k - 1) + 1 - n))
            for n, k, d in zip(sizes, kernel, dilation, strict=True)
        ]
        return {
            "kernel": kernel,
            "stride": [self.pick([1, 2, 3, k]) for k in kernel],
            "padding": padding,
            "dilation": dilation,
            "axes": axes,
            "ceil_mode": self.pick([False, True]),
            "pad_mode": self.pick([*["ignore"] * 8, *support.FILLS]),
        }

    @staticmethod
    def operator(op, geometry, **options):
        return (ps.Pool if "kernel" in geometry else ps.Pool.adaptive)(op, **geometry, **options)

    def pooling(self):
        x, axes = self.array(support.DTYPES + [np.float32, np.uint8, np.float16] * 3)
        geometry, is_float = self.geometry(x, axes), oracle.is_float(x.dtype)
        op = self.pick(["max", "min", "sum"] + ["avg", "avg"] * (x.dtype != bool))
        options = {"rounding": self.pick(list(oracle.ROUND))}
        if op == "avg" and "kernel" in geometry:
            options["count_include_pad"] = self.pick([False, True])
        if is_float:
            options["nan"] = self.pick(["propagate", "propagate", "skip"])
        if self.rng.random() < 0.2:
            options["dtype"] = self.pick(support.INTEGERS + support.FLOATS * (x.itemsize <= 2))
        return x, op, geometry, options

    def values(self):
        x, op, geometry, options = self.pooling()
        expected = oracle.pool(x, op, **{"kernel": "adaptive"} | geometry, **options)
        support.assert_same(
            self.on.get(self.operator(op, geometry, **options)(self.on.put(x))), expected
        )

    def indices(self):
        x, axes = self.array(support.DTYPES + [np.float32] * 6)
        geometry, op = self.geometry(x, axes), self.pick(["max", "min"])
        kind = self.pick([True, "window"]) if "kernel" in geometry else True
        operator, on = self.operator(op, geometry, return_indices=kind), self.on
        values, indices = operator(on.put(x))
        expected = oracle.indices(x, op, **{"kernel": "adaptive"} | geometry, kind=kind)
        support.assert_same(on.get(values), oracle.pool(x, op, **{"kernel": "adaptive"} | geometry))
        support.assert_same(on.get(indices), expected.astype(on.get(indices).dtype))
        # Other values than those that were pooled show which of two like indices won.
        others, sizes = support.sample(expected.shape, x.dtype, 1), [x.shape[i] for i in axes]
        unpooled = operator.unpool(on.put(others), indices, sizes)
        support.assert_same(on.get(unpooled), operator.unpool(others, on.get(indices), sizes))

    def quantized(self):
        x, axes = self.array([np.uint8, np.int8])
        compat = self.pick([None, "litert", "torch", "onnxruntime", "acl"])
        quant = ps.Quant(self.rng.uniform(0.01, 1), self.between(0, 100))
        other = ps.Quant(self.rng.uniform(0.01, 1), self.between(0, 100))
        out_quant = None if compat in ("litert", "acl") else self.pick([None, other])
        op, geometry = "avg" if compat else self.pick(["avg", "max", "sum"]), self.geometry(x, axes)
        operator = self.operator(op, geometry, compat=compat, quant=quant, out_quant=out_quant)
        support.assert_same(self.on.get(operator(self.on.put(x))), operator(x))

    def gradient(self):
        x, axes = self.array([*support.FLOATS, np.float32, np.float32], special=[0])
        op, geometry = self.pick(["max", "max", "avg", "sum", "lp"]), self.geometry(x, axes)
        operator = self.operator(op, geometry, **{"p": self.pick([2, 3])} if op == "lp" else {})
        upstream = support.sample(operator.output_shape(x.shape), x.dtype, 1)
        found = self.on.get(operator.grad(self.on.put(x), self.on.put(upstream)))
        if op in ("max", "sum"):
            support.assert_same(found, operator.grad(x, upstream))
        else:
            assert_close(found, operator.grad(x, upstream), operator.grad(x, abs(upstream)))

    def expression(self):
        sizes = [self.pick([1, 3, 8, 17, 40][: 5 - axis]) for axis in range(self.between(0, 3))]
        lazy, expected = self.tree(tuple(self.rng.permutation(sizes).tolist()), self.between(1, 3))
        support.assert_same(self.on.get(lazy.eval()), expected)


def assert_close(found, expected, magnitudes):
    """Within the documented tolerance, given the same sum over the terms' magnitudes."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    last_place = {"float16": 2.0**-10, "bfloat16": 2.0**-7}.get(found.dtype.name, 0)
    share = 2.0**-48 if found.dtype == np.float64 else 2.0**-19
    found, expected, magnitudes = (a.astype(np.float64) for a in (found, expected, magnitudes))
    allowed = share * abs(magnitudes) + last_place * (abs(expected) + 2.0**-14)
    assert (abs(found - expected) <= allowed).all()
