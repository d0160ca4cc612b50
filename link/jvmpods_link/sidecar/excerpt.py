"""The start and the end of a JVM's output, which is where the cause of a failed boot is.

It has only whole lines, since half a secret would not be masked.
"""

from __future__ import annotations

_HEAD = 1000
_TAIL = 1500
_UNCAUGHT = b'Exception in thread "main" '
_LONGEST_EXCEPTION = 400
_GAP = b"\n[...]\n"


class Excerpt:
    def __init__(self) -> None:
        self._head = b""
        self._tail = b""
        self._cut = False
        self._exception = b""
        """Its first line, which a long stack trace would push out of the tail."""

    def add(self, data: bytes) -> None:
        recent = self._tail if self._cut else self._head + self._tail
        _, found, after = (recent + data).rpartition(_UNCAUGHT)
        if found:
            line = after.partition(b"\n")[0]
            fits = len(line) <= _LONGEST_EXCEPTION
            self._exception = found + (line if fits else line[:_LONGEST_EXCEPTION].partition(b":")[0])
        room = _HEAD - len(self._head)
        self._head += data[:room]
        rest = self._tail + data[room:]
        self._cut = self._cut or len(rest) > _TAIL
        self._tail = rest[-_TAIL:]

    @property
    def thrown(self) -> str:
        return self._exception.removeprefix(_UNCAUGHT).decode(errors="replace").strip()

    def text(self) -> str:
        parts = [self._head + self._tail]
        if self._cut:
            parts = [self._head.rpartition(b"\n")[0], self._tail.partition(b"\n")[2]]
            if not any(self._exception in part for part in parts):
                parts.insert(1, self._exception)
        return _GAP.join(parts).decode(errors="replace").strip()
