import subprocess

import numpy as np
import pytest

import poolsmith as ps
from benchmarks import cpp
from tests.hls4ml.samples import (
    GOLDEN,
    WARNINGS,
    check_dense_designs,
    random_types,
    random_values,
    types_of,
)

TYPES = {"data": "ap_fixed<16,6>", "accum": "ap_fixed<18,8>"}


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("kind", ["sparse", "dense"])
def test_the_test_bench_passes_and_can_fail(tmp_path, kind):
    if kind == "sparse":
        design = ps.hls4ml.emit_sparse(tmp_path, "avg", (3, 2), (63, 63), 20, 2, **TYPES)
    else:
        design = ps.hls4ml.emit_dense(tmp_path, "avg", 3, (9, 40, 2), 2, 1, **TYPES)
    _, top, bench, vectors = design.files
    program = cpp.compile_cpp(
        tmp_path / "bench", *WARNINGS, "-fsanitize=bounds", "-fno-sanitize-recover", top, bench
    )

    def run():
        done = subprocess.run([program], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()[-1]

    assert run()[0] == 0
    vectors.write_text(vectors.read_text().rstrip().rpartition(" ")[0] + " 31.5")
    assert run() == (1, "FAILED: some outputs differ")
    vectors.unlink()
    assert run() == (1, "FAILED: the vectors are missing or cut short")


@pytest.mark.usefixtures("compiler")
def test_many_sparse_layers_replace_those_of_one_project(tmp_path):
    cases = [
        (
            c["op"],
            c["pool"],
            c["in_shape"],
            np.array([c["features"]]),
            np.array([c["hashes"]]),
            types_of(c),
        )
        for c in GOLDEN
    ]
    for rng in map(np.random.default_rng, range(20)):
        pool, types = rng.integers(1, 6, 2).tolist(), random_types(rng)
        size = (pool + rng.integers(0, 9, 2)).tolist()
        features, coords = (
            random_values(rng, (30, 11, 2), types["data"]),
            rng.integers(0, np.add(size, 2), (30, 11, 2)),
        )
        cases.append((str(rng.choice(["max", "avg", "avg"])), pool, size, features, coords, types))
    # What hls4ml's own header would have defined by then.
    prelude = "#define NNET_SPARSEPIXELS_H_\ntemplate <class T> void sparse_pooling_avg();\n"
    prelude, bodies = prelude + '#include "slot_scan.h"\n', []
    for i, (op, pool, size, features, _, types) in enumerate(cases):
        _, slots, channels = features.shape
        design = ps.hls4ml.emit_sparse(
            tmp_path, op, pool, size, slots, channels, name=f"layer{i}", **types
        )
        prelude += f'#include "{design.files[0]}"\n'
        ends = f"{types['data']}, {types['result']}, ap_uint<9>"
        sizes = ", ".join(
            map(
                str,
                [*[types["accum"]] * (op == "avg"), slots, channels, *size, *pool, *[1] * (i % 3)],
            )
        )
        layer = f"sparse_pooling_{op}<{ends}, {sizes}>"
        bodies.append(f"simulate<{ends}, {slots}, {channels}>({layer}, n, a, b, c, d);")
    for (op, pool, size, features, coords, types), run in zip(
        cases, cpp.library(tmp_path, prelude, bodies, *WARNINGS), strict=True
    ):
        results = np.empty(features.shape), np.empty(coords.shape)
        run(len(features), features, coords.astype(float), *results)
        for result, expected in zip(
            results, ps.hls4ml.sparse_pool(features, coords, op, pool, size, **types), strict=True
        ):
            np.testing.assert_array_equal(result, expected, str((op, pool, types)))


@pytest.mark.usefixtures("compiler")
def test_a_layer_without_a_header_does_not_compile(tmp_path):
    header = ps.hls4ml.emit_sparse(tmp_path, "max", 2, 8, 4, 1, data="ap_fixed<8,3>").files[0]
    call = "sparse_pooling_max<ap_fixed<8,3>, ap_fixed<8,3>, int, 5, 1, 8, 8, 2, 2>(0, 0, 0, 0);"
    with pytest.raises(RuntimeError, match="no header was generated"):
        cpp.library(tmp_path, f'#include "{header}"', [call])


@pytest.mark.usefixtures("compiler")
def test_line_buffers_equal_the_model_on_streams_of_hls4ml(tmp_path):
    check_dense_designs(tmp_path, range(100, 130))


def test_slots_are_compared_once_for_all_channels(tmp_path):
    one, eight = (
        ps.hls4ml.emit_sparse(tmp_path / str(c), "avg", 2, 63, 20, c, **TYPES).operators
        for c in (1, 8)
    )
    # Besides the pairs, each coordinate is compared twice and takes two additions.
    assert one.comparators == eight.comparators == 190 + 20 * 4
    assert (one.adders, eight.adders) == (190 + 20 * 4, 8 * 190 + 20 * 4)
    assert (eight.multipliers, eight.dividers) == (0, 0)
    thirds = ps.hls4ml.emit_sparse(tmp_path, "avg", 3, 63, 20, 8, **TYPES).operators
    assert (thirds.multipliers, thirds.dividers) == (20 * 8, 20 * 2)


def test_a_larger_window_needs_no_more_operators_or_lines(tmp_path):
    small, large = (
        ps.hls4ml.emit_dense(tmp_path / str(k), "max", k, (64, 32 * k, 4), data="ap_fixed<10,4>")
        for k in (2, 8)
    )
    assert small.operators == large.operators
    assert small.operators.memory_bits == 32 * 4 * 10
    assert "PIPELINE II=1" in small.files[0].read_text()


def test_files_are_repeatable_and_never_lost(tmp_path):
    def emit(**options):
        return [
            path.read_text()
            for path in ps.hls4ml.emit_sparse(tmp_path, "avg", 2, 8, 4, 1, **TYPES, **options).files
        ]

    (tmp_path / "sparse_pool_tb.cpp").write_text("mine")
    with pytest.raises(ps.PoolError, match="force=True"):
        emit()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert emit(force=True) == emit(force=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"name": name}, "must be a letter") for name in ("../x", "a\n", "1a", "a*/", "é", "")),
        ({"events": (np.zeros((5, 1)), np.ones((5, 2), int))}, r"must end in \(4, 1\)"),
        ({"events": (np.zeros((4, 1)), np.full((4, 2), 10))}, "outside the image"),
        ({"events": np.zeros(3)}, "must be a pair"),
        ({"slots": 5000}, "at most"),
    ],
)
def test_errors_name_their_cause(tmp_path, options, message):
    with pytest.raises(ps.PoolError, match=message):
        ps.hls4ml.emit_sparse(
            tmp_path, "avg", 2, 8, **{"slots": 4, "channels": 1} | TYPES | options
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("compiler")
def test_layers_that_share_their_sizes_or_their_name_are_included_together(tmp_path):
    layers = [("a", "one", 4), ("a", "two", 4), ("b", "one", 5)]
    includes = ""
    for folder, name, slots in layers:
        design = ps.hls4ml.emit_sparse(
            tmp_path / folder, "max", 2, 8, slots, 1, data="ap_fixed<8,3>", name=name
        )
        includes += f'#include "{design.files[0]}"\n'
    call = "sparse_pooling_max<ap_fixed<8,3>, ap_fixed<8,3>, int, {}, 1, 8, 8, 2, 2>(0, 0, 0, 0);"
    assert cpp.library(tmp_path, includes, [call.format(4), call.format(5)])
