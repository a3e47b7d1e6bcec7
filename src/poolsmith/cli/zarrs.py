"""Zarr arrays in folders: opened without unpickling, and used so that a failure ends it all."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from poolsmith.errors import PoolValueError, blaming
from poolsmith.extras import require
from poolsmith.interrupts import uninterrupted

_METADATA_NAMES = "zarr.json", ".zarray", ".zattrs"
_BLOSC_HEADER = 16
_SLAB_BYTES = 32 << 20


@dataclass(frozen=True)
class Regions:
    """Reads and writes an array's regions, each in an event loop that has ended once that is done.

    Zarr's own loop would go on after an error, flood the terminal, and bring a deleted draft back.
    """

    path: Path

    def __getitem__(self, place: Any) -> Any:
        return self._run("r", lambda array: array.getitem(place))

    @uninterrupted
    def __setitem__(self, place: Any, values: Any) -> None:
        self._run("r+", lambda array: array.setitem(place, values))

    def _run(self, mode: str, action: Callable[[Any], Awaitable[Any]]) -> Any:
        async def run() -> Any:
            zarr = require("zarr.api.asynchronous", "dask")
            array = await zarr.open_array(store=self.path, mode=mode)
            _refuse_pickle(array)
            return await action(array)

        return asyncio.run(run())


def _refuse_pickle(array: Any) -> None:
    metadata = array.metadata.to_dict() | {"attributes": None, "dimension_names": None}
    if "pickle" in str(metadata).lower():
        raise PoolValueError("it is encoded with pickle, which could run any code")


def opened(path: Path) -> Any:
    """Most codecs notice a chunk that is cut short. But Zarr takes an empty shard for an absent
    one, and Blosc reads on past the end of what it is given, so their sizes are checked here."""
    _refuse_pickle(array := require("zarr", "dask").open_array(path, mode="r"))
    metadata = array.metadata.to_dict()
    last = (metadata.get("codecs") or [metadata.get("compressor") or {}])[-1]
    last = last if isinstance(last, dict) else last.get_config()  # As Zarr 3.0 leaves it.
    is_blosc = "blosc" in str(last.get("name") or last.get("id"))
    for name in _files(path):
        chunk = path / name
        if _is_chunk(name, array) and chunk.stat().st_size < (
            _blosc_size(chunk) if is_blosc else 1
        ):
            raise PoolValueError(f"its chunk {name!r} is cut short")
    return array


def _files(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        above = Path(parent).relative_to(folder)
        yield from ((above / name).as_posix() for name in names)


def _is_chunk(name: str, array: Any) -> bool:
    place = tuple(map(int, re.findall("[0-9]+", name)))[: array.ndim]
    return len(place) == array.ndim and name == str(array.metadata.encode_chunk_key(place))


def _blosc_size(chunk: Path) -> int:
    """The header's last four bytes give it."""
    with chunk.open("rb") as file:
        return max(int.from_bytes(file.read(_BLOSC_HEADER)[12:], "little"), _BLOSC_HEADER)


def check_only_an_array(folder: Path) -> None:
    with blaming("a folder is replaced only if it opens as a Zarr array"):
        array = require("zarr", "dask").open_array(folder, mode="r")
    for name in _files(folder):
        if name not in _METADATA_NAMES and not _is_chunk(name, array):
            raise PoolValueError(f"it holds {name!r} beside its array; move that out first")


@uninterrupted
def create(path: Path, like: Any, chunks: Any = "auto") -> Any:
    zarr = require("zarr", "dask")
    return zarr.create_array(path, shape=like.shape, dtype=like.dtype, chunks=chunks)


def write(path: Path, array: Any) -> None:
    """In slabs of whole chunks, between which a signal can end it."""
    rows = create(path, array).chunks[0]
    rows *= 1 + _SLAB_BYTES // max(array[:rows].nbytes, 1)
    for start in range(0, len(array), rows):
        Regions(path)[start : start + rows] = array[start : start + rows]
