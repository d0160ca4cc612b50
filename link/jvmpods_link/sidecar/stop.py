"""Stopping a JVM: TERM at the first request, and KILL when the shortest grace has run out."""

from __future__ import annotations

import math
import time

from jvmpods_link.protocol.constants import Cause
from jvmpods_link.sidecar.jvm import Jvm


class Stop:
    def __init__(self, jvm: Jvm) -> None:
        self.cause: Cause | None = None
        """The first."""
        self.detail = ""
        self.kill_at = math.inf
        self._jvm = jvm
        self._requested_at = 0.0

    def request(self, cause: Cause, detail: str, grace: float) -> None:
        if self._jvm.ended:
            return
        if self.cause is None:
            self.cause, self.detail, self._requested_at = cause, detail, time.monotonic()
            self._jvm.terminate()
        self.kill_at = min(self.kill_at, self._requested_at + grace)

    def advance(self) -> None:
        if self.cause is None or self._jvm.ended:
            return
        if time.monotonic() >= self.kill_at:
            self._jvm.kill()
        self._jvm.advance()
