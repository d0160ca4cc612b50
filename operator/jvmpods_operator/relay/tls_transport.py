"""An asyncio transport straight over a TLS socket.

asyncio's own keeps three buffers for each connection, which never shrink: most of what a task would cost
the operator. It also copies each byte twice more. An idle connection here holds no buffer at all.
"""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
from typing import Any

_RECORD = 16 * 1024
_RECORDS_PER_TURN = 16
_HIGH_WATER = 64 * 1024
_CLOSE_TIMEOUT = 30.0
_NOT_YET = (ssl.SSLWantReadError, ssl.SSLWantWriteError)


async def handshake(client: socket.socket, tls: ssl.SSLContext) -> ssl.SSLSocket:
    """Takes `client` over, and closes it on failure."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    with contextlib.ExitStack() as on_failure:
        with client:
            secure = tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
        on_failure.enter_context(secure)
        while True:
            try:
                secure.do_handshake()
            except ssl.SSLWantReadError:
                loop.add_reader(secure.fileno(), ready.set)
            except ssl.SSLWantWriteError:
                loop.add_writer(secure.fileno(), ready.set)
            else:
                on_failure.pop_all()
                return secure
            try:
                await ready.wait()
            finally:
                ready.clear()
                loop.remove_reader(secure.fileno())
                loop.remove_writer(secure.fileno())


class TlsTransport(asyncio.Transport):
    """Of a socket that is non-blocking and past its handshake."""

    def __init__(self, secure: ssl.SSLSocket, peer: object, protocol: asyncio.Protocol) -> None:
        super().__init__({"socket": secure, "peername": peer, "sslcontext": secure.context})
        self._loop = asyncio.get_running_loop()
        self._socket = secure
        self._protocol = protocol
        self._unsent = bytearray()
        self._writing_paused = self._closing = self._closed = False
        self._close_timer: asyncio.TimerHandle | None = None
        self.resume_reading()
        protocol.connection_made(self)

    def get_protocol(self) -> asyncio.Protocol:
        return self._protocol

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        assert isinstance(protocol, asyncio.Protocol)
        self._protocol = protocol

    def is_closing(self) -> bool:
        return self._closing

    def get_write_buffer_size(self) -> int:
        return len(self._unsent)

    def pause_reading(self) -> None:
        if not self._closing:
            self._loop.remove_reader(self._socket.fileno())

    def resume_reading(self) -> None:
        if not self._closing:
            self._loop.add_reader(self._socket.fileno(), self._read)

    def write(self, data: bytes | bytearray | memoryview[Any]) -> None:
        if self._closing:
            return
        if not self._unsent:
            data = memoryview(data)[self._send(data) :]
            if self._closed or not data:
                return
            self._loop.add_writer(self._socket.fileno(), self._flush)
        self._unsent += data
        if len(self._unsent) > _HIGH_WATER and not self._writing_paused:
            self._writing_paused = True
            self._protocol.pause_writing()

    def close(self) -> None:
        if self._closing:
            return
        self.pause_reading()
        self._closing = True
        if self._unsent:
            self._close_timer = self._loop.call_later(_CLOSE_TIMEOUT, self.abort)
        else:
            self._say_goodbye()

    def abort(self) -> None:
        self._end(None)

    def _read(self) -> None:
        records, ended, problem = [], False, None
        try:
            for _ in range(_RECORDS_PER_TURN):
                # A whole record, so that none is left half read where the selector cannot see it.
                if ended := not (record := self._socket.read(_RECORD)):
                    break
                records.append(record)
                if len(records) == 1 and len(record) < _RECORD:
                    break  # Most likely a lone message, which a read in vain would only delay.
        except _NOT_YET:
            pass
        except OSError as error:
            ended, problem = True, error
        if records:
            # The end is met again on the next turn, once the protocol has acted on these.
            try:
                self._protocol.data_received(b"".join(records))
            except Exception as error:
                self._end(error)
                raise
        elif ended:
            self._end(problem)

    def _send(self, data: bytes | bytearray | memoryview[Any]) -> int:
        """Return how much the socket took. OpenSSL must be offered the rest again, as it is."""
        sent, view = 0, memoryview(data)
        try:
            while sent < len(view):
                sent += self._socket.write(view[sent:])
        except _NOT_YET:
            pass
        except OSError as error:
            self._end(error.with_traceback(None))
        return sent

    def _flush(self) -> None:
        del self._unsent[: self._send(self._unsent)]
        if self._unsent or self._closed:
            return
        self._loop.remove_writer(self._socket.fileno())
        if self._closing:
            self._say_goodbye()
        elif self._writing_paused:
            self._writing_paused = False
            self._protocol.resume_writing()

    def _say_goodbye(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.unwrap()
        self._end(None)

    def _end(self, problem: Exception | None) -> None:
        if self._closed:
            return
        self._closing = self._closed = True
        self._unsent = bytearray()
        if self._close_timer:
            self._close_timer.cancel()
        self._loop.remove_reader(self._socket.fileno())
        self._loop.remove_writer(self._socket.fileno())
        self._socket.close()
        self._loop.call_soon(lambda: self._protocol.connection_lost(problem))
