"""Thread dumps, at the operator's request and at a task's time limit.

The JVM prints one to its stdout, which takes it to the task log. A request also gets a copy, as reports.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from jvmpods_link.protocol.constants import DUMP_TIMEOUT, LAST_DUMP_TIMEOUT
from jvmpods_link.protocol.messages import MAX_PAYLOAD, Channel, Frame, Report
from jvmpods_link.sidecar.dump_filter import DumpFilter
from jvmpods_link.sidecar.jvm import Jvm

_PART = MAX_PAYLOAD // 8
"""JSON may need six bytes for one."""
_DEADLOCK_TIMEOUT = 1.0
"""Seconds after the last thread, for a JVM that does not end its dump with the heap's summary."""
_REFUSED = "it does not print its threads on SIGQUIT. That takes a HotSpot JVM, without -Xrs"
_SILENT = (
    f"it printed no dump within {DUMP_TIMEOUT:g} s. It may be frozen or collecting garbage, or its output "
    "may be waiting for the worker. A late dump still reaches the task log"
)


class ThreadDumps:
    def __init__(self, jvm: Jvm, send: Callable[[Frame], object]) -> None:
        self._jvm = jvm
        self._send = send
        self._dump: DumpFilter | None = None
        self._deadline = math.inf
        self._requests: list[str] = []
        self._stop: Callable[[], None] | None = None
        self._stopping = False

    def request(self, request: str) -> None:
        self._requests.append(request)
        self._begin(DUMP_TIMEOUT)

    def forget_requests(self) -> None:
        """They end with their connection. The next may be to an operator that knows no dumps."""
        self._requests.clear()

    def before_stop(self, stop: Callable[[], None]) -> None:
        """Call `stop` once the dump has been read, or is overdue. Only the first call counts."""
        if not self._stopping:
            self._stopping, self._stop = True, stop
            self._begin(LAST_DUMP_TIMEOUT)

    def take(self, channel: Channel, data: bytes) -> None:
        if self._dump is not None and channel is Channel.STDOUT:
            self._dump.add(data)

    def advance(self) -> None:
        if (dump := self._dump) is None:
            return
        if dump.threads_listed:
            self._deadline = min(self._deadline, time.monotonic() + _DEADLOCK_TIMEOUT)
        if not (dump.complete or self._jvm.dump_refused or time.monotonic() >= self._deadline):
            return
        self._dump, self._deadline = None, math.inf
        while self._requests:
            self._answer(self._requests.pop(), dump)
        if (stop := self._stop) is not None:
            self._stop = None
            stop()

    def _begin(self, timeout: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + timeout)
        if self._dump is None:
            self._dump = DumpFilter()
            self._jvm.dump_threads()

    def _answer(self, request: str, dump: DumpFilter) -> None:
        if not dump.threads_listed:
            self._send(Report({"dump": request, "error": _REFUSED if self._jvm.dump_refused else _SILENT}))
            return
        for start in range(0, len(dump.text), _PART):
            # Latin-1 keeps the bytes of a character that is split between two parts.
            part = dump.text[start : start + _PART].decode("latin-1")
            self._send(Report({"dump": request, "part": part, "more": start + _PART < len(dump.text)}))
