"""Where a line that is too long may be cut."""

from __future__ import annotations


def start_of_character(data: bytes | bytearray, index: int) -> int:
    """Return where the UTF-8 character with that byte starts, or `index` if the bytes are no UTF-8."""
    return next((at for at in range(index, max(index - 4, -1), -1) if data[at] & 0xC0 != 0x80), index)
