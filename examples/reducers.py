"""Poolings that are not built in: product, range, variance and local response normalisation."""

import numpy as np

import poolsmith as ps

product = ps.Reducer(identity=1, combine=lambda a, b: a * b)

value_range = ps.Reducer(
    identity=(-np.inf, np.inf),
    lift=lambda x: (x, x),
    combine=lambda a, b: (np.maximum(a[0], b[0]), np.minimum(a[1], b[1])),
    finish=lambda state: state[0] - state[1],
)


def _merge_moments(a, b):
    """Chan's update of (count, mean, squared deviations), which a large mean does not spoil."""
    count, gap = a[0] + b[0], b[1] - a[1]
    share = b[0] / np.maximum(count, 1)
    return count, a[1] + gap * share, a[2] + b[2] + share * a[0] * gap * gap


variance = ps.Reducer(
    identity=(0.0, 0.0, 0.0),
    lift=lambda x: (1.0, x, 0.0),
    combine=_merge_moments,
    finish=lambda state: state[2] / state[0],
)


def local_response_norm(x, size, alpha=1e-4, beta=0.75, k=1.0, axis=1):
    """AlexNet's normalisation across channels, as torch defines it. It is one pass over `x`."""
    x, pads = ps.lazy(x), [(size // 2, (size - 1) // 2)]
    mean_square = (x * x).pool("avg", size, 1, pads, axes=axis, count_include_pad=True)
    return x / (k + alpha * mean_square) ** beta


if __name__ == "__main__":
    image = np.float32([[1, 2, 3, 9], [4, 5, 6, 1]])
    for name, reducer in (("product", product), ("range", value_range), ("variance", variance)):
        print(name, ps.pool(image, reducer, 2))
    print(local_response_norm(np.ones((8, 96, 55, 55), np.float32), 5).explain())
