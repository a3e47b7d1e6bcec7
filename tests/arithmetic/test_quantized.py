import itertools

import numpy as np
import pytest

import poolsmith as ps
from benchmarks import runtimes
from benchmarks.cases import Case
from tests import oracle, support

pytestmark = pytest.mark.kernels

ODD_SCALE = float(np.float32(0.0371))


@pytest.mark.parametrize("op", ["avg", "sum", "max", "min"])
@pytest.mark.parametrize("out_scale", [None, 0.25, 0.5, 0.75, ODD_SCALE])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_one_rounding_between_dequantizing_and_quantizing(dtype, out_scale, op):
    x, (low, high) = support.sample((9, 70), dtype, special=0.2), oracle.limits(dtype)
    for zero, out_zero, rounding in (
        (high, low, "half_even"),
        (low, high, "floor"),
        (3, 100, "half_away"),
    ):
        options = {
            "quant": ps.Quant(0.25, zero),
            "out_quant": out_scale and ps.Quant(out_scale, out_zero),
        }
        options |= {"count_include_pad": zero == 3} if op == "avg" else {}
        support.assert_pools_right(x, op, 2, 1, 2, axes=(0, 1), rounding=rounding, **options)


def test_codes_may_change_type_and_be_clamped():
    options = {"quant": ps.Quant(0.5, 200), "out_quant": ps.Quant(0.125, -300), "dtype": np.int16}
    for op in ("avg", "lp"):
        x = support.sample(99, np.uint8)
        support.assert_pools_right(x, op, 3, 2, 1, axes=[0], clamp=(-500, 90), **options)


@pytest.mark.parametrize(
    ("compat", "scale", "expected"),
    [
        (None, 1.0, [1, 1, 3, 3]),
        ("torch", 0.1, [0, 2, 2, 4]),
        ("onnxruntime", 1.0, [0, 2, 2, 4]),
        ("litert", 1.0, [1, 2, 3, 4]),
        ("acl", 1.0, [1, 2, 3, 4]),
    ],
)
def test_ties(compat, scale, expected):
    result = ps.avg_pool(
        np.arange(5, dtype=np.uint8), 2, 1, quant=ps.Quant(scale, 1), compat=compat
    )
    assert result.tolist() == expected


def test_acl_first_departs_from_exact_at_82_taps():
    def differs(taps):
        x = (np.arange(taps) < np.arange(taps)[:, None]).astype(np.uint8)
        ways = {"compat": "acl"}, {"rounding": "half_away"}
        return np.flatnonzero(np.not_equal(*(ps.global_pool(x, "avg", axes=1, **w) for w in ways)))

    assert [differs(taps).tolist() for taps in (6, 62, 80, 82)] == [[], [], [], [41]]


PEERS = {
    "torch": runtimes.pytorch_quantized,
    "onnxruntime": runtimes.ort,
    "litert": runtimes.xnnpack,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "geometry", [(2, 2, 0), (3, 1, 1), (3, 2, 1), (4, 3, 0), (5, 1, 2), (14, 1, 0)]
)
@pytest.mark.parametrize(
    ("compat", "dtype", "layout"),
    [
        ("torch", "uint8", "first"),
        *itertools.product(["onnxruntime"], ["uint8", "int8"], ["first", "last"]),
        *itertools.product(["litert"], ["uint8", "int8", "int16"], ["last"]),
    ],
)
def test_bit_for_bit_with_the_running_peer(compat, dtype, layout, geometry):
    quants = [
        (ps.Quant(scale, zero * (dtype != "int16")),) * 2
        for scale, zero in ((0.1, 1), (ODD_SCALE, 77))
    ]
    if compat == "onnxruntime":
        quants.append((ps.Quant(0.1, 9), ps.Quant(0.3, 50)))
    channels = 4000 if geometry[0] == 14 else 37
    for quant, out_quant in quants:
        per_axis = [(n, n) for n in (14, *geometry)]
        case = Case("", "avg", dtype, layout, 2, channels, *per_axis, quant, out_quant)
        x, axes = case.data(), (1, 2) if case.last else (2, 3)
        peer = PEERS[compat](case, x, 1)
        peer.run()
        ours = ps.avg_pool(x, *geometry, axes=axes, quant=quant, out_quant=out_quant, compat=compat)
        support.assert_same(ours, peer.result())
