"""The start and the end of a JVM's output, which is where the cause of a failed boot stands."""

from __future__ import annotations

_HEAD = 1000
_TAIL = 1500


class Excerpt:
    def __init__(self) -> None:
        self._head = b""
        self._tail = b""
        self._cut = False

    def add(self, data: bytes) -> None:
        room = _HEAD - len(self._head)
        self._head += data[:room]
        rest = self._tail + data[room:]
        self._cut = self._cut or len(rest) > _TAIL
        self._tail = rest[-_TAIL:]

    def text(self) -> str:
        gap = b"\n[...]\n" if self._cut else b""
        return (self._head + gap + self._tail).decode(errors="replace").strip()
