"""Bad arguments get a PoolError that names them, before any kernel is planned."""

import numpy as np
import pytest

import poolsmith as ps
from poolsmith.plan import layouts

X = np.zeros((6, 6), np.uint8)
READ_ONLY = np.broadcast_to(np.zeros((3, 3), np.uint8), (3, 3))
ENDLESS = []
ENDLESS.append(ENDLESS)

BAD = [
    ({"op": "median"}, ValueError, "op='median': must be one of 'max'"),
    ({"op": np.max}, TypeError, "op="),
    ({"kernel": 0}, ValueError, "kernel=0: must be at least 1"),
    ({"kernel": None}, TypeError, "kernel=None"),
    ({"kernel": 2.0}, TypeError, "kernel=2.0: must be an integer"),
    ({"kernel": True}, TypeError, "not a bool"),
    ({"kernel": "2"}, TypeError, "kernel='2'"),
    ({"kernel": (2, 2.0)}, TypeError, r"kernel\[1\]=2.0"),
    ({"kernel": (2, 2, 2)}, ValueError, "each of the 2 axes"),
    ({"kernel": ()}, ValueError, "one entry per axis"),
    ({"kernel": [2] * 100_000}, ValueError, "one entry per axis"),
    ({"kernel": range(10**30)}, ValueError, "one entry per axis"),
    ({"kernel": ENDLESS}, TypeError, r"kernel\[0\]"),
    ({"kernel": 7}, ValueError, "no window fits axis 0; one spans 7 cells"),
    ({"kernel": 10**5000}, ValueError, r"at most 2\*\*48"),
    ({"kernel": 2**40, "padding": 2**40}, ValueError, r"at most 2\*\*48 taps"),
    ({"stride": -1}, ValueError, "stride=-1"),
    ({"stride": 2**48, "output_size": 2**10}, ValueError, r"at most 2\*\*56 cells"),
    ({"dilation": 0}, ValueError, "dilation=0"),
    ({"dilation": 6}, ValueError, "no window fits"),
    ({"padding": -1}, ValueError, "padding=-1"),
    ({"padding": "full"}, ValueError, "'same_lower'"),
    ({"padding": [(1, 2, 3), 0]}, ValueError, r"\(before, after\) pair"),
    ({"padding": (1, 2), "axes": 0}, ValueError, r"\[\(before, after\)\]"),
    ({"padding": 2**30}, ValueError, "larger than this machine's memory"),
    ({"output_size": 0}, ValueError, "output_size=0"),
    ({"ceil_mode": "yes"}, TypeError, "ceil_mode='yes'"),
    ({"axes": 2}, ValueError, "out of range"),
    ({"axes": (0, -2)}, ValueError, "twice"),
    ({"axes": ()}, ValueError, "axes="),
    ({"axes": 0, "layout": "HW"}, ValueError, "one or the other"),
    ({"layout": "NCHW"}, ValueError, "each of x's 2 dimensions"),
    ({"layout": "HH"}, ValueError, "distinct letters"),
    ({"layout": "hH"}, ValueError, "distinct letters"),
    ({"layout": "NC"}, ValueError, "spatial letter"),
    ({"layout": 5}, TypeError, "layout=5"),
    ({"x": np.zeros((2, 4, 4))}, ValueError, "layout=.* or axes=, or give a kernel"),
    ({"x": np.zeros((0, 4))}, ValueError, "axis 0 of x is empty"),
    ({"x": 3.0}, ValueError, "scalar"),
    ({"x": None}, TypeError, "x.dtype"),
    ({"x": [[1], [2, 3]]}, TypeError, "cannot be read as an array"),
    ({"x": X.astype(complex)}, TypeError, "x.dtype"),
    ({"x": X.astype("datetime64[s]")}, TypeError, "x.dtype"),
    ({"x": X.astype(str)}, TypeError, "x.dtype"),
    ({"x": X.astype(object)}, TypeError, "x.dtype"),
    ({"x": X.astype(bool), "op": "avg"}, TypeError, "no average"),
    ({"op": "avg", "divisor": 0}, ValueError, "divisor=0"),
    ({"op": "avg", "divisor": 1.5}, TypeError, "divisor=1.5"),
    ({"divisor": 2}, ValueError, "applies to 'avg'"),
    ({"count_include_pad": True}, ValueError, "applies to 'avg'"),
    ({"rounding": "up"}, ValueError, "'half_even'"),
    ({"clamp": 5}, TypeError, r"\(low, high\)"),
    ({"clamp": (5, 1)}, ValueError, "low must not exceed high"),
    ({"clamp": (-1, 5)}, ValueError, "uint8 cannot hold it"),
    ({"clamp": (0.5, 5)}, ValueError, "cannot hold it"),
    ({"clamp": (0, np.inf)}, ValueError, "cannot hold it"),
    ({"clamp": (0, 1e6), "dtype": "float16"}, ValueError, "float16 cannot hold it"),
    ({"clamp": (0, 10**400), "dtype": "float64"}, ValueError, "cannot hold it"),
    ({"clamp": (np.nan, 5)}, ValueError, "NaN"),
    ({"clamp": ("0", 5)}, TypeError, "must be a number"),
    ({"dtype": "float7"}, TypeError, "not a NumPy dtype"),
    ({"dtype": complex}, TypeError, "must be one of"),
    ({"dtype": bool}, TypeError, "only a bool input"),
    ({"pad_mode": "mirror"}, ValueError, "'symmetric'"),
    ({"pad_mode": "constant", "pad_value": -1}, ValueError, "pad_value=-1: uint8 cannot hold it"),
    ({"pad_mode": "constant", "pad_value": np.nan}, ValueError, "NaN"),
    ({"pad_mode": "constant", "pad_value": None}, TypeError, "pad_value=None"),
    ({"pad_value": 3}, ValueError, "only with pad_mode='constant'"),
    ({"pad_mode": "edge", "padding": 2**21, "stride": 2**21}, ValueError, "a filled pad"),
    ({"pad_mode": "edge", "padding": 1, "x": np.zeros(0)}, ValueError, "nothing to repeat"),
    ({"op": "lp", "p": 0}, ValueError, "p=0"),
    ({"op": "lp", "p": np.nan}, ValueError, "p=nan"),
    ({"op": "lp", "p": "2"}, TypeError, "p='2'"),
    ({"p": 3}, ValueError, "applies to 'lp'"),
    ({"nan": "omit"}, ValueError, "'skip'"),
    ({"return_indices": "flat"}, ValueError, "'window'"),
    ({"return_indices": True, "op": "avg"}, ValueError, "applies to 'max' and 'min'"),
    ({"quant": (0.5, 1)}, TypeError, "must be a Quant"),
    ({"quant": ps.Quant(0.0, 1)}, ValueError, "quant.scale=0.0"),
    ({"quant": ps.Quant(np.nan, 1)}, ValueError, "quant.scale=nan"),
    ({"quant": ps.Quant(0.5, 256)}, ValueError, "uint8 cannot hold it"),
    ({"quant": ps.Quant(0.5, 1.0)}, TypeError, "zero_point=1.0"),
    ({"quant": ps.Quant(0.5, 1), "x": X.astype(float)}, TypeError, "int8, uint8, int16"),
    ({"out_quant": ps.Quant(0.5, 1)}, ValueError, "needs quant"),
    ({"kernel": ps.Quant(2, 2)}, TypeError, "kernel="),
    ({"compat": "tflite"}, ValueError, "'litert'"),
    ({"compat": "torch", "op": "sum"}, ValueError, "no quantized 'sum'"),
    ({"compat": "acl", "rounding": "floor"}, ValueError, "decides the rounding"),
    ({"threads": 0}, ValueError, "threads=0"),
    ({"out": [[0] * 3] * 3}, TypeError, "must be a NumPy array"),
    ({"out": np.zeros((3, 4), np.uint8)}, ValueError, r"result's shape, \(3, 3\)"),
    ({"out": np.zeros((3, 3), np.int8)}, TypeError, "result's dtype, uint8"),
    ({"out": READ_ONLY}, ValueError, "read-only"),
    ({"out": np.ndarray((3, 3), np.uint8, bytearray(3), 0, (0, 1))}, ValueError, "of its own"),
]


@pytest.mark.parametrize(("change", "kind", "message"), BAD, ids=range(len(BAD)))
def test_bad_argument(change, kind, message, monkeypatch):
    good = {"x": X, "op": "max", "kernel": 2}
    # A bad call must not pass for a good one that was remembered.
    for remembered in (
        {},
        {"kernel": 1},
        {"kernel": (2, 2)},
        {"quant": ps.Quant(0.5, 1)},
        {"out": READ_ONLY.copy()},
    ):
        ps.pool(**good | remembered)
    monkeypatch.setattr(layouts, "problem_of", lambda *_: pytest.fail("a kernel was planned"))
    with pytest.raises(kind, match=message) as caught:
        ps.pool(**good | change)
    assert isinstance(caught.value, ps.PoolError)
    arguments = good | change
    x, out = arguments.pop("x"), arguments.pop("out", None)
    with pytest.raises(ps.PoolError):
        ps.Pool(**arguments)(x, out)


@pytest.mark.parametrize(
    ("name", "value"),
    [("POOLSMITH_THREADS", "0"), ("POOLSMITH_THREADS", "many"), ("POOLSMITH_CPU", "z80")],
)
def test_bad_environment(python, name, value):
    script = """
        for _ in range(2):
            try:
                ps.max_pool(np.zeros(4), 2)
            except ps.PoolError as error:
                print(error)
    """
    assert python(script, **{name: value}).count(f"{name}={value!r}") == 2
