"""The output that a worker has taken, but may not have saved if it dies now."""

from __future__ import annotations

import itertools
import shutil
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import IO

from jvmpods_link.protocol.constants import LONGEST_LINE, SAVE_TIME
from jvmpods_link.protocol.lines import start_of_character
from jvmpods_link.protocol.messages import MAX_PAYLOAD, Channel, Data

_MOST_BYTES = 4 * 1024 * 1024
_OVERHEAD = 256
_KEPT_OF_A_LINE = 2 * LONGEST_LINE
"""A worker has logged what comes before that much."""


class RecentOutput:
    """Invariant `no line is lost`: a line is forgotten only once a live worker has had it for `SAVE_TIME`."""

    def __init__(self, folder: str, shows_progress: Callable[[], bool]) -> None:
        """`shows_progress` says whether the worker logs a line up to its last carriage return."""
        self._shows_progress = shows_progress
        self._records: deque[tuple[float, Data]] = deque()
        self._size = 0
        self._line_starts: defaultdict[Channel, _LineStart] = defaultdict(lambda: _LineStart(folder))

    def acknowledged(self, records: list[Data], now: float) -> None:
        self._records += ((now, record) for record in records)
        self._size += sum(len(record.payload) + _OVERHEAD for record in records)
        self.forget(now - SAVE_TIME)

    def forget(self, until: float) -> None:
        while self._records and (self._records[0][0] <= until or self._size > _MOST_BYTES):
            _, record = self._records.popleft()
            self._size -= len(record.payload) + _OVERHEAD
            self._line_starts[record.channel].add(record.payload, self._shows_progress())

    def take(self) -> Iterator[tuple[Channel, bytes]]:
        starts = [
            zip(itertools.repeat(channel), start.take()) for channel, start in self._line_starts.items()
        ]
        records = [(record.channel, record.payload) for _, record in self._records]
        self._records.clear()
        self._line_starts.clear()
        self._size = 0
        return itertools.chain(*starts, records)


class _LineStart:
    """Of a line whose end is not forgotten yet. A worker logs a line only when it is whole."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file = self._new_file()

    def add(self, data: bytes, shows_progress: bool) -> None:
        logged = max(data.rfind(b"\n"), data.rfind(b"\r") if shows_progress else -1) + 1
        if logged:
            self._file.seek(0)
            self._file.truncate()
        self._file.write(data[logged:])
        if (size := self._file.tell()) > 2 * _KEPT_OF_A_LINE:
            self._keep_from(size - _KEPT_OF_A_LINE)

    def take(self) -> Iterator[bytes]:
        with self._file as file:
            file.seek(0)
            while data := file.read(MAX_PAYLOAD):
                yield data

    def _keep_from(self, offset: int) -> None:
        with self._file as old:
            self._file = self._new_file()
            old.seek(offset)
            old.seek(offset + start_of_character(old.read(4), 3))
            shutil.copyfileobj(old, self._file)

    def _new_file(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(MAX_PAYLOAD, dir=self._folder)
