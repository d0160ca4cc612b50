"""The part of WebSocket's framing (RFC 6455) that the link uses: whole messages, no extensions. No I/O.

wsproto would add half to the start of each JVM proxy and sidecar, and to their work for each byte.
"""

from __future__ import annotations

from collections.abc import Iterator

from jvmpods_link.protocol.messages import MAX_FRAME, ProtocolError

BINARY, CLOSE, PING, PONG = 0x2, 0x8, 0x9, 0xA

_FINAL = _MASKED = 0x80
_WIDTHS = {126: 2, 127: 8}
# A mask protects caches that read the stream. Our TLS ends in the relay alone, so there are none.
_BLANK_MASK = bytes(4)


def wrap(opcode: int, payload: bytes, *, from_client: bool) -> bytes:
    size = len(payload)
    code = size if size < 126 else 126 if size < 0x10000 else 127
    extended = size.to_bytes(_WIDTHS[code]) if code in _WIDTHS else b""
    flag, mask = (_MASKED, _BLANK_MASK) if from_client else (0, b"")
    return b"".join((bytes((_FINAL | opcode, flag | code)), extended, mask, payload))


class Unwrapper:
    """Finds the other side's messages in its bytes, however they are split."""

    def __init__(self, *, from_client: bool = False) -> None:
        self._bytes = bytearray()
        self._flag, self._mask_size = (_MASKED, len(_BLANK_MASK)) if from_client else (0, 0)

    def feed(self, data: bytes) -> None:
        self._bytes += data

    def messages(self) -> Iterator[tuple[int, bytes]]:
        """Yield each opcode and payload that is complete, or raise `ProtocolError`."""
        held = self._bytes
        while len(held) >= 2:
            opcode, size = held[0] ^ _FINAL, held[1] ^ self._flag
            if opcode not in (BINARY, CLOSE, PING, PONG) or size & _MASKED:
                raise ProtocolError(f"not a whole, binary WebSocket message from that side: {held[:2].hex()}")
            mask_at = 2 + _WIDTHS.get(size, 0)
            if len(held) < mask_at:
                return
            if mask_at > 2:
                size = int.from_bytes(held[2:mask_at])
            if size > MAX_FRAME:
                raise ProtocolError(f"a frame is longer than {MAX_FRAME} bytes")
            start = mask_at + self._mask_size
            if len(held) < start + size:
                return
            payload = bytes(memoryview(held)[start : start + size])
            if self._flag and (mask := held[mask_at:start]) != _BLANK_MASK:
                payload = _unmask(payload, mask)
            del held[: start + size]
            yield opcode, payload


def _unmask(payload: bytes, mask: bytearray) -> bytes:
    size = len(payload)
    return (int.from_bytes(payload) ^ int.from_bytes((mask * (size // 4 + 1))[:size])).to_bytes(size)
