"""One message between a JVM and Airflow, which the sidecar of a durable task keeps whole.

It is a length and then msgpack: `[id, body, ...]`.
"""

from __future__ import annotations

import contextlib
import mmap
import tempfile
from typing import IO, TypeVar

import msgspec

T = TypeVar("T")

_LENGTH_SIZE = 4


class Body(msgspec.Struct):
    """What the sidecar needs. msgspec steps over the rest, such as a large XCom, without a copy."""

    type: str | None = None
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    key: str | None = None


class _Frame(msgspec.Struct, array_like=True):
    id: int
    body: msgspec.Raw = msgspec.Raw()


class Message:
    def __init__(self, folder: str, in_memory: int = 4096) -> None:
        self.size = 0
        self._length = b""
        self._in_memory = in_memory
        self._file: IO[bytes] = tempfile.SpooledTemporaryFile(in_memory, dir=folder)  # noqa: SIM115

    @property
    def complete(self) -> bool:
        return len(self._length) == _LENGTH_SIZE and self.size == _LENGTH_SIZE + int.from_bytes(self._length)

    def feed(self, data: bytes) -> bytes:
        """Take what belongs to this message, and return the rest."""
        self._length += data[: _LENGTH_SIZE - len(self._length)]
        known = len(self._length) == _LENGTH_SIZE
        wanted = _LENGTH_SIZE + int.from_bytes(self._length) - self.size if known else len(data)
        self.append(data[:wanted])
        return data[wanted:]

    def append(self, data: bytes) -> None:
        self._file.seek(self.size)
        self.size += self._file.write(data)

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def head(self) -> tuple[int | None, Body]:
        """The id is None if it is not a message of the SDK, which Airflow will say."""
        request_id, body = self._decode(Body)
        return request_id, body or Body()

    def body(self, kind: type[T]) -> T | None:
        """Return None if it has another shape."""
        return self._decode(kind)[1]

    def close(self) -> None:
        self._file.close()

    def _decode(self, kind: type[T]) -> tuple[int | None, T | None]:
        self._file.flush()
        small = self.size <= self._in_memory
        data = self.read(0, self.size) if small else mmap.mmap(self._file.fileno(), 0, prot=mmap.PROT_READ)
        request_id, body = None, None
        with contextlib.suppress(ValueError, RecursionError, msgspec.DecodeError):
            frame = msgspec.msgpack.decode(memoryview(data)[_LENGTH_SIZE:], type=_Frame)
            request_id = frame.id
            body = msgspec.msgpack.decode(frame.body, type=kind)
        return request_id, body
