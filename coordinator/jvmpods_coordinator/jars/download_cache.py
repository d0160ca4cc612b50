"""The JARs that a worker has fetched, by SHA-256. Any of its files may be gone or damaged at any time."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from jvmpods_coordinator.jars.describe import sha256_of

MAX_SIZE = 2 * 2**30
LIFETIME = 7 * 24 * 3600
_PATIENCE = 5.0
"""Seconds without progress, after which a task stops waiting for another's download."""
_POLL_INTERVAL = 0.05
_ABANDONED_AFTER = 600


class DownloadCache:
    """A JAR `<sha256>.jar` has the time of its last use in `<sha256>.used`, so that its own times stay."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def open(self, sha256: str) -> BinaryIO | None:
        path = self._folder / f"{sha256}.jar"
        with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
            file = closing.enter_context(path.open("rb"))
            if sha256_of(path, "", os.fstat(file.fileno())) == sha256:
                self._mark_used(path)
                closing.pop_all()
                return file
        return None

    def latest(self, address_key: str) -> tuple[str, str]:
        """Return the version that the address last had and the SHA-256 of that, or two empty texts."""
        with contextlib.suppress(OSError, ValueError):
            version, sha256 = (self._folder / f"{address_key}.latest").read_text().split()
            return version, sha256
        return "", ""

    def note_latest(self, address_key: str, version: str, sha256: str) -> None:
        with contextlib.suppress(OSError):
            (self._folder / f"{address_key}.latest").write_text(f"{version} {sha256}")

    @contextlib.contextmanager
    def turn(self, address_key: str) -> Iterator[Callable[[], None]]:
        """Wait while another task fetches the address. That only saves work. Yields how to show progress."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._folder / f"{address_key}.lock").open("ab") as lock:
            seen, since = 0, time.monotonic()
            while not _try_to_lock(lock) and time.monotonic() - since < _PATIENCE:
                if seen != (seen := os.fstat(lock.fileno()).st_mtime_ns):
                    since = time.monotonic()
                time.sleep(_POLL_INTERVAL)
            yield lambda: os.utime(lock.fileno())

    @contextlib.contextmanager
    def new_file(self) -> Iterator[tuple[BinaryIO, Callable[[str], None]]]:
        """Yields a file, and how to keep it under its SHA-256. Only a file that is kept stays open."""
        path = self._folder / f"{os.urandom(8).hex()}.part"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.ExitStack() as discarding:
            discarding.callback(path.unlink, missing_ok=True)
            file = discarding.enter_context(path.open("x+b"))

            def keep(sha256: str) -> None:
                with contextlib.suppress(OSError):
                    self._mark_used(path.replace(self._folder / f"{sha256}.jar"))
                discarding.pop_all()
                self._trim()

            yield file, keep

    def _mark_used(self, jar: Path) -> None:
        with contextlib.suppress(OSError):
            jar.with_suffix(".used").touch()

    def _trim(self) -> None:
        """A task that uses a JAR has it open, so any may go."""
        found: dict[Path, os.stat_result] = {}
        for path in self._folder.glob("*"):
            with contextlib.suppress(OSError):
                found[path] = path.stat()
        used = {path: found.get(path.with_suffix(".used"), own).st_mtime for path, own in found.items()}
        room = MAX_SIZE
        for path in sorted(found, key=used.__getitem__, reverse=True):
            is_jar = path.suffix == ".jar"
            room -= found[path].st_size * is_jar
            lifetime = _ABANDONED_AFTER if path.suffix == ".part" else LIFETIME
            if (is_jar and room < 0) or time.time() - used[path] > lifetime:
                with contextlib.suppress(OSError):
                    path.unlink()


@contextlib.contextmanager
def download_cache() -> Iterator[DownloadCache]:
    """This user's, or one for this task alone if another user could put code into that."""
    folder = Path(tempfile.gettempdir(), f"jvmpods-jars-1-{os.getuid()}")
    # A cleaner may have removed the parent since Python chose it.
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        yield DownloadCache(folder)
        return
    with tempfile.TemporaryDirectory(prefix="jvmpods-jars-") as own:
        yield DownloadCache(Path(own))


def _try_to_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
