"""One WebSocket connection to the relay: a blocking handshake, then non-blocking messages."""

from __future__ import annotations

import ssl
from collections import deque
from collections.abc import Iterator

from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import ProtocolError as WebSocketError

from jvmpods_link.contract import LINK_PATH
from jvmpods_link.frames import MAX_FRAME, ProtocolError
from jvmpods_link.relay_address import Refused, RelayAddress

_READ_SIZE = 16 * 1024
_READS_PER_TURN = 64
_REFUSAL_LIMIT = 2000


class WebSocket:
    def __init__(self, address: RelayAddress) -> None:
        self._protocol = WSConnection(ConnectionType.CLIENT)
        self._unsent: deque[bytes] = deque()
        self._partial = bytearray()
        self._socket = address.connect()
        try:
            self._shake_hands(address)
        except BaseException:
            self._socket.close()
            raise
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    @property
    def congested(self) -> bool:
        return bool(self._unsent)

    def send(self, message: bytes) -> None:
        self._send(events.BytesMessage(message))

    def ping(self) -> None:
        self._send(events.Ping())

    def flush(self) -> None:
        try:
            while self._unsent:
                sent = self._socket.send(self._unsent[0])
                if rest := self._unsent.popleft()[sent:]:
                    self._unsent.appendleft(rest)
        except (ssl.SSLWantWriteError, ssl.SSLWantReadError):
            pass

    def receive(self) -> Iterator[bytes]:
        """Yield the messages that have arrived; raise `OSError` once the connection has ended."""
        yield from self._messages()
        for _ in range(_READS_PER_TURN):
            try:
                # A whole TLS record at most, so none is left half read where `poll` cannot see it.
                data = self._socket.recv(_READ_SIZE)
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
                return
            if not data:
                raise ConnectionError("the relay closed the connection")
            self._protocol.receive_data(data)
            yield from self._messages()

    def close(self) -> None:
        self._socket.close()

    def _send(self, event: events.Event) -> None:
        self._unsent.append(self._protocol.send(event))
        self.flush()

    def _messages(self) -> Iterator[bytes]:
        for event in self._protocol.events():
            if isinstance(event, events.BytesMessage):
                self._partial += event.data
                if len(self._partial) > MAX_FRAME:
                    raise ProtocolError(f"a frame is longer than {MAX_FRAME} bytes")
                if event.message_finished:
                    message, self._partial = bytes(self._partial), bytearray()
                    yield message
            elif isinstance(event, events.Ping):
                self._send(event.response())
            elif isinstance(event, events.CloseConnection):
                raise ConnectionError(f"the relay closed the connection: {event.reason or event.code}")

    def _shake_hands(self, address: RelayAddress) -> None:
        headers = [(name.encode(), value.encode()) for name, value in address.headers().items()]
        request = events.Request(host=address.host, target=LINK_PATH, extra_headers=headers)
        self._socket.sendall(self._protocol.send(request))
        status, words = 0, b""
        while data := self._socket.recv(_READ_SIZE):
            try:
                self._protocol.receive_data(data)
            except WebSocketError as error:
                raise ConnectionError(f"the relay's handshake is not valid: {error}") from None
            for event in self._protocol.events():
                if isinstance(event, events.AcceptConnection):
                    return
                if isinstance(event, events.RejectConnection):
                    status = event.status_code
                elif isinstance(event, events.RejectData):
                    words += event.data
                    if event.body_finished or len(words) > _REFUSAL_LIMIT:
                        raise Refused(status, words[:_REFUSAL_LIMIT].decode(errors="replace"))
        raise ConnectionError("the relay closed the connection during the handshake")
