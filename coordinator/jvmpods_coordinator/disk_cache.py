"""Small results that outlast a process. A disk that cannot keep them costs only the work of redoing them."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from pathlib import Path

from jvmpods_coordinator.temp_folder import temp_root

LIFETIME = 24 * 3600
_SWEEP_INTERVAL = 600


def recall(key: str) -> tuple[bytes, float] | None:
    """Return what was kept, and its age in seconds."""
    with contextlib.suppress(OSError), (_folder() / key).open("rb") as file:
        age = time.time() - os.fstat(file.fileno()).st_mtime
        if age < LIFETIME:
            return file.read(), age
    return None


def keep(key: str, value: bytes) -> None:
    with contextlib.suppress(OSError):
        folder = _folder()
        partial = folder / f"{key}.{os.getpid()}"
        partial.write_bytes(value)
        partial.replace(folder / key)
        _sweep(folder)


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
    folder = Path(temp_root(), f"jvmpods-cache-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    # Whoever could write here could put Dags into Airflow.
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not this user's alone")
    return folder
