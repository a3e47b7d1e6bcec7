"""Compiled objects on disk. Entries are checksummed, and any trouble at all counts as a miss."""

import contextlib
import hashlib
import os
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs

_DIGEST_BYTES = hashlib.sha256().digest_size
#: Only files with this prefix are ever deleted, as the user may name a folder that holds others.
_PREFIX = "poolsmith-"


@dataclass(frozen=True)
class DiskCache:
    folder: Path
    most_bytes: int = 64 << 20
    most_entries: int = 2048

    @staticmethod
    def default() -> "DiskCache":
        chosen = os.environ.get("POOLSMITH_CACHE_DIR")
        return DiskCache(
            Path(os.path.expanduser(chosen or platformdirs.user_cache_dir("poolsmith")))
        )

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            # Opening a pipe would otherwise wait for a writer.
            with open(
                path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)
            ) as file:
                status = os.fstat(file.fileno())
                if not _is_private(status) or status.st_size > self.most_bytes:
                    return None
                digest, code = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        if digest != _digest(key, code):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # The least recently used go first.
        return code

    def put(self, key: str, code: bytes) -> None:
        with contextlib.suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            handle, draft = tempfile.mkstemp(dir=self.folder, prefix=_PREFIX, suffix=".bin")
            try:
                with os.fdopen(handle, "wb") as file:
                    file.write(_digest(key, code) + code)
                os.replace(draft, self._path(key))
            finally:
                Path(draft).unlink(missing_ok=True)
            self._trim()

    def _path(self, key: str) -> Path:
        return self.folder / f"{_PREFIX}{key}.bin"

    def _trim(self) -> None:
        with os.scandir(self.folder) as listing:
            ours = [e for e in listing if e.name.startswith(_PREFIX) and e.name.endswith(".bin")]
        ours.sort(key=lambda entry: entry.stat().st_mtime_ns, reverse=True)
        total = 0
        for number, entry in enumerate(ours):
            total += entry.stat().st_size
            if total > self.most_bytes or number >= self.most_entries:
                os.unlink(entry)


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _is_private(status: os.stat_result) -> bool:
    """An entry is code that will run, so nobody else may have written it."""
    return (
        stat.S_ISREG(status.st_mode)
        and status.st_uid == os.geteuid()
        and not status.st_mode & 0o022
    )
