"""Refuses a TIFF file that is cut short. tifffile would log that, and give what it could read."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tifffile

from poolsmith.errors import PoolValueError, blaming

#: What tifffile says of pages, tags or planes that it cannot find. Its other remarks, such as those
#: on a stale description or a private tag, leave the pixels whole.
_LOSS = re.compile(
    "invalid (page |value )?offset|corrupted (file|tag list)|missing (data offset|[0-9]|files)"
    "|series (failed to re|expected)|circular reference|incompletely written|not read all values"
)


@contextmanager
def whole_tiff(path: Path) -> Iterator[tifffile.TiffFile]:
    """The open file, all of whose pages and all of whose first series are there."""
    remarks: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        remarks.append(record.getMessage())
        return False

    (logger := logging.getLogger("tifffile")).addFilter(note)
    try:
        with tifffile.TiffFile(path) as file:
            with blaming("it is cut short or damaged"):
                is_whole = len(file.pages) > 0 and _has_its_pixels(file.series[0])
            if not is_whole or any(map(_LOSS.search, remarks)):
                raise PoolValueError("it is cut short, or some of its planes are missing")
            yield file
    finally:
        logger.removeFilter(note)


def _has_its_pixels(series: tifffile.TiffPageSeries) -> bool:
    if (start := series.dataoffset) is not None:
        return start + series.nbytes <= series.keyframe.parent.filehandle.size
    return all(
        page is not None
        and all(
            start + count <= page.parent.filehandle.size
            for start, count in zip(page.dataoffsets, page.databytecounts, strict=False)
        )
        for page in series
    )
