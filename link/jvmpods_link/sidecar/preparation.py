"""Getting the JARs: fetching those that are sent, and waiting for a volume to catch up."""

from __future__ import annotations

import threading
import time
from typing import NamedTuple

from jvmpods_link.protocol.constants import Cause
from jvmpods_link.sidecar.jars import Jar, first_mismatch, fix_time
from jvmpods_link.transport.http_client import Client
from jvmpods_link.transport.relay_address import RelayAddress
from jvmpods_link.transport.transfer import PARALLEL_TRANSFERS, FileError, download

_SYNC_TIMEOUT = 15.0
_PAUSE = 0.5


class NotPrepared(Exception):
    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


class Download(NamedTuple):
    sha256: str
    path: str
    name: str
    """For an error."""


def prepare(jars: list[Jar], address: RelayAddress) -> None:
    fetch_all([Download(jar["sha256"], jar["path"], jar["path"]) for jar in jars if "sha256" in jar], address)
    deadline = time.monotonic() + _SYNC_TIMEOUT
    while mismatch := first_mismatch(jars):
        if time.monotonic() >= deadline:
            raise NotPrepared(Cause.JAR_MISMATCH, mismatch)
        time.sleep(_PAUSE)


def fetch_all(files: list[Download], address: RelayAddress) -> None:
    # In the order in which the worker sends them.
    remaining = iter(files)
    errors: list[Exception] = []

    def work() -> None:
        try:
            with Client(address) as client:
                for file in remaining:
                    _fetch(client, file, errors)
        except Exception as error:
            errors.append(error)

    # Not a ThreadPoolExecutor: its threads would keep a dismissed sidecar from exiting.
    threads = [threading.Thread(target=work, daemon=True) for _ in files[:PARALLEL_TRANSFERS]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]


def _fetch(client: Client, file: Download, errors: list[Exception]) -> None:
    """Network faults are waited out: the operator ends the pod at the launch's deadline."""
    while not errors:
        try:
            download(client, file.sha256, file.path)
        except FileError as error:
            raise NotPrepared(Cause.JAR_TRANSFER, f"Cannot store {file.name}: {error}") from None
        except OSError:
            time.sleep(_PAUSE)
        else:
            fix_time(file.path)
            return
