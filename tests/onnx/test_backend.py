import warnings

import numpy as np
import onnx
import onnx.backend.test.loader
import pytest
from packaging.version import Version

import poolsmith as ps
from tests import oracle, support
from tests.onnx.models import between_conversions, by_ort, model, node, scalings

Backend = ps.onnx.Backend
X = support.sample((1, 2, 9, 8), np.float32)


@pytest.mark.skipif(Version(onnx.__version__) < Version("1.24"), reason="its node tests differ")
def test_onnxs_own_node_tests():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        cases = onnx.backend.test.loader.load_model_tests(kind="node")
    cases, failed = [case for case in cases if "pool" in case.name], []
    for case in cases:
        ((inputs, expected),) = case.data_sets
        for found, wanted in zip(Backend.run_model(case.model, inputs), expected, strict=True):
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            failed += [case.name] * (not np.allclose(found, wanted, case.rtol, case.atol))
    assert len(cases) >= 63
    # It counts the overhang of ceil_mode, against torch and ONNX Runtime.
    assert failed == [
        "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    ]


@pytest.mark.parametrize(
    "case", [c for c in support.REPORTED if c["api"] == "onnx"], ids=lambda c: c["name"]
)
def test_reported_cases(case):
    x, expected = (support.as_array(case[key], case["dtype"]) for key in ("input", "expected"))
    outputs = "y indices" if "expected_indices" in case else "y"
    y, *indices = Backend.run_node(node(case["op"], outputs=outputs, **case["kwargs"]), [x])
    assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(y, expected, rtol=1e-6)
    assert [each.tolist() for each in indices] == [case[k] for k in case if k == "expected_indices"]


def random_window(rng, rank, dilates):
    kernel = rng.integers(1, 5, rank)
    window = {
        "kernel_shape": kernel,
        "strides": rng.integers(1, 4, rank),
        "ceil_mode": rng.integers(2),
    }
    if rng.random() < 0.3:
        window["strides"] = np.minimum(window["strides"], kernel)
        window["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        window["ceil_mode"] *= window["auto_pad"] != "VALID"  # That is a dispute.
    else:
        window["pads"] = rng.integers(0, np.tile(kernel, 2))
        window |= {"dilations": rng.integers(1, 3, rank)} if dilates else {}
    return {
        name: value.tolist() for name, value in window.items() if rng.random() < 0.85 or "k" in name
    }


@pytest.mark.parametrize("seed", range(90))
def test_equals_onnx_runtime(seed):
    rng, op = np.random.default_rng(seed), ("MaxPool", "AveragePool", "LpPool")[seed % 3]
    rank = int(rng.integers(1, 4))
    x = rng.standard_normal((2, 3, *rng.integers(8, 12, rank)), np.float32)
    setting = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[op]
    attributes = random_window(rng, rank, True) | {setting: int(rng.integers(2)) + (op == "LpPool")}
    if seed % 10 == 0:
        op, attributes = f"Global{op}", {"p": 3} if op == "LpPool" else {}
    graph = model(
        node(op, outputs="y i" if op == "MaxPool" else "y", **attributes), x.shape, opset=21
    )
    # The indices must not follow the order in memory.
    for found, wanted in zip(
        Backend.run_model(graph, np.asfortranarray(x)), by_ort(graph, x), strict=True
    ):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_onnx_runtimes_own_operators(seed):
    rng, op = (
        np.random.default_rng(seed),
        ("NhwcMaxPool", "QLinearAveragePool", "QLinearGlobalAveragePool")[seed % 3],
    )
    dtype, attributes = (
        (np.uint8, np.int8)[seed % 2],
        {} if "Global" in op else random_window(rng, 2, op[0] == "N"),
    )
    attributes |= {"count_include_pad": seed // 3 % 2} if op == "QLinearAveragePool" else {}
    attributes |= {} if op[0] == "N" else {"channels_last": int(rng.integers(2))}
    x, inputs = (
        support.sample((2, 9, 10, 11), dtype, seed),
        "x" if op[0] == "N" else "x s z out_s out_z",
    )
    graph = model(node(op, inputs, **attributes), x.shape, dtype, **scalings(dtype))
    support.assert_same(Backend.run_model(graph, x, compat="onnxruntime")[0], by_ort(graph, x)[0])


@pytest.mark.parametrize(("op_type", "op"), [("AveragePool", "avg"), ("MaxPool", "max")])
def test_a_pooling_between_conversions_is_exact_and_rounds_once(op_type, op):
    pooling = node(op_type, "real", "pooled", kernel_shape=[3, 3], pads=[1, 0, 1, 2])
    x, constants = support.sample((1, 2, 9, 8), np.uint8), scalings(np.uint8, np.int8)
    (y,) = Backend.run_model(model(between_conversions(pooling), dtype=np.uint8, **constants), x)
    real = oracle.pool(x - 7.0, op, 3, 1, [(1, 1), (0, 2)], axes=(2, 3))
    expected = np.rint(real * float(constants["s"]) / float(constants["out_s"])) + 3
    support.assert_same(y, expected.clip(-128, 127).astype(np.int8))


def test_a_graph_of_several_nodes_takes_any_batch_and_inputs_by_name():
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        node("Constant", "", "size", value_ints=[3, 2, 9, 8]),
        node("Identity", "x", "same"),
        node("MaxPool", "same", "y i", **window),
        node("MaxUnpool", "y i size", "back", **window),
    ]
    graph, x = (
        model(nodes, ("N", 2, 9, 8), outputs=["back", "y"]),
        support.sample((3, 2, 9, 8), np.float32),
    )
    results = Backend.prepare(graph).run({"x": x})
    support.assert_same(results["back"], by_ort(graph, x)[0])
    support.assert_same(results[1], ps.max_pool(x, 2, layout="NCHW"))


def test_scales_may_be_inputs():
    pooling, x = (
        node("QLinearGlobalAveragePool", "x s z out_s out_z"),
        np.full((1, 1, 4), 10, np.uint8),
    )
    graph = model(pooling, x.shape, np.uint8, **scalings())
    graph.graph.input.append(onnx.ValueInfoProto(name="out_s"))
    prepared = Backend.prepare(graph)
    assert [prepared.run({"x": x, "out_s": np.float32(s)})[0].item() for s in (0.1, 0.01)] == [
        6,
        33,
    ]


def test_the_first_opsets():
    (y,) = Backend.run_model(model(node("LpPool", kernel_shape=[2, 2], p=1.5), opset=1), X)
    support.assert_same(y, ps.lp_pool(X, 2, 1, p=1.5, layout="NCHW"))


MAX = node("MaxPool", kernel_shape=[2, 2])


@pytest.mark.parametrize(
    ("nodes", "inputs", "message"),
    [
        ([MAX, node("Relu", "y", "r", name="act")], X, "node 'act' .'Relu'. is not supported"),
        (between_conversions(node("Relu", "real", "pooled")), X, "QuantizeLinear'. is not supp"),
        (node("MaxPool"), X, "kernel_shape is required"),
        (node("MaxPool", kernel_shape=[2]), X, "needs 2 integers"),
        (node("MaxPool", kernel_shape=[2, 2], pads=[1, 1]), X, "pads=.1, 1.: needs 4"),
        (node("MaxPool", kernel_shape=[2, 2], stride=[1, 1]), X, "no such attribute as 'stride'"),
        (node("MaxPool", kernel_shape=[2, 2], auto_pad="SAME"), X, "auto_pad='SAME'"),
        (node("MaxPool", kernel_shape=[2, 2], auto_pad=3), X, "auto_pad=3"),
        (node("MaxPool", kernel_shape=[2.0, 2.0]), X, "must be an integer"),
        (node("MaxPool", kernel_shape=[20, 2]), X, "node 'y'.*no window fits"),
        (node("MaxPool", "nothing", kernel_shape=[2, 2]), X, "nothing before gives: 'nothing'"),
        (node("MaxUnpool", "x x", kernel_shape=[2, 2]), X, "must be an integer type"),
        (MAX, X.astype(np.float64), "the graph takes float32"),
        (MAX, X[..., 1:], "the graph takes .1, 2, 9, 8."),
        (MAX, [X, X], "2 inputs were given"),
        (MAX, {"y": X}, "the graph takes .'x'."),
    ],
)
def test_errors_name_their_cause(nodes, inputs, message):
    with pytest.raises(ps.PoolError, match=message):
        Backend.run_model(model(nodes, **scalings()), inputs)


def test_it_says_what_it_supports():
    assert Backend.is_compatible(model(MAX))
    assert not Backend.is_compatible(model(node("Relu")))
    assert not Backend.is_compatible(model(MAX), "CUDA")


def test_a_missing_package_is_named(python):
    script = """
    import sys
    sys.modules["onnx"] = None
    try:
        ps.onnx
    except ImportError as error:
        print(error)
    """
    assert "install poolsmith[onnx]" in python(script)
