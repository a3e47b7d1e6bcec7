"""Writes generated files, and loses none of the user's."""

import os
import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from poolsmith.errors import PoolValueError, bad_type, bad_value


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
    paths = tuple(Path(directory) / name for name in files)
    for path in paths:
        if os.path.lexists(path) and not force:
            raise PoolValueError(f"{path} exists; --force, or force=True, overwrites it")
    try:
        for path, content in zip(paths, files.values(), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # A link would lead the writing elsewhere.
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    except (OSError, ValueError) as error:
        raise bad_value("directory", str(directory), f"cannot be written: {error}") from error
    return paths
