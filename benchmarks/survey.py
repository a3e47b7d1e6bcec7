"""Random cases through every interface, on one thread, ranked by their distance from the goal."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

import poolsmith as ps
from benchmarks import fusion, images, sparse, speed, tensors
from benchmarks.cases import Case
from benchmarks.drawing import Draw
from benchmarks.floor import floor
from benchmarks.runtimes import onnx_model
from benchmarks.timing import Call, Contest, Outcome

_OPS = ["max", "avg"] * 4 + ["argmax", "lp", "adaptive_avg", "adaptive_max"]
_FLOATS = ["float32"] * 4 + ["float64"]


def _function(draw: Draw) -> Contest:
    return speed.contest(draw.case(_OPS), 1)


def _operator(draw: Draw) -> Contest:
    def reusing(case: Case, x: np.ndarray, threads: int) -> Call:
        operator = case.operator(threads)
        return partial(operator, x, None if case.op == "argmax" else operator(x))

    return speed.contest(draw.case(_OPS), 1, reusing)


def _gradient(draw: Draw) -> Contest:
    return speed.contest(draw.case([f"grad_{op}" for op in _OPS if op != "argmax"], _FLOATS), 1)


def _unpooling(draw: Draw) -> Contest:
    while not (case := draw.case(["argmax"], _FLOATS)).is_plain or case.is_global:
        pass
    pooled = case.poolsmith(x := case.data(), 1)()
    ours = partial(ps.max_unpool, *pooled, case.size, layout=case.letters)
    theirs = partial(
        getattr(torch.nn.functional, f"max_unpool{case.rank}d"),
        *(torch.from_numpy(case.channels_first(each)) for each in pooled),
        case.kernel,
        case.stride,
        case.padding,
        case.size,
    )
    np.testing.assert_array_equal(case.channels_first(ours()), theirs())
    least = floor(np.ones(sum(each.nbytes for each in pooled), np.uint8), x.nbytes, 1)
    return Contest(str(case), ours, least, {"torch": theirs})


def _lazy(draw: Draw) -> Contest:
    name, last = draw.choice(list(fusion.CHAINS)), draw.random() < 0.5
    shape = draw.between(1, 16), draw.between(3, 256), *draw.sides(draw.between(64, 4096), 2)
    calls = fusion.contenders_for(fusion.CHAINS[name], shape, last, 1)
    label = f"{name} {'x'.join(map(str, shape))} {'last' if last else 'first'}"
    return Contest(label, calls["lazy"], calls["floor"], {"torch.compile": calls["torch.compile"]})


def _sparse(draw: Draw) -> Contest:
    shape = draw.between(1, 16), *draw.sides(draw.between(2**12, 2**18), 2), draw.between(1, 16)
    count = 50 + np.prod(shape[:-1]) // draw.between(100, 5000)
    pixels, (op, *geometry) = (
        sparse.scattered(shape, count, draw.random() < 0.5),
        draw.choice(sparse.WINDOWS),
    )
    return sparse.contest(f"{count} of {'x'.join(map(str, shape))}", pixels, op, geometry, 1)


def _torch(draw: Draw) -> Contest:
    return tensors.contest(draw.case(_OPS, _FLOATS), trains=draw.random() < 0.5)


def _image(draw: Draw) -> Contest:
    kind, size = (
        draw.choice(["blocks", "blocks", "filter", "filter", "coarsen", "pyramid"]),
        draw.between(2, 24),
    )
    x = draw.picture(16, [0]) if kind == "pyramid" else draw.picture()
    if kind == "blocks":
        func = draw.choice([np.mean, np.max, np.sum, np.nanmean])
        found = images.blocks(x, (size, size, 1)[: x.ndim], func)
    elif kind == "filter":
        name = draw.choice(["maximum_filter", "minimum_filter", "uniform_filter"])
        mode = draw.choice(["reflect", "reflect", "nearest", "constant", "wrap", "mirror"])
        found = images.filtering(
            x, name, (*[draw.between(2, min(*x.shape[:2], 120))] * 2, 1)[: x.ndim], mode
        )
    elif kind == "coarsen":
        found = images.coarsening(x, min(size, *x.shape[:2]), draw.choice(["mean", "max", "sum"]))
    else:
        found = images.pyramids(x, draw.randint(1, 4))
    return found._replace(name=f"{found.name} {'x'.join(map(str, x.shape))}")


def _onnx(draw: Draw) -> Contest:
    def prepared(case: Case, x: np.ndarray, threads: int) -> Call:
        return partial(ps.onnx.Backend.prepare(onnx_model(case, x), threads=threads).run, [x])

    ops = ["max", "avg"] * 3 + ["argmax", "lp"]
    case = (
        draw.case(ops, ["float32"], "first")
        if draw.random() < 0.7
        else draw.case(ops[:2], ["uint8"])
    )
    return speed.contest(case, 1, prepared)


def _command(draw: Draw) -> Contest:
    """Whole processes. The floor loads the file, and saves as much as the result."""
    size, folder = draw.between(2, 8), tempfile.TemporaryDirectory()
    x, (given, made) = draw.picture(size, [0]), (Path(folder.name, f"{name}.npy") for name in "xy")
    np.save(given, x)

    def python(*arguments: object, _: object = folder) -> None:
        subprocess.run([sys.executable, *map(str, arguments)], check=True)

    def script(start: str, result: str) -> Call:
        steps = (
            "import sys, numpy as np",
            start,
            "x = np.load(sys.argv[1])",
            f"np.save(sys.argv[2], {result})",
        )
        return partial(python, "-c", ";".join(steps), given, made)

    ours = partial(
        python, "-m", "poolsmith", "run", given, made, "--op", "max", "--kernel", size, "--force"
    )
    peers = {
        "scikit-image": script("import skimage.measure as m", f"m.block_reduce(x, {size}, np.max)"),
        "NumPy": script("pass", f"x.reshape(len(x) // {size}, {size}, -1, {size}).max(1).max(2)"),
    }
    results = [(call(), np.load(made))[1] for call in (ours, *peers.values())]
    np.testing.assert_array_equal(results[1:], results[:-1])
    name = f"max {size} {'x'.join(map(str, x.shape))} {x.dtype}"
    return Contest(name, ours, script("pass", f"x[: len(x) // {size**2}]"), peers)


#: Each with how often it is drawn.
_INTERFACES: dict[str, tuple[Callable[[Draw], Contest], int]] = {
    "function": (_function, 12),
    "Pool": (_operator, 4),
    "grad": (_gradient, 4),
    "unpool": (_unpooling, 1),
    "lazy": (_lazy, 2),
    "sparse": (_sparse, 2),
    "torch": (_torch, 5),
    "image": (_image, 6),
    "ONNX": (_onnx, 3),
    "command": (_command, 1),
}


def _line(outcome: Outcome) -> str:
    peer = min(outcome.peers, key=outcome.peers.__getitem__).split()[0]
    ratios = (
        f"{outcome.speedup:8.2f}x {peer:14}{outcome.ours / outcome.floor:7.2f}{outcome.gap:7.2f}"
    )
    return f"{outcome.name:76}{outcome.ours * 1e6:11.1f}{ratios}"


def report(seed: int, count: int, only: str) -> None:
    """`only` is an interface, or the number of one case."""
    torch.set_num_threads(1)
    turns = [name for name, (_, share) in _INTERFACES.items() for _ in range(share)]
    outcomes: dict[str, list[Outcome]] = {}
    print(f"{'':76}{'us':>11} speed-up {'over':14}/ floor    gap")
    for number in range(count):
        interface = turns[number % len(turns)]
        if only in ("", interface, str(number)):
            contest = _INTERFACES[interface][0](Draw(f"{seed} {number}"))
            outcome = contest._replace(name=f"{number} {interface} {contest.name}").settle(1, 5)
            outcomes.setdefault(interface, []).append(outcome)
            print(_line(outcome), flush=True)
    everything = outcomes["all"] = [each for group in outcomes.values() for each in group]
    print("\nthe widest gaps", *map(_line, sorted(everything, key=lambda o: -o.gap)[:10]), sep="\n")
    print(f"\n{'':10}cases  at the goal  slower  geometric mean  worst")
    for interface, group in outcomes.items():
        speedups = [each.speedup for each in group]
        counts = (
            f"{len(group):5}{sum(o.gap <= 1 for o in group):13}{sum(s < 1 for s in speedups):8}"
        )
        print(
            f"{interface:10}{counts}{statistics.geometric_mean(speedups):15.1f}x{min(speedups):6.2f}x"
        )
