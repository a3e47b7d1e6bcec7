"""From the sparse arrays of SciPy and torch. As in those, entries at one place are summed."""

import sys
from typing import Any

import numpy as np

from poolsmith.arrays.host import Array, input_array
from poolsmith.errors import bad_type, bad_value
from poolsmith.problem import arguments
from poolsmith.sparse.pixels import Pixels


def from_scipy(images: Any, *, channels_last: bool = False) -> Pixels:
    """From one sparse array or matrix, or a sequence of them: each is an image.

    It has one channel, unless `channels_last` says that its last axis holds them.
    """
    scipy, arrays = (
        sys.modules.get("scipy.sparse"),
        images if arguments.is_sequence(images) else [images],
    )
    if not (scipy and arrays and all(map(scipy.issparse, arrays))):
        raise bad_type("images", images, "must be a SciPy sparse array, or a list of them")
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise bad_value("images", sorted(shapes), "must all have one shape")
    coos = [scipy.coo_array(array, copy=True) for array in arrays]
    for coo in coos:
        coo.sum_duplicates()
    places = np.hstack([np.stack([np.full(coo.nnz, i), *coo.coords]) for i, coo in enumerate(coos)])
    values, shape = np.concatenate([coo.data for coo in coos]), (len(coos), *coos[0].shape)
    if arguments.flag("channels_last", channels_last):
        return _of_elements(places, values, shape)
    return Pixels(places.T, values, (*shape, 1))


def from_torch(tensor: Any) -> Pixels:
    """From a sparse [batch, *space, channels] tensor. Its channels may be dense or sparse."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(tensor, torch.Tensor)) or tensor.layout == torch.strided:
        raise bad_type(
            "tensor", type(tensor), "must be a sparse torch tensor; from_dense takes a dense one"
        )
    coo = tensor.to_sparse_coo()
    # torch checks no indices by default, and would sum a stray one into another place.
    for axis, indices in enumerate(input_array(coo._indices(), "tensor")):
        for stray in indices[(indices < 0) | (indices >= coo.shape[axis])][:1]:
            rule = f"this index of axis {axis} lies outside the shape {tuple(coo.shape)}"
            raise bad_value("tensor.indices()", int(stray), rule)
    coo = coo.coalesce()
    if coo.dense_dim() > 1:
        raise bad_value("tensor.dense_dim()", coo.dense_dim(), "only the channels may be dense")
    places, values = (input_array(part, "tensor") for part in (coo.indices(), coo.values()))
    if coo.dense_dim() and coo.dim() > 2:
        return Pixels(places.T, values, tuple(coo.shape))
    return _of_elements(places, values, tuple(coo.shape))


def _of_elements(places: Array, values: Array, shape: tuple[int, ...]) -> Pixels:
    """The last row of `places` has each value's channel."""
    if len(shape) < 3:
        raise bad_value(
            "shape", shape, "must be [batch, *space, channels]; add the axes that it lacks"
        )
    order = np.lexsort(places[::-1])
    places, values = places[:, order], values[order]
    starts = np.diff(places[:-1], prepend=-1).any(axis=0)
    features = np.zeros((np.count_nonzero(starts), shape[-1]), values.dtype)
    features[starts.cumsum() - 1, places[-1]] = values
    return Pixels(places[:-1, starts].T, features, shape)
