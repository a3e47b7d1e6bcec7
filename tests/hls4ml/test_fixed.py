import itertools
import math
import pickle

import apytypes
import numpy as np
import pytest

import poolsmith as ps
from benchmarks import cpp
from poolsmith.fixed import OVERFLOWS, ROUNDINGS

#: Every quarter of a step from well below a small type's range to well above, and awkward floats.
STEPS = np.arange(-160, 161) / 4
FAR = np.ldexp(
    [[1], [-1], [1 + 2**-52], [-1 - 2**-52], [1 - 2**-53], [2**-53 - 1]],
    [-1074, -200, -1, 0, 24, 31, 52, 53, 63, 64, 200],
).ravel()


def every_mode(width, integer):
    modes = itertools.product((True, False), ROUNDINGS, OVERFLOWS)
    return [ps.Fixed(width, integer, *mode) for mode in modes]


@pytest.mark.kernels
@pytest.mark.usefixtures("compiler")
def test_floats_convert_as_in_ap_fixed(tmp_path):
    types = [
        *every_mode(5, 2),
        *every_mode(1, 0)[::3],
        *every_mode(4, 9)[::5],
        *every_mode(29, -3)[::5],
        *every_mode(53, 20)[::5],
    ]
    bodies = [f"while (n--) b[n] = {type}(a[n]).to_double();" for type in types]
    for type, convert in zip(
        types, cpp.library(tmp_path, '#include "ap_fixed.h"', bodies), strict=True
    ):
        edges = [bound + STEPS[150:171] * type.step for bound in (type.min, type.max)]
        with np.errstate(over="ignore"):
            x = np.concatenate(
                [STEPS * type.step, FAR, FAR * type.step, *edges, [-math.inf, math.inf]]
            )
            for given in (x, x.astype(np.float32)):
                convert(len(x), given.astype(float), expected := np.empty_like(x))
                np.testing.assert_array_equal(type.quantize(given), expected, str(type))


@pytest.mark.usefixtures("compiler")
def test_types_convert_to_one_another_as_in_ap_fixed(tmp_path):
    pairs = [(ps.Fixed(9, 4, i % 5 > 0), type) for i, type in enumerate(every_mode(5, 2))]
    pairs += [
        (ps.Fixed(9, 4), type)
        for size in ((4, 12), (3, -6), (12, 4))
        for type in every_mode(*size)[::5]
    ]
    bodies = [f"while (n--) b[n] = {to}({source}(a[n])).to_double();" for source, to in pairs]
    for (source, to), convert in zip(
        pairs, cpp.library(tmp_path, '#include "ap_fixed.h"', bodies), strict=True
    ):
        x = np.arange(source.min, source.max + source.step, source.step)[:, None]
        convert(len(x), x, expected := np.empty_like(x))
        result = ps.hls4ml.dense_pool(x, "max", 1, data=source, result=to)
        np.testing.assert_array_equal(result, expected, f"{source} to {to}")


@pytest.mark.parametrize("overflow", ["WRAP", "SAT"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_equals_apytypes(rounding, overflow):
    modes = {
        "quantization": getattr(apytypes.QuantizationMode, rounding.removeprefix("AP_")),
        "overflow": getattr(apytypes.OverflowMode, overflow),
    }
    x = np.append(STEPS / 8, np.random.default_rng(0).integers(-(2**50), 2**50, 999) / 2**30)
    exact = apytypes.APyFixedArray.from_float(x, int_bits=30, frac_bits=30)
    for width, integer in ((5, 2), (40, 15), (7, 12)):
        expected = exact.cast(bits=width, int_bits=integer, **modes).to_numpy()
        np.testing.assert_array_equal(
            ps.Fixed(width, integer, True, rounding, overflow).quantize(x), expected
        )


def test_it_fuses_into_an_expression():
    type, x = ps.Fixed(4, 2), np.int16([1, 3, 9, -1])
    e = type.quantize(ps.lazy(x) / 4).pool("max", 2)
    assert e.eval().tolist() == [0.75, -0.25]
    assert "divide, ap_fixed<4,2>" in e.explain()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ap_fixed<16,6>", ps.Fixed(16, 6)),
        (" ap_fixed < 16 , +6, AP_TRN, AP_WRAP, 0 >\r\n", ps.Fixed(16, 6)),
        ("ap_ufixed<8,-2,AP_RND_CONV>", ps.Fixed(8, -2, False, "AP_RND_CONV")),
        ("fixed<16,6,RND,SAT>", ps.Fixed(16, 6, True, "AP_RND", "AP_SAT")),
        ("UFIXED<8,\u00a02,rnd,sat_sym>", ps.Fixed(8, 2, False, "AP_RND", "AP_SAT_SYM")),
        ("ap_uint<6>", ps.Fixed(6, 6, False)),
    ],
)
def test_spellings(text, expected):
    assert ps.Fixed.parse(text) == ps.Fixed.parse(str(expected)) == expected
    assert pickle.loads(pickle.dumps(expected)) == expected


def test_its_range():
    type = ps.Fixed.parse("ap_fixed<4,2,AP_RND,AP_SAT_SYM>")
    assert (type.min, type.max, type.step, type.fraction) == (-1.75, 1.75, 0.25, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ps.Fixed.parse("ap_fixed<54,6>"), "float64 to hold each value exactly"),
        (lambda: ps.Fixed.parse("ap_fixed<0,0>"), "must be 1 to 53"),
        (lambda: ps.Fixed.parse("ap_fixed<8,99>"), "integer=99"),
        (lambda: ps.Fixed.parse("ap_fixed<16>"), "must be like"),
        (lambda: ps.Fixed.parse("ap_fixed<16,6.5>"), "must be like"),
        (lambda: ps.Fixed.parse("ap_fixed<16,6>; int x"), "must be like"),
        (lambda: ps.Fixed.parse("ap_fixed<16,6,AP_SAT>"), "rounding='AP_SAT'"),
        (lambda: ps.Fixed.parse("ap_fixed<16,6,AP_RND,AP_WRAP_SM>"), "overflow='AP_WRAP_SM'"),
        (lambda: ps.Fixed.parse("ap_fixed<16,6,AP_RND,AP_WRAP,1>"), "only 0"),
        (lambda: ps.Fixed.parse(16), "must be a Fixed"),
        (lambda: ps.Fixed(16.0, 6), "must be an integer"),
        (lambda: ps.Fixed(16, 6, "AP_RND"), "signed="),
        (lambda: ps.Fixed(16, 6).quantize([1, math.nan]), "holds NaN"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ps.PoolError, match=message):
        call()


def test_integers_that_float64_would_round_are_refused():
    assert ps.Fixed(8, 8).quantize(np.array([2**53 - 3])).item() == -3
    with pytest.raises(ps.PoolError, match="to stay exact"):
        ps.Fixed(8, 8).quantize(np.array([2**53 + 1]))
