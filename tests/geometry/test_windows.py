import itertools

from poolsmith.geometry.blocks import count_runs, runs
from poolsmith.geometry.sizes import place_windows
from tests import oracle


def small_windows():
    pads = ["same", "same_lower", *itertools.product(range(6), repeat=2)]
    sizes = itertools.product(
        range(1, 10), range(1, 6), range(1, 5), (1, 2, 3), pads, (False, True)
    )
    for n, k, s, d, padding, ceil_mode in sizes:
        window = place_windows(n, k, s, d, padding, ceil_mode)
        if window.count > 0:
            yield window, oracle.axis_windows(n, k, s, padding, d, ceil_mode, None)


def test_taps_divisors_and_interior_match_the_definition():
    for placed, expected in small_windows():
        for window in (placed, placed.normalised()):
            assert window.count == len(expected)
            for j, (cells, padded) in enumerate(expected):
                assert window.cells(j, 1) == cells
                assert (window.divisor(j, False), window.divisor(j, True)) == (len(cells), padded)
                assert (j in window.interior) == (len(cells) == window.kernel)
                assert len(cells) <= window.most_taps


def test_runs_cover_the_outputs_with_blocks_that_are_clipped_alike():
    for window, _ in itertools.islice(small_windows(), 0, None, 7):
        for first, side in itertools.product(range(min(window.count, 2)), (1, 2, 3)):
            outputs, covered = range(first, window.count), []
            found = runs(window, outputs, side)
            for run in found:
                blocks = [outputs[i * side :][: run.size] for i in run.blocks]
                assert len({tuple(map(window.taps, block)) for block in blocks}) == 1
                covered += itertools.chain(*blocks)
            assert covered == list(outputs)
            assert count_runs(window, outputs, side) == len(found)
