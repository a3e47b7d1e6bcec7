"""From models to files, in Python and on the command line."""

import ctypes

import numpy as np
import onnx
import pytest

import poolsmith as ps
from tests import support
from tests.export.programs import STRICT, run
from tests.onnx.models import LIGHT, between_conversions, by_ort, model, node, scalings
from tests.support import command, contents

TARGETS = "rust", "c", "object", "opencl", "cuda", "hls"
NAMES = [
    *(
        "fn",
        "int",
        "Self",
        "max_f32",
        "check_length",
        "pool",
        "Pool",
        "pool_2",
        "pool_tb",
        "t",
        "assert",
        "3x3",
        "",
    ),
    *("größe", "池", "../../up", "/abs/path", "a*/b/*", "new\nline", "back\\", "tri??/", "${x}"),
    *('"); boom(); ("', "`\n```\n", "\u202eevil", "\x1b[31m[bold]", "x" * 500),
]


def named_model():
    nodes = [
        node("MaxPool", outputs=f"y{i}", kernel_shape=[2, 2], name=name)
        for i, name in enumerate(NAMES)
    ]
    return model(nodes, (1, 1, 3, 3))


@pytest.mark.parametrize("target", TARGETS)
def test_names_stay_text_and_files_stay_in_their_folder(tmp_path, target):
    paths = ps.export.emit(named_model(), target, folder := tmp_path / "a" / "b" / "out")
    assert {tmp_path / path for path in contents(tmp_path)} == set(paths)
    assert all(path.is_relative_to(folder) for path in paths)
    assert len({str(path).lower() for path in paths}) == len(paths)
    assert all(path.read_bytes().isascii() for path in paths if path.suffix != ".o")
    if target == "rust":
        support.require(["cargo"])
        run("cargo", "clippy", "--offline", "--all-targets", "--", "-D", "warnings", folder=folder)
        assert f"{len(NAMES)} passed".encode() in run("cargo", "test", "--offline", folder=folder)
    elif target == "c":
        support.require(["gcc", "g++"])
        run("gcc", *STRICT, "-c", "pools.c", folder=folder)
        run("g++", "-fsyntax-only", *STRICT[1:], "-xc++", "pools.h", folder=folder)
        assert run("nm", "pools.o", folder=folder).count(b" T pools_") == len(NAMES)


@pytest.mark.parametrize("target", ["c", "object"])
@pytest.mark.parametrize("storage_order", [0, 1])
def test_indices_and_unpooling_are_those_of_onnx(tmp_path, target, storage_order):
    support.require(["gcc"])
    window = {"kernel_shape": [3, 2], "strides": [2, 2]}
    nodes = [
        node("MaxPool", outputs="y i", storage_order=storage_order, name="down", **window),
        node("MaxUnpool", "y i", "back", name="up", **window),
    ]
    graph, x = (
        model(nodes, ("N", 2, 9, 8), outputs=["y", "i", "back"]),
        support.sample((3, 2, 9, 8), np.float32),
    )
    _, code = ps.export.emit(graph, target, tmp_path, name="net")
    run("gcc", "-shared", "-fPIC", code, "-o", "net.so", folder=tmp_path)
    expected, library = by_ort(graph, x), ctypes.CDLL(tmp_path / "net.so")
    y, indices, back = results = [np.ones_like(each) for each in expected]

    scratch = np.empty(9999)

    def call(function, *arrays):
        *pointers, last = (ctypes.c_void_p(each.ctypes.data) for each in (*arrays, scratch))
        return function(*pointers, ctypes.c_size_t(3), last)

    call(library.net_down, x, y, indices)
    assert call(library.net_up, y, back, indices) == 0
    for found, wanted in zip(results, expected, strict=True):
        support.assert_same(found, wanted)
    assert call(library.net_up, y, back, indices + 10**12) == 1


def test_the_header_gives_shapes_scratch_and_quantization(tmp_path):
    nodes = between_conversions(
        node("AveragePool", "real", "pooled", kernel_shape=[3, 3], name="p")
    )
    header, _ = ps.export.emit(
        model(nodes, dtype=np.uint8, **scalings()), "c", tmp_path, compat="torch"
    )
    for text in (
        "INPUT_SHAPE {1, 2, 9, 8}",
        "OUTPUT_LEN 84",
        "INPUT_SCALE 0.1000000",
        "OUTPUT_ZERO_POINT (3)",
        "SCRATCH_BYTES ",
    ):
        assert f"#define POOLS_P_{text}" in header.read_text()
    assert "Runtimes disagree" in header.read_text()


POOL = ps.Pool("max", 2, layout="NCHW")


@pytest.mark.parametrize(
    ("source", "target", "options", "message"),
    [
        (POOL, "go", {}, "target='go'"),
        (POOL, "c", {}, "needs the shape= and the dtype="),
        (POOL, "c", {"shape": (1, 1, None, 4), "dtype": "f4"}, r"shape\[2\]"),
        (ps.Pool("max", 1), "c", {"shape": (None, 4), "dtype": "f4"}, "pooled needs a size"),
        (POOL, "c", {"shape": (9, 9, 2**15, 2**15), "dtype": "f4"}, r"2\*\*31 - 1 elements"),
        (POOL, "c", {"compat": "torch"}, "does not apply to a Pool"),
        (LIGHT[0], "c", {"cpu": "haswell"}, "does not apply to the target 'c'"),
        (LIGHT[0], "c", {"nodes": ["conv"]}, "no pooling node of this name"),
        (LIGHT[0], "c", {"name": "../x"}, "must be a letter"),
        (LIGHT[0], "rust", {"name": "match"}, "Rust does not allow"),
        (LIGHT[0], "object", {"cpu": "z80"}, "cpu='z80'"),
        (LIGHT[0], "object", {"triple": 'x86_64-linux"\n'}, "triple="),
        (model(node("LpPool", kernel_shape=[2, 2])), "hls", {}, "`y` cannot be HLS"),
        (model(node("Relu")), "c", {}, "no pooling node"),
        (3, "c", {}, "must be an ONNX model"),
    ],
)
def test_errors_name_their_cause_and_write_nothing(tmp_path, source, target, options, message):
    with pytest.raises(ps.PoolError, match=message):
        ps.export.emit(source, target, tmp_path, **options)
    assert not contents(tmp_path)


@pytest.mark.parametrize("target", TARGETS)
def test_another_process_writes_the_same_bytes(tmp_path, target):
    nodes = [
        node("MaxPool", outputs="a", kernel_shape=[3, 3]),
        node("AveragePool", "a", kernel_shape=[2, 2], pads=[1] * 4),
    ]
    onnx.save(model(nodes, ("N", 2, "H", "W")), path := tmp_path / "m.onnx")
    paths = ps.export.emit(path, target, tmp_path / "a", shapes={"x": (None, 2, 9, 8)})
    status, printed, _ = command(
        "emit", path, "--target", target, "-o", tmp_path / "b", "--shape", "x=Nx2x9x8"
    )
    assert (status, len(printed)) == (0, len(paths))
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_files_are_overwritten_only_by_force_and_never_through_a_link(tmp_path):
    (mine := tmp_path / "mine").write_text("mine")
    (tmp_path / "pools.c").symlink_to(mine)
    emit = "emit", LIGHT[0], "--target", "c", "-o", tmp_path
    status, _, (line,) = command(*emit)
    assert (status, "--force" in line, (tmp_path / "pools.h").exists()) == (1, True, False)
    assert command(*emit, "--force")[0] == 0
    assert mine.read_text() == "mine"


def test_inspect_has_a_line_for_each_node_and_each_dispute(tmp_path):
    graph = named_model()
    graph.graph.node[0].output.append("indices")
    onnx.save(graph, tmp_path / "m.onnx")
    status, (_, *rows, dispute), _ = command("inspect", tmp_path / "m.onnx")
    assert (status, len(rows), all(map(str.isprintable, rows))) == (0, len(NAMES), True)
    assert rows[0].split() == [
        "!",
        "fn",
        "MaxPool",
        "float32",
        "1x1x3x3",
        "1x1x2x2",
        "2x2",
        "1x1",
        "0,0",
        "0,0",
    ]
    assert dispute.startswith("! fn: of equal maxima")


def test_a_bad_model_or_shape_gets_one_line(tmp_path):
    (tmp_path / "cut.onnx").write_bytes(LIGHT[0].read_bytes()[:999])
    for arguments in (["cut.onnx"], ["absent.onnx"], [LIGHT[0], "--shape=x=big"]):
        status, printed, (line,) = command("inspect", tmp_path / arguments[0], *arguments[1:])
        assert (status, printed, line[:11]) == (1, [], "poolsmith: ")
