"""Reads a region of a TIFF file that is too large to read whole."""

from pathlib import Path
from typing import Any

import tifffile
import zarr
from tifffile.zarr import ZarrTiffStore


class _WholeChunks(ZarrTiffStore):
    """tifffile refuses a range of bytes. Zarr 3.5 asks for one, but takes the whole chunk too."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        return await super().get(key, prototype)


def read_region(path: Path, index: Any) -> Any:
    with tifffile.TiffFile(path) as file, _WholeChunks(file.series[0], level=0) as store:
        return zarr.open_array(store, mode="r")[index]
