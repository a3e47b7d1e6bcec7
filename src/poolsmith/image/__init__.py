"""The poolings of scikit-image, SciPy and xarray under their own conventions, and pyramids."""

from poolsmith.image.blocks import block_reduce
from poolsmith.image.filters import maximum_filter, minimum_filter, uniform_filter
from poolsmith.image.labelled import coarsen
from poolsmith.image.pyramids import pyramid

__all__ = [
    "block_reduce",
    "coarsen",
    "maximum_filter",
    "minimum_filter",
    "pyramid",
    "uniform_filter",
]
