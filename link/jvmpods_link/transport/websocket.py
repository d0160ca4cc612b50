"""One WebSocket connection to the relay: a blocking handshake, then non-blocking messages."""

from __future__ import annotations

import base64
import os
import ssl
from collections import deque
from collections.abc import Iterator

from jvmpods_link.protocol.constants import LINK_PATH
from jvmpods_link.transport.http_client import upgrade
from jvmpods_link.transport.relay_address import RelayAddress
from jvmpods_link.transport.websocket_frames import BINARY, CLOSE, PING, PONG, Unwrapper, wrap

_TLS_RECORD = 16 * 1024
_READS_PER_TURN = 16


class WebSocket:
    def __init__(self, address: RelayAddress) -> None:
        self._unsent: deque[bytes | memoryview] = deque()
        self._unwrapper = Unwrapper()
        headers = {
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode("ascii"),
        }
        self._socket = address.connect()
        try:
            upgrade(self._socket, address, LINK_PATH, headers)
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
                reason = payload[2:].decode("utf-8", errors="replace") or int.from_bytes(payload[:2])
                raise ConnectionError(f"the relay closed the connection: {reason}")
        if ended:
            raise ended

    def close(self) -> None:
        self._socket.close()
