"""What the JVM has written, on its way into the session. What the window cannot take waits on the disk."""

from __future__ import annotations

import itertools
import os
import struct
from collections.abc import Iterable, Iterator

from jvmpods_link.protocol.messages import Channel
from jvmpods_link.protocol.session import Session

_HEADER = struct.Struct("=BI")


class Outbox:
    def __init__(self, session: Session, path: str) -> None:
        self.paused = False
        """While it is, nothing goes into the session."""
        self._session = session
        self._first: Iterator[tuple[Channel, bytes]] | None = None
        self._path = path
        self._file: int | None = None
        self._start = self._end = 0

    @property
    def size(self) -> int:
        """The bytes on the disk."""
        return self._end

    @property
    def writable(self) -> bool:
        """Whether a write would go straight into the session."""
        return self._open and not (self._end or self._first)

    @property
    def drained(self) -> bool:
        return self._session.drained and not (self._end or self._first)

    @property
    def _open(self) -> bool:
        return self._session.writable and not self.paused

    def put_back(self, output: Iterable[tuple[Channel, bytes]]) -> None:
        """It goes before all that waits."""
        self._first = itertools.chain(output, self._first or ())

    def write(self, channel: Channel, data: bytes) -> None:
        if self.writable:
            self._session.write(channel, data)
            return
        if self._file is None:
            self._file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            os.unlink(self._path)
        record = memoryview(_HEADER.pack(channel, len(data)) + data)
        while record:
            written = os.pwrite(self._file, record, self._end)
            self._end, record = self._end + written, record[written:]

    def refill(self) -> None:
        """Move into the session what its window has room for."""
        while self._first and self._open:
            if (output := next(self._first, None)) is None:
                self._first = None
            else:
                self._session.write(*output)
        while self._file is not None and self._end and self._open:
            channel, length = _HEADER.unpack(os.pread(self._file, _HEADER.size, self._start))
            self._session.write(Channel(channel), os.pread(self._file, length, self._start + _HEADER.size))
            self._start += _HEADER.size + length
            if self._start == self._end:
                self._start = self._end = 0
                os.ftruncate(self._file, 0)
