"""Random expressions, each built twice: lazily, and step by step with NumPy."""

import operator
from typing import NamedTuple

import numpy as np

import poolsmith as ps
from tests import oracle, support

UNARY = [operator.neg, abs, np.sqrt, np.square, np.sign, np.floor, np.isnan, np.logical_not]
BINARY = [
    *(operator.add, operator.sub, operator.mul) * 2,
    *(operator.truediv, operator.floordiv, operator.mod, operator.lt, operator.ge, operator.eq),
    *(np.maximum, np.minimum, np.fmax, np.logical_xor, operator.and_, operator.rshift),
]


class Twin(NamedTuple):
    lazy: ps.Expression
    array: np.ndarray


class Trees:
    def __init__(self, seed, pool=oracle.pool, lazy=ps.lazy):
        self.lazy = lazy
        self.rng, self.pool = np.random.default_rng(seed), pool
        self.dtypes = [self.pick(support.DTYPES), *[self.pick([np.float32, np.uint8])] * 2]
        self.order = self.pick([None, None, "reversed", "last"])

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def leaf(self, shape):
        """Against a guard page, mostly in the order that the other leaves have."""
        rank, dtype = len(shape), np.dtype(self.pick(self.dtypes))
        axes = list(range(rank))
        order = {"reversed": axes[::-1], "last": axes[1:] + axes[:1]}.get(self.order, axes)
        steps = None
        if self.rng.random() < 0.15:
            order, steps = (
                self.rng.permutation(axes).tolist(),
                [self.pick([1, 2, -1]) for _ in axes],
            )
            dtype = dtype if dtype.kind == "V" else dtype.newbyteorder(self.pick("<>"))
        x, _ = support.laid_out(shape, dtype, order, steps, None, self.pick([True, False]))
        x[...] = support.sample(shape or 1, dtype.type, self.between(0, 99), 0.01).reshape(shape)
        return Twin(self.lazy(x), x.astype(dtype.type))

    def tree(self, shape, depth):
        if depth == 0:
            return self.leaf(shape)
        grow = self.pick([self.unary, self.astype, self.where, self.clip, *[self.binary] * 4])
        if shape and self.rng.random() < 0.5:
            grow = self.pick([self.pad, self.crop, self.pooled])
        with np.errstate(all="ignore"):
            return grow(shape, depth - 1)

    def operand(self, shape, depth):
        """A scalar, or something that broadcasts to the shape."""
        if self.rng.random() < 0.3:
            return Twin(*[self.pick([2, 0, 1.5, -0.25, True, np.float32(3), np.int16(-2)])] * 2)
        if self.rng.random() < 0.5:
            shape = tuple(self.pick([n, 1]) for n in shape[self.between(0, len(shape)) :])
        return self.tree(shape, self.between(0, depth))

    @staticmethod
    def applied(function, *twins):
        """The first operand as it is, if NumPy has no such function of these dtypes."""
        try:
            expected = function(*(twin.array for twin in twins))
        except TypeError:
            return None
        return Twin(function(*(twin.lazy for twin in twins)), np.asarray(expected))

    def unary(self, shape, depth):
        x = self.tree(shape, depth)
        return self.applied(self.pick(UNARY), x) or x

    def binary(self, shape, depth):
        x, function = self.tree(shape, depth), self.pick(BINARY)
        if function is operator.truediv:
            # Which zero a max returns is open, and dividing by it would show.
            y = self.operand(shape, depth)
            return self.applied(lambda a, b: a / abs(b), x, y) or x
        operands = [x, self.operand(shape, depth)]
        if function is operator.floordiv:
            return self.applied(lambda a, b: a // np.where(b == 0, b != 0, b), *operands) or x
        return self.applied(function, *operands[:: self.pick([1, -1])]) or x

    def astype(self, shape, depth):
        x, dtype = self.tree(shape, depth), np.dtype(self.pick(support.DTYPES))
        if oracle.is_float(x.array.dtype) and dtype.kind in "iu":
            x = self.applied(lambda a: np.fmin(np.fmax(a, 0), 99), x)
        return self.applied(lambda a: a.astype(dtype), x)

    def where(self, shape, depth):
        x, others = self.tree(shape, depth), [self.operand(shape, depth) for _ in range(2)]
        return self.applied(lambda a, b, c: np.where(b > 0, a, c), x, *others) or x

    def clip(self, shape, depth):
        x = self.tree(shape, depth)
        # NumPy has no loop for bfloat16, and falls back on float32.
        return x if x.array.dtype.kind == "V" else self.applied(lambda a: np.clip(a, 1, 30), x)

    def pad(self, shape, depth):
        mode, pads = self.pick([*support.FILLS, *["constant"] * 3]), []
        for size in shape:
            total = self.pick([0, self.between(0, min(size - 1, 4)), self.between(0, size - 1)])
            pads.append((before := self.between(0, total), total - before))
        x = self.tree(tuple(n - sum(pad) for n, pad in zip(shape, pads, strict=True)), depth)
        value = self.pick([0, 1]) if mode == "constant" else 0
        constant = {"constant_values": value} if mode == "constant" else {}
        return Twin(
            x.lazy.pad(pads, mode=mode, value=value), np.pad(x.array, pads, mode, **constant)
        )

    def crop(self, shape, depth):
        offset = [self.pick([0, self.between(0, 3)]) for _ in shape]
        x = self.tree(
            tuple(n + o + self.pick([0, 2]) for n, o in zip(shape, offset, strict=True)), depth
        )
        kept = tuple(slice(o, o + n) for n, o in zip(shape, offset, strict=True))
        return Twin(x.lazy.crop(shape, offset), x.array[kept])

    def pooled(self, shape, depth):
        axes = self.rng.permutation(len(shape))[: self.between(1, 2)].tolist()
        kernel, stride, padding, inner = [], [], [], list(shape)
        for axis in axes:
            kernel.append(self.pick([1, 2, 3, 3, 5, 12]))
            stride.append(self.pick([1, 1, 2, min(kernel[-1], 5)]))
            padding.append(self.pick([0, kernel[-1] // 2]))
            inner[axis] = max(1, (shape[axis] - 1) * stride[-1] + kernel[-1] - 2 * padding[-1])
        x, op = self.tree(tuple(inner), depth), self.pick(["max", "min", "sum", "avg"])
        options = {
            "axes": axes,
            "output_size": [shape[axis] for axis in axes],
            "pad_mode": self.pick([*support.FILLS, *["ignore"] * 10]),
            "nan": self.pick(["propagate", "propagate", "skip"]),
        }
        if op == "avg" and x.array.dtype == bool:
            op = "sum"
        if op in ("sum", "avg") and oracle.is_float(x.array.dtype):
            # These sum exactly in any order.
            x = self.applied(lambda a: np.rint(np.minimum(np.maximum(a, -99), 99)), x)
        geometry = op, kernel, stride, padding
        return Twin(x.lazy.pool(*geometry, **options), self.pool(x.array, *geometry, **options))
