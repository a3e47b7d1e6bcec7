from pathlib import Path

import numpy as np
import pytest

import poolsmith as ps
from benchmarks import cpp
from tests import support
from tests.hls4ml.samples import GOLDEN, random_types, random_values, types_of

DETECTOR = Path(__file__).parents[3] / "shared" / "data" / "detector_images.npz"
TYPES = {"data": "ap_fixed<16,6>", "accum": "ap_fixed<22,12>"}


@pytest.mark.kernels
@pytest.mark.parametrize("case", GOLDEN, ids=range(len(GOLDEN)))
def test_equals_the_recorded_outputs_of_hls4ml(case):
    geometry = {"kernel": case["pool"], "input_size": case["in_shape"]}
    results = ps.hls4ml.sparse_pool(
        case["features"], case["hashes"], case["op"], **geometry, **types_of(case)
    )
    assert [result.tolist() for result in results] == [case["out_features"], case["out_hashes"]]


@pytest.mark.kernels
@pytest.mark.usefixtures("compiler")
def test_equals_a_scan_of_every_slot_in_ap_fixed(tmp_path):
    cases = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        slots, channels = int(rng.choice([1, 7, 20, 33, 150])), int(rng.choice([1, 1, 3, 8, 91]))
        pool = rng.integers(1, 8, 2).tolist()
        size = (pool + rng.integers(0, 12, 2)).tolist()
        cases.append(
            (str(rng.choice(["max", "avg", "avg"])), slots, channels, size, pool, random_types(rng))
        )
    functions = cpp.library(
        tmp_path, '#include "slot_scan.h"', [cpp.slot_scan(*case) for case in cases]
    )
    for (op, slots, channels, size, pool, types), run in zip(cases, functions, strict=True):
        events = 1 + 8000 // (slots * channels)
        features, _ = support.laid_out((events, slots, channels), rng.choice(["f4", "f8"]))
        coords, _ = support.laid_out((events, slots, 2), rng.choice(["u1", "i2", "i8"]))
        features[...], coords[...] = (
            random_values(rng, features.shape, types["data"]),
            rng.integers(0, np.add(size, 9), coords.shape),
        )
        expected = np.empty(features.shape), np.empty(coords.shape)
        run(events, features.astype(float), coords.astype(float), *expected)
        pooled, cells = ps.hls4ml.sparse_pool(features, coords, op, pool, size, threads=3, **types)
        support.assert_same(pooled, expected[0], str((op, pool, types)))
        support.assert_same(cells, expected[1].astype(coords.dtype))


def test_batches_of_any_shape_and_layout():
    rng = np.random.default_rng(0)
    features, coords = rng.random((2, 3, 9, 2)), rng.integers(1, 7, (2, 3, 9, 2))
    whole = ps.hls4ml.sparse_pool(
        np.asfortranarray(features), coords.astype(">i4"), "avg", 2, 6, **TYPES
    )
    for event in np.ndindex(2, 3):
        for part, alone in zip(
            whole,
            ps.hls4ml.sparse_pool(features[event], coords[event], "avg", 2, 6, **TYPES),
            strict=True,
        ):
            np.testing.assert_array_equal(part[event], alone)
    assert ps.hls4ml.sparse_pool(features[:0], coords[:0], "max", 2, 6, **TYPES)[0].shape == (
        0,
        3,
        9,
        2,
    )


IMAGE = np.array([[[0.1, 7], [0.75, 1], [-1, 2]], [[0.25, 3], [2.5, 4], [0.5, 5]]])


@pytest.mark.parametrize(
    ("slots", "threshold", "variant", "features", "coords"),
    [
        (2, 0, "tree", [[0.75, 1], [0.25, 3]], [[1, 2], [2, 1]]),
        # As the type holds them, the threshold is 0.5 and the first pixel 0.
        (3, 0.7, "stream", [[0.75, 1], [2.5, 4], [0, 0]], [[1, 2], [2, 2], [0, 0]]),
        (3, 0.7, "tree", [[0.75, 1], [2.5, 4], [0, 7]], [[1, 2], [2, 2], [1, 1]]),
        (2, -0.1, "stream", [[0, 7], [0.75, 1]], [[1, 1], [1, 2]]),
        (2, -0.1, "tree", [[0, 7], [0, 7]], [[1, 1], [1, 1]]),
    ],
)
def test_input_reduce(slots, threshold, variant, features, coords):
    images = np.stack([IMAGE * 0 - 1, IMAGE])
    results = ps.hls4ml.input_reduce(
        images, slots, threshold, data="ap_fixed<6,4>", variant=variant
    )
    assert [result[1].tolist() for result in results] == [features, coords]
    assert not results[0][0, :, 0].any()


def test_input_reduce_converts_twice():
    features, _ = ps.hls4ml.input_reduce(
        [[[0.74]]], 1, data="ap_fixed<6,4,AP_RND>", result="ap_fixed<5,4>"
    )
    assert features.tolist() == [[0.5]]


def test_flatten_keeps_the_last_slot_that_is_not_zero():
    features, coords = (
        [[1, 2], [3, 0], [0.1, 0], [4, 5], [6, 7], [8, 9]],
        [[1, 2], [1, 2], [1, 2], [0, 0], [1, 3], [3, 1]],
    )
    flat = ps.hls4ml.flatten(
        [features] * 2, [coords] * 2, 2, data="ap_int<6>", result="ap_fixed<3,4>"
    )
    assert flat.tolist() == [[0, 0, 2, 2, 6, 6, 0, 0]] * 2


def test_audit_finds_each_kind_of_loss():
    images = np.zeros((4, 5, 5, 1))
    images[1, 0, :4], images[1, 3, 3] = 0.5, 1  # One pixel too many,
    images[2, 4, 0] = 1  # one in a partial window,
    images[3, :2, :2] = 1.5  # and a sum that wraps twice.
    report = ps.hls4ml.audit(images, "avg", 2, 4, data="ap_fixed<8,2>", accum="ap_fixed<8,2>")
    assert report.active.tolist() == [0, 5, 1, 4]
    assert report.over_budget.tolist() == [0, 1, 0, 0]
    assert report.in_partial_windows.tolist() == [0, 0, 1, 0]
    assert report.overflows.tolist() == [0, 0, 0, 2]
    assert report.error.tolist() == [0, 0.25, 0, 2]
    assert report.arithmetic_error.tolist() == [0, 0, 0, 2]
    assert (str(report.narrowest_accum), str(report.safe_accum)) == (
        "ap_ufixed<9,3>",
        "ap_fixed<10,4>",
    )
    for accum, overflows in ((report.narrowest_accum, False), ("ap_ufixed<8,2>", True)):
        assert (
            ps.hls4ml.audit(images, "avg", 2, 4, data="ap_fixed<8,2>", accum=accum).overflows.any()
            == overflows
        )
    assert "Dropped by the budget: 1, in 1 of 4 images" in str(report)
    assert "accumulator" not in str(ps.hls4ml.audit(images[0], "max", 2, 4, data="ap_fixed<8,2>"))


@pytest.mark.skipif(
    not DETECTOR.exists(), reason="the detector images are not distributed with this"
)
def test_audit_of_the_neutrino_images():
    report = ps.hls4ml.audit(np.load(DETECTOR)["neutrino"], "avg", 2, 20, **TYPES)
    assert (np.count_nonzero(report.over_budget), np.count_nonzero(report.in_partial_windows)) == (
        49,
        37,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[np.nan]], [[1, 1]], "avg", 2, 4), "features holds NaN"),
        (([[1]], [[1, -1]], "avg", 2, 4), "coords=-1"),
        (([[1]] * 40, [[2**32, 1]] * 40, "avg", 2, 4), "coords=4294967296"),
        (([[1]], [[1.0, 1.0]], "avg", 2, 4), "coords.dtype"),
        (([[1]], [1, 1], "avg", 2, 4), "coords.shape"),
        (([1], [[1, 1]], "avg", 2, 4), "features.shape"),
        (([[1]], [[1, 1]], "avg", 5, 4), "no window fits"),
        (([[1]], [[1, 1]], "avg", 2, 10**6), "poolsmith.sparse"),
    ],
)
def test_errors_name_their_cause(arguments, message):
    with pytest.raises(ps.PoolError, match=message):
        ps.hls4ml.sparse_pool(*arguments, **TYPES)


def test_an_audit_names_slots_that_repeat_and_values_that_wrap():
    x = np.zeros((8, 8, 2))
    x[0, 0], x[5, 5] = (1, 20), (40, 0)
    types = {"data": "ap_fixed<16,6>", "result": "ap_fixed<32,20>"}
    report = ps.hls4ml.audit(x, "avg", 2, 20, accum="ap_fixed<30,20>", **types)
    assert (report.repeated, report.out_of_range, report.arithmetic_error) == (19, 1, 0)
    assert ps.hls4ml.audit(x, "avg", 2, 20, accum=report.safe_accum, **types).overflows == 0


def test_an_audit_needs_no_accumulator_to_advise():
    report = ps.hls4ml.audit(
        np.ones((4, 4, 1)), "avg", 2, 8, data="ap_fixed<52,6>", accum="ap_fixed<53,8>"
    )
    assert report.safe_accum is None
    assert "over 53 bits always" in str(report)
