"""The part of WebSocket's framing (RFC 6455) that the link uses: whole messages, no extensions. No I/O.

wsproto would add half to the start of each JVM proxy and sidecar, and to their work for each byte.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

from jvmpods_link.protocol.messages import MAX_FRAME, ProtocolError

BINARY, CLOSE, PING, PONG = 0x2, 0x8, 0x9, 0xA

_FINAL = _MASKED = 0x80
_WIDTHS = {126: 2, 127: 8}
_SHORT, _MEDIUM, _LONG = (struct.Struct(layout) for layout in ("!BB", "!BBH", "!BBQ"))
# A mask protects caches that read the stream. Our TLS ends in the relay alone, so there are none.
_BLANK_MASK = bytes(4)


def wrap(opcode: int, payload: bytes, *, from_client: bool) -> bytes:
    size = len(payload)
    flag, mask = (_MASKED, _BLANK_MASK) if from_client else (0, b"")
    if size < 126:
        return _SHORT.pack(_FINAL | opcode, flag | size) + mask + payload
    head, code = (_MEDIUM, 126) if size < 0x10000 else (_LONG, 127)
    return head.pack(_FINAL | opcode, flag | code, size) + mask + payload


class Unwrapper:
    """Finds the relay's messages in its bytes, however they are split."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def feed(self, data: bytes) -> None:
        self._bytes += data

    def messages(self) -> Iterator[tuple[int, bytes]]:
        """Yield each opcode and payload that is complete, or raise `ProtocolError`."""
        held = self._bytes
        while len(held) >= 2:
            opcode, size = held[0] ^ _FINAL, held[1]
            if opcode not in (BINARY, CLOSE, PING, PONG) or size & _MASKED:
                raise ProtocolError(f"not a whole, binary WebSocket message from a server: {held[:2].hex()}")
            start = 2 + _WIDTHS.get(size, 0)
            if len(held) < start:
                return
            if start > 2:
                size = int.from_bytes(held[2:start])
            if size > MAX_FRAME:
                raise ProtocolError(f"a frame is longer than {MAX_FRAME} bytes")
            if len(held) < start + size:
                return
            payload = bytes(memoryview(held)[start : start + size])
            del held[: start + size]
            yield opcode, payload
