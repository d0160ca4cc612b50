"""Small results that outlast a process. A disk that cannot keep them costs only the work of redoing them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import tempfile
import time
from pathlib import Path

LIFETIME = 24 * 3600
_SWEEP_INTERVAL = 600


def recall(key: str) -> tuple[bytes, float] | None:
    """Return what was kept, and its age in seconds. A crash may have left a file empty or cut short."""
    with contextlib.suppress(OSError), (_folder() / key).open("rb") as file:
        age = time.time() - os.fstat(file.fileno()).st_mtime
        checksum, _, value = file.read().partition(b"\n")
        if age < LIFETIME and checksum == _checksum(value):
            return value, age
    return None


def keep(key: str, value: bytes) -> None:
    with contextlib.suppress(OSError):
        folder = _folder()
        partial = folder / f"{key}.{os.getpid()}"
        partial.write_bytes(_checksum(value) + b"\n" + value)
        partial.replace(folder / key)
        _sweep(folder)


def _checksum(value: bytes) -> bytes:
    return hashlib.sha256(value).hexdigest().encode()


def _sweep(folder: Path) -> None:
    """Seldom: a new bundle keeps an entry for each of its JARs, and each job has a process of its own."""
    last = folder / ".swept"
    if last.exists() and time.time() - last.stat().st_mtime < _SWEEP_INTERVAL:
        return
    last.touch()
    for entry in list(os.scandir(folder)):
        if time.time() - entry.stat().st_mtime > LIFETIME:
            os.unlink(entry)


def _folder() -> Path:
    # The 2 is the format's, since workers of two releases may share a machine.
    folder = Path(tempfile.gettempdir(), f"jvmpods-cache-2-{os.getuid()}")
    # A cleaner may have removed the parent since Python chose it.
    for each in (folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = folder.lstat()
    # Whoever could write here could put Dags into Airflow.
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not this user's alone")
    return folder
