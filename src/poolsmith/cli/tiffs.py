"""Refuses a TIFF file that is cut short. tifffile would log that, and give what it could read."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tifffile

from poolsmith.errors import PoolValueError, blaming

#: What tifffile says of pages, planes or the values of standard tags that it cannot find. Its other
#: remarks, such as those on a private tag or a stale shape of its own, leave the pixels whole.
_LOSS = re.compile(
    "invalid (page offset|offset to)|circular reference|corrupted (file|tag list)"
    "|missing (data offset|[0-9]|files)|OME series (failed|expected)|incompletely written"
    "|TiffTag [0-9]{3} @[0-9]+> (invalid value offset|could not read)"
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
                is_whole = _has_its_pages(file) and _has_its_pixels(file.series[0])
                if remarks:  # A page that is cut in two shows that only when it is parsed.
                    list(file.pages)
            if not is_whole or any(map(_LOSS.search, remarks)):
                raise PoolValueError("it is cut short, or lacks planes that its description lists")
            yield file
    finally:
        logger.removeFilter(note)


def _has_its_pages(file: tifffile.TiffFile) -> bool:
    """The last one ends with a pointer to the next, which must be within the file."""
    last_pointer = len(file.pages) and file.pages.next_page_offset
    return bool(last_pointer and last_pointer + file.tiff.offsetsize <= file.filehandle.size)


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
