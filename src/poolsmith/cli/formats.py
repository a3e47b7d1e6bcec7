"""Array files: NumPy's, images, TIFF and Zarr. None is ever unpickled."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image, ImageOps

from poolsmith.cli import zarrs
from poolsmith.cli.tiffs import whole_tiff
from poolsmith.errors import PoolValueError, bad_value, blaming
from poolsmith.lock import engine

_IMAGES, _TIFFS = (".png", ".jpg", ".jpeg"), (".tif", ".tiff")
_SUFFIXES = ".npy", *_IMAGES, *_TIFFS, ".zarr"
_ORIENTATION = 274
_NO_ROOM = "there is no space for all of it"


@dataclass(frozen=True)
class Stored:
    """An array that each use opens afresh, so that another process can be given it."""

    open: Callable[[], Any]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> Any:
        values = self.open()[index]
        return np.array(values) if isinstance(values, np.memmap) else np.asarray(values)

    def __setitem__(self, index: Any, values: Any) -> None:
        self.open()[index] = values


class Source(NamedTuple):
    #: A NumPy array, if it has been read already.
    data: Any
    #: If it is a picture: the axes of its height and width, and that of any colours.
    space: tuple[int, ...] | None = None
    colour: int | None = None
    #: As a TIFF file has them.
    photometric: str = "minisblack"
    extras: tuple[str, ...] = ()
    orientation: int = 1
    chunks: tuple[int, ...] | None = None

    def as_picture(self) -> "Source":
        """As grey or RGB with any alpha, by the length of a third axis."""
        if self.data.ndim != 3 or (samples := self.data.shape[2]) > 4:
            return self
        photometric, extras = (
            "rgb" if samples >= 3 else "minisblack",
            ("unassalpha",) * (samples in (2, 4)),
        )
        return self._replace(colour=2, photometric=photometric, extras=extras)


def kind_of(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise bad_value("file", path.name, f"must end in one of {' '.join(_SUFFIXES)}")
    return "image" if suffix in _IMAGES else "tiff" if suffix in _TIFFS else suffix[1:]


def _stored(open: Callable[[], Any]) -> Stored:
    array = open()
    return Stored(open, array.shape, array.dtype)


def read(path: Path) -> Source:
    match kind_of(path):
        case "npy":
            try:
                return Source(_stored(partial(np.lib.format.open_memmap, path, "r")))
            except ValueError as error:
                raise PoolValueError(f"it is cut short, or holds no numbers: {error}") from None
        case "image":
            return _picture(path)
        case "tiff":
            return _tiff(path)
    array = zarrs.opened(path)
    return Source(
        Stored(partial(zarrs.Regions, path), array.shape, array.dtype), chunks=array.chunks
    )


def _picture(path: Path) -> Source:
    with Image.open(path) as file:
        mode = "L" if file.mode == "1" else file.mode
        if mode != "I;16" and any(";16" in str(tile.args) for tile in file.tile):
            raise PoolValueError("its 16-bit colours would be cut to 8; save it as a TIFF")
        if file.has_transparency_data and mode != "I;16":
            mode = "LA" if mode in ("L", "LA") else "RGBA"
        # The result has no tag that says which way is up, so the picture is turned now.
        upright = ImageOps.exif_transpose(file)
        picture = np.asarray(upright.convert("RGB" if mode in ("P", "CMYK") else mode))
    return Source(picture, (0, 1)).as_picture()


def _tiff(path: Path) -> Source:
    with whole_tiff(path) as file:
        series, page = file.series[0], file.series[0].keyframe
        if sum(other.shape == series.shape for other in file.series) > 1:
            raise PoolValueError(
                "it holds several images, not one stack; save them apart or stacked"
            )
        photometric = tifffile.PHOTOMETRIC(page.photometric).name.lower()
        # tifffile decodes a JPEG's colours.
        if photometric == "ycbcr" and page.compression == tifffile.COMPRESSION.JPEG:
            photometric = "rgb"
        extras = tuple(tifffile.EXTRASAMPLE(each).name.lower() for each in page.extrasamples)
        orientation = int(page.tags.valueof("Orientation", 1))
        if photometric == "palette":
            raise PoolValueError("its pixels number a palette's colours; convert it to RGB first")
        axes, data = series.axes, Stored(partial(_TiffReader, path), series.shape, series.dtype)
    space = tuple(axes.index(letter) for letter in "YX" if letter in axes)
    colour = axes.index("S") if "S" in axes else None
    return Source(
        data, space, colour, photometric, extras, orientation if 1 < orientation <= 8 else 1
    )


class _TiffReader(NamedTuple):
    path: Path

    def __getitem__(self, index: Any) -> Any:
        if index is ...:
            return tifffile.imread(self.path, series=0)
        return engine("cli.regions").read_region(self.path, index)


def _tiff_options(source: Source, shape: tuple[int, ...]) -> dict[str, Any]:
    if len(shape) < 2:
        raise PoolValueError(f"{shape} is not the shape of a picture; write .npy")
    photometric, colour = source.photometric, source.colour
    options: dict[str, Any] = {"extratags": [(_ORIENTATION, "H", 1, source.orientation, False)]}
    if colour is None or shape[colour] != source.data.shape[colour]:
        return options | {
            "photometric": photometric if photometric == "miniswhite" else "minisblack"
        }
    planes = "contig" if colour == len(shape) - 1 else "separate"
    options |= {"extrasamples": source.extras} if source.extras else {}
    return options | {"photometric": photometric, "planarconfig": planes}


def write(path: Path, array: Any, source: Source) -> None:
    match kind := kind_of(path):
        case "image":
            path.write_bytes(_encoded(array, source, path.suffix.lower()))
        case "zarr":
            zarrs.write(path, array)
        case _:
            # NumPy writes the numbers of both. It does not say why a write fell short, and misses
            # one that fails only as its buffer is flushed.
            try:
                if kind == "tiff":
                    tifffile.imwrite(path, array, **_tiff_options(source, array.shape))
                else:
                    with path.open("wb") as file:
                        np.save(file, array, allow_pickle=False)
            except OSError as error:
                raise error if error.errno else OSError(f"{_NO_ROOM} ({error})") from None
            if array.size:
                with blaming(_NO_ROOM):
                    read(path)


def _encoded(array: Any, source: Source, suffix: str) -> bytes:
    """In memory, because Pillow would miss a short write to a full disk."""
    array = array if source.colour is None else np.moveaxis(array, source.colour, -1)
    is_usual = source.photometric in ("rgb", "minisblack") and source.orientation == 1
    if not is_usual or source.extras not in ((), ("unassalpha",)):
        raise PoolValueError("it cannot hold the input's kind of colour or orientation; write .tif")
    # Pillow would narrow other numbers without a word.
    if array.dtype not in (np.uint8, bool) and (array.dtype != np.uint16 or array.ndim > 2):
        raise PoolValueError(
            f"it cannot hold {array.dtype}; pass --dtype uint8, or write .tif or .npy"
        )
    if array.ndim not in (2, 3) or array.shape[2:] > (4,):
        raise PoolValueError(f"{array.shape} is not the shape of a picture; write .tif or .npy")
    picture = Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
    picture.save(encoded := io.BytesIO(), "PNG" if suffix == ".png" else "JPEG", quality=95)
    return encoded.getvalue()


def create(path: Path, like: Any, source: Source) -> Any:
    """For the chunks of a Dask array to be written into, by slices."""
    if kind_of(path) == "zarr":
        zarrs.create(path, like, [max(size, 1) for size in like.chunksize])
        return zarrs.Regions(path)
    if kind_of(path) == "npy":
        np.lib.format.open_memmap(path, "w+", like.dtype, like.shape)
        open = partial(np.lib.format.open_memmap, path, "r+")
    else:
        tifffile.imwrite(
            path, shape=like.shape, dtype=like.dtype, **_tiff_options(source, like.shape)
        )
        open = partial(tifffile.memmap, path, mode="r+")
    # A full disk would otherwise show only in a write to the mapping, which kills the process.
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return _stored(open)
