"""Random types and layers, and the cases recorded from hls4ml's own sparse kernels."""

import json
from pathlib import Path

import numpy as np

import poolsmith as ps
from benchmarks import cpp
from poolsmith.fixed import OVERFLOWS, ROUNDINGS

GOLDEN = json.loads(Path(__file__).with_name("sparsepixels_golden.json").read_text())
#: hls4ml builds its projects as C++11.
WARNINGS = "-std=c++11", "-Wall", "-Werror", "-Wno-unknown-pragmas"


def types_of(case):
    return {name: case.get(name) for name in ("data", "accum", "result")}


def random_types(rng):
    """Accumulators are often too narrow, or too coarse."""
    width, integer = int(rng.choice([3, 8, 12, 16, 27, 36])), int(rng.integers(-2, 9))

    def near(spread):
        more, higher = rng.integers(-2, spread, 2).tolist()
        modes = rng.choice(ROUNDINGS), rng.choice([*OVERFLOWS, "AP_WRAP", "AP_SAT"])
        return ps.Fixed(width + more, integer + higher, bool(rng.random() < 0.75), *modes)

    return {"data": near(1), "accum": near(6), "result": near(3)}


def random_values(rng, shape, type):
    """Between the type's own values, and some of them beyond its range."""
    span = (type.max - type.min + type.step) * rng.choice(
        [0.05, 0.6], (shape[0], *[1] * len(shape[1:]))
    )
    return (
        np.round(
            rng.uniform(-type.signed - 0.1, 1 + (not type.signed), shape) * span / type.step * 4
        )
        * type.step
        / 4
    )


def random_dense_layer(rng):
    """The shape of one image, then the arguments of `dense_pool`."""
    rank, io_type = int(rng.choice([1, 2, 2])), str(rng.choice(["io_parallel", "io_stream"]))
    shape, kernel = (
        (*rng.integers(5, 12, rank).tolist(), int(rng.choice([1, 3]))),
        rng.integers(1, 6, rank).tolist(),
    )
    options = {
        "op": str(rng.choice(["max", "avg", "avg"])),
        "kernel": kernel,
        "stride": kernel,
        "padding": [(0, 0)] * rank,
    }
    if rng.random() < 0.2:
        options = {"op": options["op"], "kernel": None, "layout": "NHWC" if rank == 2 else "NLC"}
    elif io_type == "io_parallel":
        options["stride"] = rng.integers(1, 5, rank).tolist()
        options["padding"] = [rng.integers(0, k, 2).tolist() for k in kernel]
        options["count_pad"] = bool(rng.random() < 0.3)
    return shape, options | random_types(rng) | {"io_type": io_type}


def check_dense_designs(folder, seeds):
    cases, prelude, bodies = [], '#include "ap_fixed.h"\n#include "nnet_types.h"\n', []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        shape, options = random_dense_layer(rng)
        if options["io_type"] == "io_stream" and options["kernel"] and seed % 2:
            options["stride"] = 2
        x = random_values(rng, (6, *shape), options["data"])
        cases.append((x, ps.hls4ml.dense_pool(x, **options), options))
        options.pop("layout", None)
        design = ps.hls4ml.emit_dense(
            folder, input_shape=shape, events=x, name=f"layer{seed}", **options
        )
        prelude += f'#include "{design.files[0]}"\n'
        bodies.append(cpp.streamed(f"layer{seed}_stream", shape, options))
    for (x, expected, options), run in zip(
        cases, cpp.library(folder, prelude, bodies, *WARNINGS), strict=True
    ):
        run(len(x), x, result := np.full(expected.shape, np.nan))
        np.testing.assert_array_equal(result, expected, str(options))
