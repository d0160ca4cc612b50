"""A cheap identity for a JAR: its size and a hash of its central directory, which has each entry's CRC."""

from __future__ import annotations

import hashlib
import os
import struct

_END_MARK = b"PK\x05\x06"
_END = struct.Struct("<12xII2x")
_LONGEST_COMMENT = 0xFFFF
_ZIP64 = 0xFFFFFFFF


def fingerprint(path: str) -> str:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        tail_start = max(0, size - _END.size - _LONGEST_COMMENT)
        file.seek(tail_start)
        file.seek(_directory_start(file.read(), tail_start))
        return f"{size}-{hashlib.file_digest(file, 'sha256').hexdigest()[:24]}"


def _directory_start(tail: bytes, tail_start: int) -> int:
    """Return an offset at or before the central directory: 0, and so the whole file, when in doubt."""
    mark = tail.rfind(_END_MARK)
    if mark < 0 or len(tail) - mark < _END.size:
        return 0
    length, offset = _END.unpack_from(tail, mark)
    if _ZIP64 in (length, offset) or length == 0 or offset + length > tail_start + mark:
        return 0
    return int(offset)
