"""Sends the JARs that the operator asks for, while the launch goes on listening."""

from __future__ import annotations

import time
from collections.abc import Iterable

from jvmpods_api.reasons import Failure, Finding, Reason
from jvmpods_link.background import Background
from jvmpods_link.poller import Poller
from jvmpods_link.relay_address import Refused, RelayAddress
from jvmpods_link.transfer import upload

_CROSSING_TIME = 1.0
"""A request that comes this soon after an upload was sent before the operator had that upload."""


class Uploads:
    """The operator keeps asking for what it lacks, so a failed upload needs no repeat of its own."""

    def __init__(self, paths: dict[str, str], address: RelayAddress, poller: Poller) -> None:
        self._paths = paths
        self._address = address
        self._poller = poller
        self._ended_at: dict[str, float] = {}
        self._running: Background[None] | None = None

    def ask(self, digests: Iterable[str]) -> None:
        horizon = time.monotonic() - _CROSSING_TIME
        due = [key for key in digests if key in self._paths and self._ended_at.get(key, horizon) <= horizon]
        if due and self._running is None:
            self._running = Background(lambda: self._send(due), self._poller)

    def trouble(self) -> Finding | None:
        """Return why the uploads that have just ended failed, if they did."""
        if self._running is None or not self._running.done:
            return None
        ended, self._running = self._running, None
        try:
            ended.result()
        except FileNotFoundError as error:
            raise Failure(Reason.JAR_MISMATCH, f"{error.filename} went before it could be sent.") from None
        except OSError as error:
            if isinstance(error, Refused) and error.status == 422:
                raise Failure(Reason.JAR_MISMATCH, f"A deploy replaced a JAR: {error}.") from None
            return Finding(Reason.RELAY_UNREACHABLE, f"Cannot send the JARs: {error}. Trying again.")
        return None

    def _send(self, digests: list[str]) -> None:
        for digest in digests:
            try:
                upload(self._address, self._paths[digest], digest)
            finally:
                self._ended_at[digest] = time.monotonic()
