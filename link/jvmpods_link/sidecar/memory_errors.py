"""Whether a JVM has ended for lack of memory. Nothing that it prints has a say in that."""

from __future__ import annotations

import contextlib
import math
import os
import time

from jvmpods_link.protocol.constants import OOM_EXIT_CODE
from jvmpods_link.sidecar import jvm_options
from jvmpods_link.sidecar.fifos import make_fifo
from jvmpods_link.sidecar.usage import Usage
from jvmpods_link.transport.poller import Poller

_EXIT_FLAG = "-XX:+ExitOnOutOfMemoryError"
_HANDLER_TIME = 10.0
"""Seconds for the program's own handler. With no heap left, a JVM cannot even act on TERM."""


class MemoryErrors:
    """The sidecar's end of OutOfMemory.java."""

    def __init__(self, run_dir: str, usage: Usage) -> None:
        self._fifo = make_fifo(f"{run_dir}/handler", os.O_RDWR)
        self._usage = usage
        self._installed = False
        self._exhausted_at = math.inf

    def watch(self, poller: Poller) -> None:
        poller.on_readable(self._fifo, self._read)

    @property
    def overdue(self) -> bool:
        """Whether the JVM should have ended by now."""
        return time.monotonic() > self._exhausted_at + _HANDLER_TIME

    def handler_installed(self) -> bool:
        self._read()
        return self._installed

    def ended_jvm(self, code: int, options: list[str], *, scripted: bool) -> bool:
        """A start script may have added the flag to `options` unseen."""
        self._read()
        if self._exhausted_at < math.inf:
            return True
        # With the flag, HotSpot leaves without the GC log's last lines, which System.exit and halt do write.
        if code != OOM_EXIT_CODE or "heapAtExit" in self._usage.totals():
            return False
        return jvm_options.has_any(options, (_EXIT_FLAG,)) or (scripted and self._usage.has_gc_log)

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            signs = os.read(self._fifo, 2**16)
            self._installed |= b"+" in signs
            if b"!" in signs:
                self._exhausted_at = min(self._exhausted_at, time.monotonic())
