import itertools

import numpy as np

from poolsmith.schedule.lanes import Packing


def test_lanes_mirror_memory_whatever_the_gaps():
    for inner_gap, outer_gap, width in itertools.product(
        (0, 1, 7, 8, 9, 50), (0, 1, 9), (3, 8, 11)
    ):
        row = width + inner_gap
        strides, box = (row + width + outer_gap, row, 1), (range(3), range(2), range(width))
        covered = set()
        for cells in Packing(box, strides, 0, 8, overlap=False).vectors():
            offsets = cells.offsets(strides)[cells.live]
            assert (offsets - offsets[0]).tolist() == np.flatnonzero(cells.live).tolist()
            covered |= set(offsets.tolist())
        assert len(covered) == 6 * width
