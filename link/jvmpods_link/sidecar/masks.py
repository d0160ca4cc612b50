"""What a durable task's workers have masked, kept in memory alone, so that each later one masks it too."""

from __future__ import annotations

from typing import Any

import msgspec

from jvmpods_link.sidecar.sdk_message import Message

MOST_BYTES = 8 * 1024 * 1024
REQUEST_ID = -1
"""No JVM uses it."""
_OVERHEAD = 128


class _Fields(msgspec.Struct):
    """Of a connection, a variable or a `MaskSecret`."""

    password: Any = None
    extra: Any = None
    key: Any = None
    name: Any = None
    value: Any = None


class Masks:
    def __init__(self) -> None:
        self._sealed: set[bytes] = set()
        self._unfinished = b""
        self._fetched: set[bytes] = set()
        self._size = 0

    @property
    def complete(self) -> bool:
        return self._size <= MOST_BYTES

    @property
    def sealed(self) -> bytes:
        return b"".join(line + b"\n" for line in self._sealed)

    @property
    def request(self) -> bytes:
        """Has a supervisor mask what the JVM has fetched. It decides on a variable by its key, as before."""
        if not self._fetched:
            return b""
        body = {"type": "MaskSecret", "value": list(map(msgspec.Raw, self._fetched))}
        frame = msgspec.msgpack.encode((REQUEST_ID, body))
        return len(frame).to_bytes(4) + frame

    def add_sealed(self, data: bytes) -> None:
        """From a job's worker, one on each line."""
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            self._add(self._sealed, line)

    def add_fetched(self, message: Message) -> None:
        if message.size > MOST_BYTES:
            self._size += message.size
        elif found := message.body(_Fields):
            name = found.key or found.name
            for value in (found.password, found.extra, {name: found.value} if name else found.value):
                if value:
                    self._add(self._fetched, msgspec.msgpack.encode(value))

    def holder_changed(self) -> None:
        self._unfinished = b""

    def _add(self, kept: set[bytes], item: bytes) -> None:
        if self.complete and item not in kept:
            kept.add(item)
            self._size += len(item) + _OVERHEAD
