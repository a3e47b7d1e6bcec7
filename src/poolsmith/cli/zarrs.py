"""Zarr arrays in folders: opened without unpickling, and written so that a failure ends it all."""

import asyncio
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from poolsmith.errors import PoolValueError, blaming
from poolsmith.extras import require
from poolsmith.interrupts import uninterrupted

#: The names of an array's metadata and of its chunks, in either version of the format.
_METADATA_NAMES = "zarr.json", ".zarray", ".zattrs"
_CHUNK_NAME = re.compile(r"(c|[0-9]+)(\.[0-9]+)*")
_BLOSC_HEADER = 16
_SLAB_BYTES = 32 << 20


def opened(path: Path) -> Any:
    array = require("zarr", "dask").open_array(path, mode="r")
    metadata = array.metadata.to_dict() | {"attributes": None, "dimension_names": None}
    if "pickle" in str(metadata).lower():
        raise PoolValueError("it is encoded with pickle, which could run any code")
    return array


def check_chunks(path: Path, array: Any) -> None:
    """Most codecs notice a chunk that is cut short. But Zarr takes an empty shard for an absent
    one, and Blosc reads on past the end of what it is given."""
    metadata = array.metadata.to_dict()
    last = (metadata.get("codecs") or [metadata.get("compressor") or {}])[-1]
    is_blosc = "blosc" in last.get("name", last.get("id", ""))
    for parent, _, names in os.walk(path):
        for chunk in (Path(parent, name) for name in names if _CHUNK_NAME.fullmatch(name)):
            if chunk.stat().st_size < (_blosc_size(chunk) if is_blosc else 1):
                raise PoolValueError(f"its chunk {str(chunk.relative_to(path))!r} is cut short")


def _blosc_size(chunk: Path) -> int:
    """The header's last four bytes give it."""
    with chunk.open("rb") as file:
        return max(int.from_bytes(file.read(_BLOSC_HEADER)[12:], "little"), _BLOSC_HEADER)


def check_only_an_array(folder: Path) -> None:
    with blaming("a folder is replaced only if it opens as a Zarr array"):
        require("zarr", "dask").open_array(folder, mode="r")
    for parent, folders, files in os.walk(folder):
        is_top = parent == str(folder)
        for name in (*folders, *files):
            if not (_CHUNK_NAME.fullmatch(name) or (name in _METADATA_NAMES and is_top)):
                other = os.path.relpath(os.path.join(parent, name), folder)
                raise PoolValueError(f"it holds {other!r} beside its array; move that out first")


@uninterrupted
def create(path: Path, like: Any, chunks: Any = "auto") -> Any:
    zarr = require("zarr", "dask")
    return zarr.create_array(path, shape=like.shape, dtype=like.dtype, chunks=chunks)


def write(path: Path, array: Any) -> None:
    """In slabs of whole chunks, between which a signal can end it."""
    rows = create(path, array).chunks[0]
    rows *= 1 + _SLAB_BYTES // max(array[:rows].nbytes, 1)
    for start in range(0, len(array), rows):
        Writer(path)[start : start + rows] = array[start : start + rows]


@dataclass(frozen=True)
class Writer:
    """Zarr's own event loop would go on writing after an error, and so bring a deleted draft back.

    Each write has a loop of its own instead, which has ended by the time that the write does.
    """

    path: Path

    @uninterrupted
    def __setitem__(self, place: Any, values: Any) -> None:
        asyncio.run(self._write(place, values))

    async def _write(self, place: Any, values: Any) -> None:
        zarr = require("zarr.api.asynchronous", "dask")
        array = await zarr.open_array(store=self.path, mode="r+")
        await array.setitem(place, values)
