"""The slow way to the JARs: fetching those that are sent, and waiting for a volume to catch up."""

from __future__ import annotations

import errno
import os
import time

from jvmpods_link.contract import Cause
from jvmpods_link.relay_address import RelayAddress
from jvmpods_link.sidecar.jars import Jar, first_mismatch

_SYNC_PATIENCE = 15.0
_PAUSE = 0.5
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EIO)


class NotPrepared(Exception):
    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


def prepare(jars: list[Jar], address: RelayAddress) -> None:
    for jar in jars:
        if "sha256" in jar:
            _fetch(jar, address)
    deadline = time.monotonic() + _SYNC_PATIENCE
    while mismatch := first_mismatch(jars):
        if time.monotonic() >= deadline:
            raise NotPrepared(Cause.JAR_MISMATCH, mismatch)
        time.sleep(_PAUSE)


def _fetch(jar: Jar, address: RelayAddress) -> None:
    """Network faults are waited out: the operator ends the pod at the launch's deadline."""
    # Most pods fetch nothing, and http.client is slow to import.
    from jvmpods_link.transfer import download

    while True:
        try:
            os.makedirs(os.path.dirname(jar["path"]), 0o755, exist_ok=True)
            download(address, jar["sha256"], jar["path"])
        except OSError as error:
            if error.errno in _DISK_ERRORS:
                raise NotPrepared(Cause.JAR_TRANSFER, f"Cannot store {jar['path']}: {error}") from error
            time.sleep(_PAUSE)
        else:
            return
