"""Gets a JAR from an address onto the worker, once for each version of it."""

from __future__ import annotations

import hashlib
import os
import re
import time
import zipfile
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol

from structlog.typing import FilteringBoundLogger

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.jars import download_cache
from jvmpods_coordinator.jars.describe import Fetched
from jvmpods_coordinator.jars.download_cache import DownloadCache
from jvmpods_coordinator.jars.manifest import UNREADABLE

PAUSES = (0.5, 2.0, 5.0)
_ZIP = b"PK\x03\x04"
_LAUNCH_SCRIPT = b"#!"
"""Spring Boot can put one before a JAR."""


class Interrupted(Exception):
    """Another attempt may succeed. The text holds no secret."""


class Body(NamedTuple):
    version: str
    """A word that changes whenever the bytes do. It is empty if the server gives no such thing."""
    size: int | None
    blocks: Iterable[bytes]


class Source(Protocol):
    """Its methods raise `Interrupted` or `LaunchError`."""

    shown: str
    """The address, without a password or a query."""
    key: str
    """A hash of all that chooses the file."""

    def version(self) -> str: ...

    def open(self) -> AbstractContextManager[Body]: ...


def download(source: Source, name: str, pinned: str | None, log: FilteringBoundLogger) -> Fetched:
    """The file stays open for as long as this process lives, so no cleaner can take it before it is sent."""
    try:
        with download_cache.download_cache() as cache:
            file, sha256 = _with_retries(lambda: _Attempt(source, pinned, cache, log).run(), source, log)
        with file:
            path = f"/proc/self/fd/{os.dup(file.fileno())}"
    except OSError as error:
        message = f"The worker cannot store {source.shown}: {error.strerror}. Make room, or set TMPDIR."
        raise LaunchError(Reason.JAR_UNAVAILABLE, message) from None
    stem = re.sub(r"[^\w.+-]", "_", re.sub(r"(?i)\.jar$", "", name), flags=re.ASCII)[:100] or "download"
    return Fetched(sha256, path, stem if stem.endswith((".war", ".zip")) else f"{stem}.jar")


def _with_retries(
    attempt: Callable[[], tuple[BinaryIO, str]], source: Source, log: FilteringBoundLogger
) -> tuple[BinaryIO, str]:
    pauses = iter(PAUSES)
    while True:
        try:
            return attempt()
        except Interrupted as error:
            message = f"Cannot fetch {source.shown}: {str(error).rstrip('.')}."
        if (pause := next(pauses, None)) is None:
            cure = "Check the address, its server, and the worker's way to it."
            raise LaunchError(Reason.JAR_UNAVAILABLE, f"{message} {cure}")
        log.warning(f"{message} Trying again.")
        time.sleep(pause)


class _Attempt(NamedTuple):
    source: Source
    pinned: str | None
    cache: DownloadCache
    log: FilteringBoundLogger

    def run(self) -> tuple[BinaryIO, str]:
        source, cache = self.source, self.cache
        with cache.turn(source.key) as show_progress:
            version, sha256 = ("", self.pinned) if self.pinned else cache.latest(source.key)
            if (self.pinned or (version and source.version() == version)) and (file := cache.open(sha256)):
                return self._had(file, sha256)
            with source.open() as body:
                # Some servers tell the version only with the body, which then need not be read.
                if version and body.version == version and (file := cache.open(sha256)):
                    return self._had(file, sha256)
                file, sha256 = self._store(body, show_progress)
            cache.note_latest(source.key, body.version, sha256)
        hint = "" if body.version or self.pinned else " Its server names no version, so pin it to keep it."
        self.log.info(f"Fetched {source.shown}#sha256={sha256}, of {_size(file):,} bytes.{hint}")
        return file, sha256

    def _had(self, file: BinaryIO, sha256: str) -> tuple[BinaryIO, str]:
        self.log.info(f"This worker has {self.source.shown}#sha256={sha256} already.")
        return file, sha256

    def _store(self, body: Body, show_progress: Callable[[], None]) -> tuple[BinaryIO, str]:
        self._check_size(body.size or 0)
        hashing = hashlib.sha256()
        with self.cache.new_file() as (file, keep):
            for block in body.blocks:
                if not file.tell():
                    self._check_start(block)
                file.write(block)
                hashing.update(block)
                self._check_size(file.tell())
                show_progress()
            file.flush()
            if body.size == 0:
                raise self._no_jar("an empty file")
            if body.size not in (None, file.tell()) or (body.size is None and not _is_whole(file)):
                raise Interrupted(f"the download broke off after {_size(file):,} bytes")
            if body.size is not None and not _is_whole(file):
                raise self._no_jar("a damaged archive")
            if self.pinned not in (None, sha256 := hashing.hexdigest()):
                raise LaunchError(
                    Reason.INVALID_CONFIG,
                    f"The checksum of {self.source.shown} is {sha256}, and not {self.pinned}. If you trust "
                    "the file that is there now, put its checksum after #sha256=.",
                )
            keep(sha256)
            return file, sha256

    def _check_start(self, block: bytes) -> None:
        if not any(mark.startswith(block[: len(mark)]) for mark in (_ZIP, _LAUNCH_SCRIPT)):
            is_page = re.search(rb"(?i)<(!doctype )?html", block[:1024])
            raise self._no_jar(
                "a page of HTML, such as one to log in on" if is_page else "another kind of file"
            )

    def _check_size(self, size: int) -> None:
        if size > download_cache.MAX_SIZE:
            message = f"{self.source.shown} is past the limit of {download_cache.MAX_SIZE:,} bytes."
            raise LaunchError(Reason.BUNDLE_TOO_LARGE, f"{message} Put it in the image, or on a volume.")

    def _no_jar(self, what: str) -> LaunchError:
        return LaunchError(
            Reason.INVALID_CONFIG,
            f"{self.source.shown} is not a JAR, but {what}. Give the address of the whole file itself, and "
            "`jar_conn_id` if it needs a login.",
        )


def _size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def _is_whole(file: BinaryIO) -> bool:
    """A fat JAR that is cut short can pass for the last JAR inside it, which starts further on."""
    try:
        with zipfile.ZipFile(file) as archive:
            first = min(entry.header_offset for entry in archive.infolist())
    except UNREADABLE:
        return False
    file.seek(0)
    return first == 0 or file.read(len(_ZIP)) != _ZIP
