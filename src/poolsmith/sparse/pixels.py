"""A batch of sparse images."""

from functools import partial
from typing import Any

import numpy as np

from poolsmith.arrays.host import Array, input_array
from poolsmith.errors import PoolTypeError, PoolValueError, bad_type, bad_value
from poolsmith.geometry.keys import MOST_BITS, Keys, bits_for
from poolsmith.plan.layouts import check_fits_memory
from poolsmith.problem import arguments
from poolsmith.problem.options import plain


class Pixels:
    """The stored pixels of [batch, *space, channels] images, in row-major order. It is immutable.

    Args:
        coords: [n, 1 + rank] integers, counted from zero, in any order: the image, then the place.
        features: [n, channels]; or [n], for one channel.
        shape: That of the dense array. Its last entry, the channels, may be left out.
    """

    __slots__ = ("_coords", "_features", "_keys", "_shape")

    def __init__(self, coords: Any, features: Any, shape: Any) -> None:
        coords, features, shape = _checked(coords, features, shape)
        for axis, size in enumerate(shape[:-1]):
            column = coords[:, axis]
            if len(column) and not 0 <= column.min() <= column.max() < size:
                row = int(np.argmax((column < 0) | (column >= size)))
                raise bad_value(
                    f"coords[{row}]", coords[row].tolist(), f"lies outside the shape {shape[:-1]}"
                )
        coords = coords.astype(np.int64, order="C")
        keys, features = (
            keys_for(shape).packed(list(coords.T)),
            features.astype(features.dtype.type, order="C"),
        )
        if not (keys[1:] > keys[:-1]).all():
            order = np.argsort(keys)
            keys, coords, features = (
                array.take(order, axis=0) for array in (keys, coords, features)
            )
            for at in np.flatnonzero(keys[1:] == keys[:-1])[:1]:
                rows = " and ".join(map(str, sorted(order[at : at + 2])))
                raise PoolValueError(
                    f"coords has {coords[at].tolist()} twice, in rows {rows}; give each pixel once"
                )
        self._hold(keys, coords, features, shape)

    @classmethod
    def _of(cls, keys: Array, coords: Array, features: Array, shape: tuple[int, ...]) -> "Pixels":
        """From arrays that are in order already, and that nobody else has."""
        pixels = object.__new__(cls)
        pixels._hold(keys, coords, features, shape)
        return pixels

    def _hold(self, keys: Array, coords: Array, features: Array, shape: tuple[int, ...]) -> None:
        self._keys, self._coords, self._features, self._shape = keys, coords, features, shape

    @property
    def coords(self) -> Array:
        """[n, 1 + rank] int64, read-only."""
        return _read_only(self._coords)

    @property
    def features(self) -> Array:
        """[n, channels], read-only."""
        return _read_only(self._features)

    @property
    def shape(self) -> tuple[int, ...]:
        """(batch, *space, channels)."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._features.dtype

    def to_dense(self) -> Array:
        """With zeros where no pixel is stored."""
        check_fits_memory(self._shape, self.dtype, "pool the pixels further first")
        dense = np.zeros(self._shape, self.dtype)
        dense[tuple(self._coords.T)] = self._features
        return dense

    def to_scipy(self, image: int | None = None) -> Any:
        """One image as a `scipy.sparse.coo_array`, with a last axis of channels if it has several.

        `image` says which, unless there is only one.
        """
        import scipy.sparse

        batch, *space, channels = self._shape
        if image is None and batch != 1:
            raise bad_value("image", None, f"must say which of the {batch} images")
        if (number := arguments.integer("image", 0 if image is None else image, 0)) >= batch:
            raise bad_value("image", image, f"there are only {batch} images")
        rows = slice(*np.searchsorted(self._coords[:, 0], [number, number + 1]))
        places = list(self._coords[rows, 1:].repeat(channels, axis=0).T)
        if channels > 1:
            places.append(np.tile(np.arange(channels), rows.stop - rows.start))
            space.append(channels)
        return scipy.sparse.coo_array((self._features[rows].flatten(), tuple(places)), tuple(space))

    def to_torch(self) -> Any:
        """A coalesced COO tensor of the same shape, whose channels are dense."""
        import torch

        features = self._features.copy()
        is_bfloat16 = self.dtype.name == "bfloat16"
        values = (
            torch.from_numpy(features.view(np.int16)).view(torch.bfloat16)
            if is_bfloat16
            else torch.from_numpy(features)
        )
        places = torch.from_numpy(self._coords.T.copy())
        return torch.sparse_coo_tensor(
            places, values, self._shape, is_coalesced=True, check_invariants=False
        )

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise PoolTypeError(
            "Pixels are sparse: pool them with poolsmith.sparse.pool, or call to_dense()"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Pixels, (self._coords, self._features, self._shape)

    def __repr__(self) -> str:
        return f"<Pixels: {len(self._keys):,} stored of {self.dtype} {self._shape}>"


def keys_for(shape: tuple[int, ...]) -> Keys:
    if sum(map(bits_for, shape[:-1])) > MOST_BITS:
        rule = f"the batch and sides, rounded up to powers of two, may multiply to 2**{MOST_BITS}"
        raise bad_value("shape", shape, rule)
    return Keys(shape[1:-1])


def _read_only(array: Array) -> Array:
    view = array[...]
    view.flags.writeable = False
    return view


def _checked(coords: Any, features: Any, shape: Any) -> tuple[Array, Array, tuple[int, ...]]:
    coords, features, given = (
        input_array(coords, "coords"),
        input_array(features, "features"),
        plain(shape),
    )
    arguments.dtype("features.dtype", features.dtype)
    if not arguments.is_sequence(given):
        raise bad_type("shape", shape, "must be a sequence: (batch, *space, channels)")
    sizes = tuple(
        arguments.per_axis("shape", given, partial(arguments.integer, least=0), len(given))
    )
    if coords.shape == (0,):  # An empty list has neither a rank nor a dtype.
        coords = np.empty((0, len(sizes) - 1), np.int64)
    if features.shape == (0,) and coords.shape == (0, len(sizes) - 1):
        features = features.reshape(0, sizes[-1])
    if coords.size and coords.dtype.kind not in "iu":
        raise bad_type("coords.dtype", coords.dtype, "must be an integer type")
    if coords.ndim != 2 or coords.shape[1] < 2:
        raise bad_value(
            "coords.shape", coords.shape, "must be [n, 1 + rank], with the image's number first"
        )
    features = features[:, None] if features.ndim == 1 else features
    if features.ndim != 2 or len(features) != len(coords) or not features.shape[1]:
        raise bad_value(
            "features.shape",
            features.shape,
            f"must be [{len(coords)}, channels], as coords has that many rows",
        )
    whole = (*sizes[: coords.shape[1]], features.shape[1])
    if len(sizes) < coords.shape[1] or sizes not in (whole, whole[:-1]):
        rule = f"must be the batch, {coords.shape[1] - 1} sides, and then the {whole[-1]} channels"
        raise bad_value("shape", shape, rule)
    return coords, features, whole
