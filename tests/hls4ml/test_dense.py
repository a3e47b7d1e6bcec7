import numpy as np
import pytest

import poolsmith as ps
from benchmarks import cpp
from tests.hls4ml.samples import random_dense_layer, random_values

PRELUDE = """
#include "ap_fixed.h"
#include "nnet_types.h"
#include "nnet_pooling.h"
#include "nnet_pooling_stream.h"
"""


def hls4ml_call(shape, out_shape, options):
    """The configuration that hls4ml would write, and C++ that runs its kernel on `n` images."""
    *size, channels = shape
    is_global, rank = options["kernel"] is None, len(size)
    fields = {
        "n_filt": channels,
        "n_chan": channels,
        "reuse_factor": 1,
        "n_in": size[0],
        "n_out": out_shape[0],
    }
    for axis, side in enumerate(("height", "width")[-rank:]):
        fields |= {f"in_{side}": size[axis], f"out_{side}": out_shape[axis]}
        if not is_global:
            fields |= dict.fromkeys((f"pool_{side}", f"filt_{side}"), options["kernel"][axis])
            fields[f"stride_{side}"] = options["stride"][axis]
            ends = ("pad_top", "pad_bottom") if side == "height" else ("pad_left", "pad_right")
            fields |= zip(ends, options["padding"][axis], strict=True)
    config = f"""struct Config : nnet::pooling{rank}d_config {{
        {" ".join(f"static const unsigned {name} = {value};" for name, value in fields.items())}
        static const bool count_pad = {int(options.get("count_pad", False))};
        static const nnet::Pool_Op pool_op = nnet::{"Max" if options["op"] == "max" else "Average"};
        static constexpr auto implementation = nnet::conv_implementation::linebuffer;
        typedef {options["accum"]} accum_t; }};"""
    kernel, (cells, results) = (
        f"nnet::{'global_' * is_global}pooling{rank}d_cl",
        map(np.prod, (shape, out_shape)),
    )
    if options["io_type"] == "io_stream":
        return config, cpp.streamed(f"{kernel}<In, Out, Config>", shape, options)
    body = f"""while (n--) {{
        {options["data"]} x[{cells}]; {options["result"]} y[{results}];
        for (auto &each : x) each = *a++;
        {kernel}<{options["data"]}, {options["result"]}, Config>(x, y);
        for (auto &each : y) *b++ = each.to_double(); }}"""
    return config, body


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize(("backend", "seeds"), [("vivado", range(45)), ("vitis", range(45, 70))])
def test_equals_the_kernels_in_the_wheel(tmp_path, backend, seeds):
    cases, prelude, bodies = [], PRELUDE, []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        shape, options = random_dense_layer(rng)
        x = random_values(rng, (20, *shape), options["data"])
        result = ps.hls4ml.dense_pool(x, **options)
        config, body = hls4ml_call(shape, result.shape[1:], options)
        prelude += f"namespace case{seed} {{ {config} }}\n"
        bodies.append(f"using case{seed}::Config; {body}")
        cases.append((x, result, options))
    for (x, result, options), run in zip(
        cases, cpp.library(tmp_path, prelude, bodies, backend=backend), strict=True
    ):
        run(len(x), x, expected := np.full(result.shape, np.nan))
        np.testing.assert_array_equal(result, expected, str(options))


SATURATING = {"data": "ap_fixed<4,4>", "accum": "ap_fixed<4,4,AP_TRN,AP_SAT>"}


@pytest.mark.kernels
def test_the_order_of_a_saturating_sum_shows():
    x = np.tile(np.float32([7, 7, -8, -8])[:, None], (3, 70))
    for io_type, expected in (("io_parallel", -2), ("io_stream", 0)):
        result = ps.hls4ml.dense_pool(x, "avg", 4, io_type=io_type, **SATURATING)
        np.testing.assert_array_equal(result, np.full((3, 70), expected))


@pytest.mark.kernels
@pytest.mark.parametrize("io_type", ["io_parallel", "io_stream"])
def test_layouts_and_long_windows_change_nothing(io_type):
    x = np.random.default_rng(0).integers(-8, 8, (2, 6, 80, 5))
    pooled = ps.hls4ml.dense_pool(
        x, "avg", (2, 40), io_type=io_type, **SATURATING | {"result": "ap_int<4>"}
    )
    # An accumulator that is finer keeps what the division leaves.
    fine = SATURATING | {
        "accum": "ap_fixed<14,4,AP_TRN,AP_SAT>",
        "result": "ap_fixed<14,4>",
        "io_type": io_type,
    }
    last, first = (
        ps.hls4ml.dense_pool(given, "avg", (2, 40), layout=layout, **fine)
        for given, layout in ((x, None), (np.moveaxis(x, -1, 1).copy(), "NCHW"))
    )
    np.testing.assert_array_equal(np.moveaxis(first, 1, -1), last)

    def folded(taps):
        left = (
            1 << (len(taps) - 1).bit_length() - 1
            if io_type == "io_stream" and len(taps) > 1
            else len(taps) - 1
        )
        return (
            np.clip(folded(taps[:left]) + folded(taps[left:]), -8, 8 - 2**-10) if left else taps[0]
        )

    taps = np.moveaxis(x.reshape(2, 3, 2, 2, 40, 5), (2, 4), (0, 1)).reshape(80, *pooled.shape)
    np.testing.assert_array_equal(last, np.trunc(folded(taps) * 1024 / 80) / 1024)


X = np.zeros((4, 4, 1))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, "min", 2), {}, "op='min'"),
        ((X, "avg", 2), {"accum": None}, "needs the type of its accumulator"),
        ((X, "avg", 2), {"result": "float"}, "result='float'"),
        ((X, "avg", 2, 2, 1), {"io_type": "io_stream"}, "take none"),
        ((X, "avg", 2, 2, 2), {}, "must hold some of the input"),
        ((X, "avg", None, 2), {}, "takes no stride"),
        ((X[0], "avg", (2, 2)), {}, "axis of channels"),
        ((X + np.nan, "avg", 2), {}, "x holds NaN"),
        ((X, "avg", 2), {"data": "ap_fixed<50,50>", "accum": "ap_fixed<50,1>"}, "at most 63"),
    ],
)
def test_errors_name_their_cause(arguments, options, message):
    with pytest.raises(ps.PoolError, match=message):
        ps.hls4ml.dense_pool(*arguments, **SATURATING | options)
