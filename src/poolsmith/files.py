"""Writes generated files, and loses none of the user's."""

import os
import re
from collections.abc import Mapping
from functools import partial
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from poolsmith.errors import PoolError, PoolValueError, bad_type, bad_value
from poolsmith.publishing import check_place, publish


def checked_name(name: Any) -> str:
    """Every symbol is the name with a suffix, so a keyword does no harm."""
    if not isinstance(name, str):
        raise bad_type("name", name, "must be a string")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        raise bad_value(
            "name", name, "must be a letter, then up to 99 letters, digits and underscores"
        )
    return name


def filled(template: str, fields: Mapping[str, object]) -> str:
    text = resources.files(__package__).joinpath(template).read_text("utf-8")
    return Template(text).substitute(fields)


def write_files(directory: Any, files: Mapping[str, str | bytes], force: bool) -> tuple[Path, ...]:
    if not isinstance(directory, str | os.PathLike):
        raise bad_type("directory", directory, "must be a path")

    def check(path: Path) -> None:
        if not force:
            raise PoolValueError(f"{str(path)!r} exists; force=True overwrites it")
        if path.is_dir():
            raise PoolValueError(f"{str(path)!r} is a folder, which is never overwritten")

    writers = {Path(directory, name): partial(_write, content) for name, content in files.items()}
    try:
        for path in writers:
            check_place(path, check)
        publish(writers, check, make_folders=True)
    except PoolError:
        raise
    except (OSError, ValueError) as error:
        raise bad_value("directory", str(directory), f"cannot be written: {error}") from error
    return tuple(writers)


def _write(content: str | bytes, path: Path) -> None:
    path.write_bytes(content.encode() if isinstance(content, str) else content)
