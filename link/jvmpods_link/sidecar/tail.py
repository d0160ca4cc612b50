"""The end of a job's output, in which the cause of its failure is looked for."""

from __future__ import annotations

import re
import struct
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator

from jvmpods_link.protocol.messages import Channel

Chunk = tuple[float, Channel, bytes]
"""It begins with its age in seconds."""

_MOST_BYTES = 384 * 1024
"""For each stream, so that a flood on one does not push an exception out of the other."""
_OVERHEAD = 64
_HEADER = struct.Struct("!fBI")
_END_OF_LINE = re.compile(rb"[\r\n]")


class Tail:
    def __init__(self) -> None:
        self._chunks: defaultdict[Channel, deque[tuple[int, float, bytes]]] = defaultdict(deque)
        self._sizes: Counter[Channel] = Counter()
        self._in_a_line: set[Channel] = set()
        self._count = 0

    def add(self, channel: Channel, data: bytes, now: float) -> None:
        chunks, self._count = self._chunks[channel], self._count + 1
        chunks.append((self._count, now, data))
        self._sizes[channel] += len(data) + _OVERHEAD
        while self._sizes[channel] > _MOST_BYTES:
            self._sizes[channel] -= len(chunks.popleft()[2]) + _OVERHEAD
            self._in_a_line.add(channel)

    def chunks(self, now: float) -> Iterator[Chunk]:
        """It leaves out a line that may have lost its start, since half a secret would not be masked."""
        in_a_line = set(self._in_a_line)
        kept = sorted((*chunk, channel) for channel, chunks in self._chunks.items() for chunk in chunks)
        for _, time, data, channel in kept:
            if channel not in in_a_line:
                yield now - time, channel, data
            elif end := _END_OF_LINE.search(data):
                in_a_line.remove(channel)
                yield now - time, channel, data[end.end() :]


def encode(chunks: Iterable[Chunk]) -> bytes:
    return b"".join(_HEADER.pack(age, channel, len(data)) + data for age, channel, data in chunks)


def decode(encoded: bytes) -> Iterator[Chunk]:
    end = 0
    while (start := end + _HEADER.size) <= len(encoded):
        age, channel, size = _HEADER.unpack_from(encoded, end)
        end = start + size
        yield age, Channel(channel), encoded[start:end]
