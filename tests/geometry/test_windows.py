import itertools
from dataclasses import replace

from poolsmith.geometry.bins import adaptive
from poolsmith.geometry.blocks import count_runs, runs
from poolsmith.geometry.phases import transposed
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
            for j, (cells, padded, _) in enumerate(expected):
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


def test_filled_pads_repeat_what_numpy_pad_does():
    for mode, n, a, b in itertools.product(
        ("edge", "reflect", "symmetric", "wrap"), range(1, 6), range(12), (0, 11)
    ):
        window = replace(place_windows(n, 1, 1, 1, (a, b), False), fill=mode)
        expected = oracle.axis_windows(n, 1, 1, (a, b), 1, False, None, pad_mode=mode)
        assert [[window.source(cell)] for cell in window.data] == [cells for cells, *_ in expected]


def all_bins():
    for n, m in itertools.product(range(1, 30), repeat=2):
        yield adaptive(n, m), oracle.axis_windows(n, "adaptive", 0, 0, 0, False, m)


def test_adaptive_bins():
    for window, expected in all_bins():
        assert [window.cells(j, 1) for j in range(window.count)] == [c for c, *_ in expected]
        assert window.kernel == max(len(cells) for cells, *_ in expected)


def test_the_transpose_links_each_cell_to_the_windows_that_hold_it():
    for window, expected in itertools.chain(
        itertools.islice(small_windows(), 0, None, 3), all_bins()
    ):
        links = [
            (q * phase.period + offset, phase.first_output + j)
            for phase in transposed(window)
            for offset, q in itertools.product(phase.offsets, range(phase.window.count))
            for j in phase.window.cells(q, 1)
        ]
        assert sorted(links) == sorted(
            (cell, j) for j, (cells, *_) in enumerate(expected) for cell in cells
        )
