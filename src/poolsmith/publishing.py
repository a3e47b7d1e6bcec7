"""Writes outputs so that each appears whole or not at all, and nothing else is ever lost.

Each is drafted in a hidden folder beside its place. Whatever is in that place is checked as the
draft moves in, since anything may have appeared there during the work.
"""

import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from poolsmith.errors import PoolValueError
from poolsmith.interrupts import uninterrupted

#: Raises if what is at a path, which exists, may not be replaced.
Check = Callable[[Path], None]


def publish(
    writers: Mapping[Path, Callable[[Path], object]], check: Check, make_folders: bool = False
) -> None:
    """Each writer is given the path of a draft, which has the suffix of its output.

    To refuse before any work is done, call `check_place` first.
    """
    drafts = {path: _hidden(path) / f"new{path.suffix}" for path in writers}
    above = {folder for path in writers for folder in path.parents} if make_folders else ()
    missing = sorted(folder for folder in above if not folder.exists())

    @uninterrupted
    def finish(is_whole: bool) -> None:
        try:
            if is_whole:
                _move_in(drafts, check)
        finally:
            for draft in drafts.values():
                shutil.rmtree(draft.parent, ignore_errors=True)
            for folder in reversed(missing):
                with suppress(OSError):  # It holds an output, or something of another's.
                    folder.rmdir()

    try:
        for folder in missing:
            folder.mkdir(exist_ok=True)
        for path, write in writers.items():
            drafts[path].parent.mkdir(0o700)
            write(drafts[path])
        finish(is_whole=True)
    except BaseException:
        finish(is_whole=False)
        raise


def check_place(path: Path, check: Check) -> None:
    if os.path.lexists(path):
        check(path)
        if not (path.is_file() or path.is_dir() or path.is_symlink()):
            raise PoolValueError(f"{path.name!r} is a pipe, a socket or a device")
        folders = () if path.is_symlink() else (folder for folder, _, _ in os.walk(path))
        if not all(os.access(folder, os.R_OK | os.W_OK | os.X_OK) for folder in folders):
            raise PoolValueError("it is a folder that you have no permission to change")


def _hidden(beside: Path) -> Path:
    return beside.with_name(f".poolsmith-{secrets.token_hex(8)}")


def _move_in(drafts: Mapping[Path, Path], check: Check) -> None:
    """Nothing is replaced until every place is known to be ours to take."""
    with ExitStack() as undo:
        taken = [path for path, draft in drafts.items() if not _reserved(path, draft, undo)]
        for path in taken:
            check_place(path, check)
            _copy_access(path, drafts[path])
        for path, draft in drafts.items():
            if path in taken and (path.is_dir() or draft.is_dir()):
                _exchange(path, draft, check)
            else:
                draft.replace(path)
        undo.pop_all()


def _reserved(path: Path, draft: Path, undo: ExitStack) -> bool:
    """Takes a free name with an empty file or folder. A bare rename could replace a newcomer."""
    is_folder = draft.is_dir()
    try:
        path.mkdir() if is_folder else path.touch(exist_ok=False)
    except FileExistsError:
        return False
    undo.callback(path.rmdir if is_folder else path.unlink)
    return True


def _exchange(path: Path, draft: Path, check: Check) -> None:
    """No rename replaces a folder. It is checked once it is aside, where nothing more can enter."""
    old = path.rename(_hidden(path))
    try:
        check(old)
        draft.rename(path)
    except BaseException:
        old.rename(path)
        raise
    old.rename(draft.with_name("old"))


def _copy_access(old: Path, new: Path) -> None:
    """The owner, mode and access lists. Within a folder, each file gets those of an old one."""
    if not old.exists() or old.is_dir() != new.is_dir() or (old.is_dir() and old.is_symlink()):
        return
    some_file = next(filter(Path.is_file, old.glob("*")), None)
    for path in (*new.rglob("*"), new):
        if model := old if path == new or path.is_dir() else some_file:
            status = model.stat()
            for owner in (-1, status.st_uid):  # Only root may give a file away.
                with suppress(OSError):
                    os.chown(path, owner, status.st_gid)
            with suppress(PermissionError):  # Some file systems have no modes.
                shutil.copystat(model, path)
                os.utime(path)
