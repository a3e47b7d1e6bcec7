"""Sparse pooling beside the dense peers, and the hls4ml model beside a C++ simulation."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import poolsmith as ps
from benchmarks import cpp
from benchmarks.cases import Case
from benchmarks.floor import floor
from benchmarks.speed import right_peers
from benchmarks.timing import Contest, race

WINDOWS = ("avg", 2, 2, 0), ("max", 2, 2, 0), ("avg", 4, 4, 0), ("max", 3, 2, 1), ("avg", 3, 1, 1)
TYPES = {"data": "ap_fixed<16,6>", "accum": "ap_fixed<22,12>", "result": "ap_fixed<16,6>"}
SATURATING = TYPES | {"accum": "ap_fixed<16,6,AP_RND_CONV,AP_SAT>"}


def scattered(shape: tuple[int, ...], count: int, tracks: bool = False) -> ps.sparse.Pixels:
    """Pixels at random places; or along straight tracks of 50, as particles leave them."""
    rng, sizes = np.random.default_rng(0), np.array(shape[:-1])
    places = rng.integers(0, sizes, (count, len(sizes)))
    if tracks:
        headings = rng.uniform(-1, 1, (count // 50, 1, len(sizes)))
        headings[..., 0] = 0
        headings /= abs(headings).max(axis=-1, keepdims=True)
        steps = (headings * np.arange(50)[:, None]).round().astype(int)
        places = (places[: count // 50, None] + steps).reshape(-1, len(sizes)) % sizes
    places = np.unique(places, axis=0)
    return ps.sparse.Pixels(
        places, rng.standard_normal((len(places), shape[-1]), np.float32), shape
    )


def _inputs(detector: Path) -> Iterator[tuple[str, ps.sparse.Pixels]]:
    if detector.exists():
        for name, images in np.load(detector).items():
            yield name, ps.sparse.from_dense(images)
    else:
        print(f"(the detector images are left out, as there is no {detector})")
    shape = 1, 1024, 1024, 8
    yield "1024x1024x8 uniform", scattered(shape, 1024**2 // 200)
    yield "1024x1024x8 tracks", scattered(shape, 1024**2 // 200, tracks=True)


def contest(
    name: str, s: ps.sparse.Pixels, op: str, geometry: Sequence[int], threads: int
) -> Contest:
    x, (batch, *size, channels) = s.to_dense(), s.shape
    ours, peers = partial(ps.sparse.pool, s, op, *geometry), {}
    for layout, given in (("last", x), ("first", np.moveaxis(x, -1, 1).copy())):
        per_axis = ((n,) * len(size) for n in geometry)
        case = Case(name, op, "float32", layout, batch, channels, tuple(size), *per_axis)
        expected = case.expected(given)
        pooled = case.in_layout(np.moveaxis(ours().to_dense(), -1, 1))
        np.testing.assert_allclose(pooled, expected, atol=1e-6)
        right = right_peers(case, given, expected, threads)
        peers |= {f"{peer} {layout}": call for peer, call in right.items()}
    read, written = (each.coords.nbytes + each.features.nbytes for each in (s, ours()))
    least = floor(np.ones(read, np.uint8), written, 1)
    return Contest(f"{name} {op} {geometry[0]}/{geometry[1]}", ours, least, peers)


def report_against_dense(detector: Path, threads: int) -> None:
    print(f"\nps.sparse.pool on one thread, and dense peers on {threads}; microseconds")
    print(f"{'':34}  pixels   sparse  speed-up  our dense  from_dense")
    for name, s in _inputs(detector):
        x = s.to_dense()
        for op, *geometry in WINDOWS:
            outcome = contest(name, s, op, geometry, threads).settle(threads, rounds=7)
            others = {
                "dense": partial(ps.pool, x, op, *geometry, layout="NHWC", threads=threads),
                "from_dense": partial(ps.sparse.from_dense, x),
            }
            cells = "".join(f"{time * 1e6:11.1f}" for time in race(others, threads, 7).values())
            ours = f"{outcome.ours * 1e6:9.1f}{outcome.speedup:9.1f}x"
            print(f"{outcome.name:34}{len(s.coords):8}{ours}{cells}", flush=True)


def _slots(events: int, slots: int, channels: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    images = scattered(
        (events, side, side, channels), events * (slots + 30), tracks=True
    ).to_dense()
    return ps.hls4ml.input_reduce(abs(images), slots, data=TYPES["data"], variant="stream")


def report_against_simulation(detector: Path) -> None:
    """The simulation's time leaves out converting from floats and back, and ours includes it."""
    inputs = {
        f"tracks N={n} C={c}": _slots(500, n, c, 63)
        for n, c in ((10, 1), (20, 1), (30, 3), (64, 8))
    }
    if detector.exists():
        inputs["neutrino N=20 C=1"] = ps.hls4ml.input_reduce(
            np.load(detector)["neutrino"], 20, data=TYPES["data"]
        )
    layers = (
        ("avg", (2, 2), TYPES, ""),
        ("max", (2, 2), TYPES, ""),
        ("avg", (3, 2), SATURATING, "saturating"),
    )
    cases = [(name, *arrays, *layer) for name, arrays in inputs.items() for layer in layers]
    bodies = [
        cpp.slot_scan(op, *x.shape[1:], (63, 63), pool, types)
        for _, x, _, op, pool, types, _ in cases
    ]
    with tempfile.TemporaryDirectory() as folder:
        simulations = cpp.library(Path(folder), '#include "slot_scan.h"', bodies, "-O2")
    print("\nps.hls4ml.sparse_pool and g++ -O2, on one thread; thousands of events a second")
    for (name, x, coords, op, pool, types, note), simulate in zip(cases, simulations, strict=True):
        ours = partial(ps.hls4ml.sparse_pool, x, coords, op, pool, 63, threads=1, **types)
        expected = np.empty(x.shape), np.empty(coords.shape)
        simulate(len(x), x, coords.astype(float), *expected)
        for pair in zip(ours(), expected, strict=True):
            np.testing.assert_array_equal(*pair)
        mine, theirs = (
            len(x) / t / 1e3 for t in race({"ours": ours, "g++": partial(simulate, 0)}, 1).values()
        )
        label = f"{name} {op} {pool[0]}x{pool[1]} {note}"
        print(f"{label:40}{mine:9,.0f}{theirs:9,.0f}{mine / theirs:8.1f}x", flush=True)


def report_growth() -> None:
    print("\nthe time for ten times the pixels, as a multiple, from 1,000 to 1,000,000")
    counts = 10**3, 10**4, 10**5, 10**6
    rows = {}
    for side, (op, *geometry) in ((8192, WINDOWS[0]), (10**6, WINDOWS[0]), (10**6, WINDOWS[3])):
        pixels = [scattered((1, side, side, 8), count) for count in counts]
        rows[f"sparse.pool {op} {geometry[0]}/{geometry[1]} on {side:,}²"] = [
            partial(ps.sparse.pool, s, op, *geometry) for s in pixels
        ]
    rows["copying as many bytes, for comparison"] = [
        partial(np.copy, np.ones((len(s.coords), 8))) for s in pixels
    ]
    rng = np.random.default_rng(0)
    for name, shapes in (
        ("events", [(n // 20, 20) for n in counts]),
        ("slots", [(10, n // 10) for n in counts]),
    ):
        arrays = [(rng.random((*shape, 1)), rng.integers(1, 512, (*shape, 2))) for shape in shapes]
        rows[f"hls4ml.sparse_pool with more {name}"] = [
            partial(ps.hls4ml.sparse_pool, *pair, "avg", 2, 512, threads=1, **TYPES)
            for pair in arrays
        ]
    for name, calls in rows.items():
        times = list(race(dict(enumerate(calls)), threads=1).values())
        steps = "".join(f"{b / a:7.1f}" for a, b in itertools.pairwise(times))
        print(f"{name:42}{steps}   then {times[-1] / counts[-1] * 1e9:.1f} ns a pixel")
