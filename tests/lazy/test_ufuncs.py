"""Every function, for every dtype, on every pair of awkward values."""

import math
import operator
from decimal import Decimal, localcontext

import numpy as np
import pytest

import poolsmith as ps
from poolsmith.arithmetic.ufuncs import NAMES
from tests import oracle, support

pytestmark = pytest.mark.kernels

ROUNDED_OTHERWISE = {"exp", "log", "power"}
#: NumPy leaves it open which zero these return.
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin", "sign"}


def awkward(dtype):
    rng, (low, high) = np.random.default_rng(0), oracle.limits(dtype)
    if not oracle.is_float(dtype):
        small = [n for n in (-64, -7, -2, -1, 0, 1, 2, 3, 7, 8, 31, 32, 63, 64) if low <= n <= high]
        edges = np.array([*small, low, low + 1, high - 1, high], dtype)
        return np.append(edges, support.sample(20, dtype))
    bits = rng.integers(0, 256, 30 * dtype.itemsize, np.uint8).view(dtype)
    sizes = [0, 5e-324, 1e-45, 6e-8, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 255, 2**24 + 1, 1e300, math.inf]
    with np.errstate(all="ignore"):
        values = np.append(np.array([*sizes, *(-np.array(sizes)), math.nan]).astype(dtype), bits)
        values[values != values] = math.nan  # NumPy's fmax lets a signalling NaN through.
    return values


def operands_for(function, dtype):
    x = awkward(dtype)
    return [np.repeat(x, len(x)), np.tile(x, len(x))] if function.nin == 2 else [x]


@pytest.mark.parametrize("dtype", support.DTYPES, ids=str)
def test_exact_functions_equal_numpy(dtype):
    for name in sorted(NAMES - ROUNDED_OTHERWISE):
        function = getattr(np, name)
        operands = operands_for(function, dtype)
        if name == "reciprocal":
            operands = [operands[0][(operands[0] != 0) | oracle.is_float(dtype)]]
        try:
            with np.errstate(all="ignore"):
                expected = function(*operands)
        except TypeError:
            with pytest.raises(ps.PoolError, match=name):
                function(*map(ps.lazy, operands))
            continue
        result = function(*map(ps.lazy, operands)).eval()
        support.assert_same(result, expected, name)
        if oracle.is_float(expected.dtype) and name not in EITHER_ZERO:
            numbers = expected == expected
            assert (np.signbit(result) == np.signbit(expected))[numbers].all(), name


@pytest.mark.parametrize("dtype", support.INTEGERS, ids=str)
def test_integer_powers_wrap_as_in_numpy(dtype):
    base, exponent = operands_for(np.power, dtype)
    result = (ps.lazy(base) ** exponent).eval()
    support.assert_same(result[exponent >= 0], base[exponent >= 0] ** exponent[exponent >= 0])
    truncated = [
        b ** (e % 2) * (abs(b) == 1)
        for b, e in zip(base.tolist(), exponent.tolist(), strict=True)
        if e < 0
    ]
    assert result[exponent < 0].tolist() == truncated
    for scalar in (0, 2, 3, 127):
        support.assert_same((ps.lazy(base) ** scalar).eval(), base**scalar)


@pytest.mark.parametrize("function", [np.exp, np.log, np.power])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values_of_powers_and_logarithms(dtype, function):
    operands = operands_for(function, np.dtype(dtype))
    with np.errstate(all="ignore"):
        expected = function(*(x.astype(np.longdouble) for x in operands)).astype(dtype)
    result, limits = function(*map(ps.lazy, operands)).eval(), np.finfo(dtype)
    np.testing.assert_allclose(
        result, expected, rtol=2 * limits.eps, atol=limits.smallest_subnormal
    )
    assert (np.signbit(result) == np.signbit(expected))[expected == expected].all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_and_logarithms_are_within_a_unit_in_the_last_place(dtype):
    rng, most = np.random.default_rng(0), np.log(float(np.finfo(dtype).max)) * 0.98
    t = rng.uniform(-most, most, 600).astype(dtype)
    x = np.exp(rng.uniform(-1, 1, 600) * rng.choice([1e-3, 0.4, most], 600)).astype(dtype)
    y = (t / np.log(x)).astype(dtype)
    cases = (np.exp, Decimal.exp, [t]), (np.log, Decimal.ln, [x]), (np.power, operator.pow, [x, y])
    for function, exact, operands in cases:
        results = function(*map(ps.lazy, operands)).eval()
        with localcontext(prec=40):
            for result, *given in zip(results, *operands, strict=True):
                error = Decimal(float(result)) - exact(*(Decimal(float(v)) for v in given))
                assert abs(error) < float(abs(np.spacing(result)))
    whole = [(b, e) for b in range(-40, 41) for e in range(50) if abs(b**e) < 2**24]
    base, exponent = np.array(whole, dtype).T
    assert (ps.lazy(base) ** exponent).eval().tolist() == [b**e for b, e in whole]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_are_exact_for_any_two_floats(dtype):
    a, b = np.random.default_rng(0).integers(0, 256, (2, 200_000), np.uint8).view(dtype)
    with np.errstate(all="ignore"):
        quotient, remainder = np.divmod(a, b)
    support.assert_same((ps.lazy(a) % b).eval(), remainder)
    support.assert_same((ps.lazy(a) // b).eval(), quotient)


@pytest.mark.parametrize("source", support.DTYPES, ids=str)
def test_astype_equals_numpy(source):
    for dtype in support.DTYPES:
        x = awkward(source)
        with np.errstate(all="ignore"):
            if oracle.is_float(source) and dtype.kind in "iu":
                low, high = oracle.limits(dtype)
                x = x[(x.astype(float) > low - 1) & (x.astype(float) < high + 1)]
            support.assert_same(ps.lazy(x).astype(dtype).eval(), x.astype(dtype), str(dtype))


def test_a_float_that_an_integer_cannot_hold_saturates():
    x = ps.lazy([300.9, -1.5, math.nan, math.inf, -math.inf])
    assert x.astype(np.uint8).eval().tolist() == [255, 0, 0, 255, 0]
    assert x.astype(np.int32).eval().tolist() == [300, -1, 0, 2**31 - 1, -(2**31)]
    for source in (np.float16, np.float32, np.float64):
        for dtype in support.INTEGERS:
            values = awkward(np.dtype(source))
            expected = ps.max_pool(values, 1, dtype=dtype, rounding="trunc")
            support.assert_same(ps.lazy(values).astype(dtype).eval(), expected)


@pytest.mark.parametrize("compare", [operator.lt, operator.ge, operator.eq, operator.ne])
def test_integers_compare_exactly_across_signs_and_ranges(compare):
    signed, unsigned = awkward(np.dtype(np.int64))[:, None], awkward(np.dtype(np.uint64))
    for a, b in ((signed, unsigned), (unsigned, signed), (unsigned, -1), (signed, 2**70)):
        support.assert_same(compare(ps.lazy(a), b).eval(), compare(a, b))


def test_any_byte_but_zero_is_true():
    x = np.uint8([0, 1, 2, 255]).view(bool)
    assert (ps.lazy(x) == np.True_).eval().tolist() == [False, True, True, True]
    assert ps.lazy(x).astype(int).eval().tolist() == [0, 1, 1, 1]
