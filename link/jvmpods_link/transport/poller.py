"""One turn of an event loop. asyncio would cost each task more time and memory than all else here."""

from __future__ import annotations

import os
import select
import signal
from collections.abc import Callable

Callback = Callable[[], object]

_BROKEN = select.POLLHUP | select.POLLERR


class Poller:
    """Interest is declared anew before each `wait`, so it cannot drift from the state that it reflects."""

    def __init__(self) -> None:
        self._interest: dict[int, list[tuple[int, Callback]]] = {}
        self._wake_read, self._wake_write = os.pipe()
        os.set_blocking(self._wake_write, False)

    def on_readable(self, fd: int, callback: Callback) -> None:
        self._interest.setdefault(fd, []).append((select.POLLIN, callback))

    def on_writable(self, fd: int, callback: Callback) -> None:
        self._interest.setdefault(fd, []).append((select.POLLOUT, callback))

    def on_signal(self, number: int, callback: Callback) -> None:
        """Call back from the signal handler, and end the present wait. Only the main thread may ask."""
        signal.set_wakeup_fd(self._wake_write, warn_on_full_buffer=False)
        signal.signal(number, lambda *_: callback())

    def waker(self) -> int:
        """Return a descriptor, for the caller to close, to which another thread can write to end a wait."""
        return os.dup(self._wake_write)

    def wait(self, timeout: float) -> None:
        """Return after the first callbacks, or when the time is up."""
        self.on_readable(self._wake_read, lambda: os.read(self._wake_read, 4096))
        interest, self._interest = self._interest, {}
        poll = select.poll()
        for fd, callbacks in interest.items():
            poll.register(fd, sum({event for event, _ in callbacks}))
        for fd, happened in poll.poll(max(timeout, 0) * 1000):
            for event, callback in interest[fd]:
                if happened & (event | _BROKEN):
                    callback()

    def close(self) -> None:
        os.close(self._wake_read)
        os.close(self._wake_write)
