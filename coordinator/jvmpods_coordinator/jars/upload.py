"""Sends the JARs and trees that the operator asks for, while the launch goes on listening."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_link.transport.background import Background
from jvmpods_link.transport.http_client import Client
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import Refused, RelayAddress
from jvmpods_link.transport.transfer import PARALLEL_TRANSFERS, FileError, upload, upload_blocks

if TYPE_CHECKING:
    from jvmpods_coordinator.files.pack import Packed

_CROSSING_TIME = 1.0
"""A request that comes this soon after an upload was sent before the operator had that upload."""


class Uploads:
    """The operator keeps asking for what it lacks, so a failed upload needs no repeat of its own."""

    def __init__(self, sources: Mapping[str, str | Packed], address: RelayAddress, poller: Poller) -> None:
        self._sources = sources
        self._address = address
        self._poller = poller
        self._ended_at: dict[str, float] = {}
        self._queued: list[str] = []
        self._running: dict[str, Background[None]] = {}
        self._idle: list[Client] = []

    def ask(self, digests: Iterable[str]) -> None:
        """Each request lists all that is wanted of this worker, and so replaces the one before."""
        horizon = time.monotonic() - _CROSSING_TIME
        self._queued = [
            key
            for key in digests
            if key in self._sources
            and key not in self._running
            and self._ended_at.get(key, horizon) <= horizon
        ]
        self._start_queued()

    def upload_problem(self) -> Diagnosis | None:
        """Start the next uploads, and return why those that have just ended failed, if they did."""
        diagnosis = None
        for digest in [key for key, running in self._running.items() if running.done]:
            self._ended_at[digest] = time.monotonic()
            diagnosis = _outcome(self._running.pop(digest), self._sources[digest]) or diagnosis
        if diagnosis:
            self._queued.clear()
        self._start_queued()
        return diagnosis

    def _start_queued(self) -> None:
        while self._queued and len(self._running) < PARALLEL_TRANSFERS:
            digest = self._queued.pop(0)
            client = self._idle.pop() if self._idle else Client(self._address)
            self._running[digest] = Background(partial(self._send, client, digest), self._poller)
        while self._idle and not self._queued:
            self._idle.pop().close()

    def _send(self, client: Client, digest: str) -> None:
        try:
            if isinstance(source := self._sources[digest], str):
                upload(client, source, digest)
            else:
                upload_blocks(client, source.blocks(), source.tree.size, digest)
        finally:
            if self._queued:
                self._idle.append(client)
            else:
                client.close()


def _outcome(ended: Background[None], path: str | Packed) -> Diagnosis | None:
    """A tree raises its own `LaunchError`, which names the file in it."""
    try:
        ended.result()
    except FileError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            raise LaunchError(Reason.JAR_MISMATCH, f"{path} went before it could be sent.") from None
        if isinstance(error.__cause__, EOFError):
            raise LaunchError(Reason.JAR_MISMATCH, f"A deploy replaced {path} while it was sent.") from None
        message = f"This worker cannot read {path}: {error}. Check the file's permissions and its volume."
        raise LaunchError(Reason.JAR_UNAVAILABLE, message) from None
    except OSError as error:
        if isinstance(error, Refused) and error.status == 422:
            raise LaunchError(Reason.JAR_MISMATCH, f"A deploy replaced a JAR or a file: {error}.") from None
        return Diagnosis(Reason.RELAY_UNREACHABLE, f"Cannot send the JARs or files: {error}. Trying again.")
    return None
