"""One WebSocket connection to the relay: a blocking handshake, then non-blocking messages."""

from __future__ import annotations

import binascii
import os
import ssl
from collections import deque
from collections.abc import Iterator

from jvmpods_link.protocol.constants import LINK_PATH
from jvmpods_link.transport.http_client import request_head
from jvmpods_link.transport.relay_address import Refused, RelayAddress
from jvmpods_link.transport.tls import DIAL_TIMEOUT
from jvmpods_link.transport.websocket_frames import BINARY, CLOSE, PING, PONG, Unwrapper, wrap

_TLS_RECORD = 16 * 1024
_READS_PER_TURN = 16
_REFUSAL_LIMIT = 2000


class WebSocket:
    def __init__(self, address: RelayAddress, opened: ssl.SSLSocket | None = None) -> None:
        """`opened` is an idle HTTP connection to that address, which spares a TLS handshake."""
        self._unsent: deque[bytes | memoryview] = deque()
        self._unwrapper = Unwrapper()
        self._socket = opened or address.connect()
        try:
            self._socket.settimeout(DIAL_TIMEOUT)
            self._socket.sendall(_request(address))
            self._unwrapper.feed(_await_upgrade(self._socket))
        except BaseException:
            self._socket.close()
            raise
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    @property
    def congested(self) -> bool:
        return bool(self._unsent)

    def send(self, payload: bytes, opcode: int = BINARY) -> None:
        self._unsent.append(wrap(opcode, payload, from_client=True))
        self.flush()

    def ping(self) -> None:
        self.send(b"", PING)

    def flush(self) -> None:
        try:
            while self._unsent:
                sent = self._socket.write(self._unsent[0])
                if sent < len(data := self._unsent.popleft()):
                    self._unsent.appendleft(memoryview(data)[sent:])
        except (ssl.SSLWantWriteError, ssl.SSLWantReadError):
            pass

    def receive(self) -> Iterator[bytes]:
        """Give the messages that have arrived, and then raise `OSError` if the connection has ended."""
        ended: OSError | None = None
        try:
            for _ in range(_READS_PER_TURN):
                # A whole TLS record at most, so none is left half read where `poll` cannot see it.
                if not (data := self._socket.read(_TLS_RECORD)):
                    raise ConnectionError("the relay closed the connection")
                self._unwrapper.feed(data)
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError as error:
            ended = error
        for opcode, payload in self._unwrapper.messages():
            if opcode == BINARY:
                yield payload
            elif opcode == PING:
                self.send(payload, PONG)
            elif opcode == CLOSE:
                reason = payload[2:].decode(errors="replace") or int.from_bytes(payload[:2])
                raise ConnectionError(f"the relay closed the connection: {reason}")
        if ended:
            raise ended

    def close(self) -> None:
        self._socket.close()


def _request(address: RelayAddress) -> bytes:
    headers = {
        "Host": address.host,
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": binascii.b2a_base64(os.urandom(16), newline=False).decode(),
        **address.headers(),
    }
    return request_head("GET", LINK_PATH, headers)


def _await_upgrade(socket: ssl.SSLSocket) -> bytes:
    """Return what came after the relay's consent, or raise its refusal."""
    received = b""
    while data := socket.recv(_TLS_RECORD):
        received += data
        head, ended, rest = received.partition(b"\r\n\r\n")
        if not ended and len(head) < _TLS_RECORD:
            continue
        status = head.removeprefix(b"HTTP/1.1 ")[:3]
        if not (ended and status.isdigit()):
            raise ConnectionError(f"the relay's handshake is not valid: {head[:80]!r}")
        if status == b"101":
            return rest
        length = head.lower().partition(b"\r\ncontent-length:")[2].partition(b"\r\n")[0].strip()
        if len(rest) >= min(int(length) if length.isdigit() else 0, _REFUSAL_LIMIT):
            raise Refused(int(status), rest[:_REFUSAL_LIMIT].decode(errors="replace"))
    raise ConnectionError("the relay closed the connection during the handshake")
