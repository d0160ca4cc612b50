"""The runtime's end of a parse: answering Airflow ourselves, and listening in when a JVM does."""

from __future__ import annotations

import socket
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from jvmpods_link.protocol.messages import Channel, Data
from jvmpods_link.sidecar.excerpt import Excerpt

_RESULT = "DagFileParsingResult"
_LENGTH_SIZE = 4


class Addresses(NamedTuple):
    comm: tuple[str, int]
    logs: tuple[str, int]


def result_frame(file: str, import_errors: dict[str, str] | None = None) -> bytes:
    body: dict[str, Any] = {
        "type": _RESULT,
        "fileloc": file,
        "serialized_dags": [],
        "import_errors": import_errors,
    }
    return msgspec.msgpack.encode([0, body])


class Runtime:
    """Connects on first use, since an error raised before that is reported by Airflow itself."""

    def __init__(self, addresses: Addresses) -> None:
        self.result: bytes | None = None
        """The JVM's result frame, once it has passed."""
        self.good = False
        self.asked_airflow = False
        self.stderr = Excerpt()
        self._addresses = addresses
        self._unread = bytearray()

    @cached_property
    def sockets(self) -> tuple[socket.socket, socket.socket]:
        comm, logs = map(socket.create_connection, self._addresses)
        comm.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return comm, logs

    @property
    def mid_frame(self) -> bool:
        return bool(self._unread)

    def observe(self, record: Data) -> None:
        if record.channel is Channel.STDERR:
            self.stderr.add(record.payload)
        elif record.channel is Channel.COMM:
            self._unread += record.payload
            while len(self._unread) >= (end := _LENGTH_SIZE + int.from_bytes(self._unread[:_LENGTH_SIZE])):
                self._note(bytes(self._unread[_LENGTH_SIZE:end]))
                del self._unread[:end]

    def answer(self, frame: bytes, *, request_unread: bool) -> None:
        """Send a result, and stay for Airflow's reply as a JVM would."""
        comm, _ = self.sockets
        with comm.makefile("rb") as replies:
            if request_unread:
                replies.read(int.from_bytes(replies.read(_LENGTH_SIZE)))
            comm.sendall(len(frame).to_bytes(_LENGTH_SIZE) + frame)
            replies.read(int.from_bytes(replies.read(_LENGTH_SIZE)))

    def _note(self, frame: bytes) -> None:
        try:
            body: dict[str, Any] = dict(msgspec.msgpack.decode(frame)[1])
        except (msgspec.DecodeError, LookupError, TypeError, ValueError):
            return  # Airflow reports it.
        if body.get("type") != _RESULT:
            self.asked_airflow = True
        elif self.result is None:
            self.result, self.good = frame, not body.get("import_errors")
