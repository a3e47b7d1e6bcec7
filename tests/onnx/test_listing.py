import numpy as np
import onnx
import pytest
from onnx import helper

import poolsmith as ps
from tests.onnx.models import LIGHT, between_conversions, by_ort, model, node, scalings

pools = ps.onnx.pools


def test_each_node_of_nine_real_networks_equals_onnx_runtime():
    count = 0
    for path in LIGHT:
        whole = onnx.load(path)
        originals = [each for each in whole.graph.node if "Pool" in each.op_type]
        for found, original in zip(pools(path), originals, strict=True):
            x = np.random.default_rng(count := count + 1).standard_normal(
                found.input_shape, np.float32
            )
            original.input[0] = "x"
            (expected,) = by_ort(model(original, x.shape, opset=whole.opset_import[0].version), x)
            assert expected.shape == found.output_shape
            np.testing.assert_allclose(found.pool(x), expected, rtol=1e-5, atol=1e-6, strict=True)
    assert (len(LIGHT), count) == (9, 54)


def test_padding_is_resolved_and_the_batch_stays_open():
    pooling = node("MaxPool", kernel_shape=[4, 3], strides=[2, 2], auto_pad="SAME_LOWER", name="p")
    (found,) = pools(model(pooling, ("N", 2, 9, 8)).SerializeToString())
    assert (found.name, found.op_type, found.dtype) == ("p", "MaxPool", np.float32)
    assert (found.input_shape, found.output_shape) == ((None, 2, 9, 8), (None, 2, 5, 4))
    assert (found.padding, found.strides, found.disputes) == (((2, 1), (1, 0)), (2, 2), ())


def test_other_sizes_are_asked_for():
    nodes = [node("Relu", outputs="r"), node("GlobalMaxPool", "r")]
    with pytest.raises(ps.PoolError, match=r"sizes of 'x' \(\?x3x\?x\?\) with --shape"):
        pools(graph := model(nodes, ("N", 3, "H", "W")))
    for name in ("x", "r"):
        assert pools(graph, {name: (None, 3, 5, 6)})[0].kernel == (5, 6)
    with pytest.raises(ps.PoolError, match="no such tensor"):
        pools(graph, {"input": (1, 3, 5, 6)})


def test_a_given_shape_outranks_those_that_the_model_records():
    nodes = [node("Relu", outputs="r"), node("GlobalMaxPool", "r")]
    graph = onnx.shape_inference.infer_shapes(model(nodes))
    assert pools(graph, {"x": (4, 2, 5, 6)})[0].input_shape == (4, 2, 5, 6)


@pytest.mark.parametrize("opset", [12, 22])
def test_later_shapes_follow_ceil_mode_as_runtimes_do(opset):
    first = node("MaxPool", outputs="a", kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
    graph = model(
        [first, node("Relu", "a", "b"), node("GlobalMaxPool", "b")], (1, 1, 5), opset=opset
    )
    assert [each.input_shape for each in pools(graph)] == [(1, 1, 5), (1, 1, 3)]


def test_shapes_pass_through_onnx_runtimes_operators():
    nodes = [
        node("QLinearAveragePool", "x s z out_s out_z", "a", kernel_shape=[2, 2], channels_last=1),
        node("QLinearAdd", "a s z a s z s z", "b"),
        node("QLinearConcat", "s z b s z b s z", "c", axis=3),
        node("NhwcMaxPool", "c", kernel_shape=[3, 3]),
    ]
    first, last = pools(model(nodes, ("N", 9, 8, 2), np.int8, **scalings(np.int8)), compat="torch")
    assert (last.input_shape, last.output_shape, last.dtype) == (
        (None, 8, 7, 4),
        (None, 6, 5, 4),
        np.int8,
    )
    assert (first.quant.zero_point, first.out_quant.zero_point) == (7, 3)
    assert "follows torch" in first.disputes[0]


def test_conversions_join_a_pooling_only_if_nothing_else_needs_its_floats():
    nodes, constants = between_conversions(node("GlobalAveragePool", "real", "pooled")), scalings()

    def dtype(**changes):
        return pools(model(nodes, dtype=np.uint8, **constants | changes))[0].dtype

    assert dtype() == np.uint8
    assert dtype(outputs=["y", "pooled"]) == np.float32
    assert dtype(s=np.float32([1, 2]), z=np.uint8([0, 0])) == np.float32


def test_nodes_in_branches_and_functions_are_found():
    def branch(name):
        pooling = node("MaxPool", "t", name, kernel_shape=[2, 2])
        return helper.make_graph([pooling], name, [], [onnx.ValueInfoProto(name=name)])

    calling = helper.make_node("Block", ["x"], ["t"], domain="own")
    graph = model(
        [calling, node("If", "c", then_branch=branch("a"), else_branch=branch("b"))], c=True
    )
    inner = [node("AveragePool", "u", "v", kernel_shape=[3, 3])]
    graph.functions.append(
        helper.make_function("own", "Block", ["u"], ["v"], inner, graph.opset_import)
    )
    graph.opset_import.add(domain="own", version=1)
    assert [each.output_shape[2:] for each in pools(graph)] == [(7, 6), (6, 5), (6, 5)]


def test_external_weights_are_not_needed(tmp_path):
    nodes = [node("Conv", "x w", "c"), node("MaxPool", "c", kernel_shape=[2, 2])]
    graph = model(nodes, w=np.ones((70, 2, 3, 3), np.float32))
    onnx.save(graph, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    assert pools(tmp_path / "m.onnx")[0].input_shape == (1, 70, 7, 6)


@pytest.mark.parametrize(
    ("attributes", "words", "ort_differs"),
    [
        ({"strides": [2], "pads": [1, 1], "ceil_mode": 1}, "drops a last window", False),
        ({"strides": [2], "ceil_mode": 1, "count_include_pad": 1}, "overhang", False),
        ({"strides": [2], "ceil_mode": 1}, "a window overhangs", False),
        ({"strides": [2], "ceil_mode": 1, "auto_pad": "VALID"}, "no window under VALID", True),
        ({"dilations": [3], "auto_pad": "SAME_UPPER"}, "dilated kernel", True),
        ({"strides": [5], "auto_pad": "SAME_UPPER"}, "negative pad", True),
        ({"pads": [2, 0], "count_include_pad": 1}, "as large as the kernel", True),
    ],
)
def test_disputes_are_flagged(attributes, words, ort_differs):
    x = np.float32([[[1, 4, 2, 8, 5]]])
    graph = model(node("AveragePool", kernel_shape=[2], **attributes), x.shape)
    (found,) = pools(graph)
    assert [words in each for each in found.disputes] == [True]
    try:
        agrees = np.array_equal(by_ort(graph, x)[0], found.pool(x))
    except Exception:
        agrees = False
    assert agrees != ort_differs


@pytest.mark.parametrize(("op", "expected"), [("MaxPool", [4, 8]), ("AveragePool", [2.5, 5])])
def test_valid_has_the_specifications_count_whatever_the_ceil_mode(op, expected):
    window = {"kernel_shape": [2], "strides": [2], "auto_pad": "VALID", "ceil_mode": 1}
    nodes = [node(op, "x", "p", **window), node("MaxPool", "p", kernel_shape=[1])]
    first, second = pools(model(nodes, (1, 1, 5)))
    assert first.pool(np.float32([[[1, 4, 2, 8, 5]]])).tolist() == [[expected]]
    assert second.input_shape == (1, 1, 2)


def test_a_damaged_model_gives_one_line_or_a_list():
    nodes = between_conversions(
        node("AveragePool", "real", "pooled", kernel_shape=[2, 2], pads=[1] * 4)
    )
    whole, rng = (
        model(nodes, dtype=np.uint8, **scalings()).SerializeToString(),
        np.random.default_rng(0),
    )
    damaged = [whole[:n] for n in range(len(whole) - 25)]
    for at in rng.integers(len(whole), size=1500):
        damaged.append(whole[:at] + bytes([rng.integers(256)]) + whole[at + 1 :])
    messages = []
    for each in damaged:
        try:
            pools(each)
            ps.onnx.Backend.prepare(each)
        except ps.PoolError as error:
            messages.append(str(error))
    assert len(messages) > len(whole)
    assert not any("\n" in message for message in messages)


def opaque(source="x", result="g"):
    return helper.make_node("Gelu", [source], [result], domain="com.microsoft")


def test_what_follows_an_unknown_operator():
    nodes = [opaque(), node("GlobalMaxPool", "g", "a"), node("GlobalMaxPool", name="other")]
    graph = model(nodes, dtype=np.float16)
    assert pools(graph, {"g": (1, 2, 3, 3)})[0].dtype == np.float16
    assert [each.name for each in pools(graph, nodes=["other"])] == ["other"]
    graph.graph.value_info.append(
        helper.make_tensor_value_info("g", onnx.TensorProto.FLOAT16, (1, 2, 9, 8))
    )
    assert pools(graph)[0].kernel == (9, 8)
    with pytest.raises(ps.PoolError, match="sizes of 'g'"):
        pools(graph, {"x": (1, 2, 64, 64)})


def test_a_pooling_that_is_not_what_it_seems_is_never_passed_over():
    nodes = between_conversions(node("GlobalAveragePool", "real", "pooled"))
    (found,) = pools(model(nodes, dtype=np.uint16, **scalings(np.uint16)))
    assert "pools floats, as uint16 codes" in found.disputes[0]
    nodes[1].domain = "com.microsoft.nchwc"
    with pytest.raises(ps.PoolError, match="a layout of ONNX Runtime's"):
        pools(model(nodes))


def test_branches_may_share_names():
    def branch(copies):
        nodes = [node("Concat", "x " * copies, "t", axis=2), node("GlobalAveragePool", "t", "u")]
        return helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name="u")])

    graph = model(node("If", "c", else_branch=branch(2), then_branch=branch(5)), c=True)
    assert [each.kernel for each in pools(graph)] == [(18, 8), (45, 8)]


def test_pads_and_sizes_that_an_exporter_works_out_in_the_graph():
    nodes = [
        node("ConstantOfShape", "four", "zeros", value=onnx.numpy_helper.from_array(np.int64([1]))),
        node("Concat", "zeros zeros", "pads", axis=0),
        node("Pad", "x pads", "padded"),
        node("MaxPool", "padded", "y i", kernel_shape=[2, 2], strides=[2, 2]),
        node("Shape", "padded", "size"),
        node("MaxUnpool", "y i size", "back", kernel_shape=[2, 2], strides=[2, 2]),
    ]
    found = pools(model(nodes, ("N", 2, 9, 8), four=np.int64([4])))
    assert [each.output_shape for each in found] == [(None, 4, 5, 5), (None, 4, 11, 10)]
