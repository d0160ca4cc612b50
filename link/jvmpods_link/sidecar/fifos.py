"""FIFOs in the folder that the two containers share. None of their uses ever blocks."""

from __future__ import annotations

import contextlib
import os

from jvmpods_link.transport.poller import Poller


def make_fifo(path: str, access: int) -> int:
    # Opened before it gets its name, so that the entrypoint never finds it without this end. Never through a
    # link, which the task's container could have put there to read the sidecar's token.
    os.mkfifo(f"{path}.new", 0o666)
    fd = os.open(f"{path}.new", access | os.O_NONBLOCK | os.O_NOFOLLOW)
    os.rename(f"{path}.new", path)
    return fd


class FifoWriter:
    """Keeps what the FIFO has no room for."""

    def __init__(self, path: str) -> None:
        # Read-write, so that there need be no reader yet.
        self._fd: int | None = make_fifo(path, os.O_RDWR)
        self._waiting = bytearray()

    def write(self, data: bytes) -> None:
        self._waiting += data
        self._flush()

    def watch(self, poller: Poller) -> None:
        if self._waiting and self._fd is not None:
            poller.on_writable(self._fd, self._flush)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _flush(self) -> None:
        if self._fd is not None:
            with contextlib.suppress(BlockingIOError):
                del self._waiting[: os.write(self._fd, self._waiting)]
