"""A TCP forwarder that picks a backend for each connection."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from devenv.node.tasks import spawn

Address = tuple[str, int]

_BUFFER = memoryview(bytearray(256 * 1024))
"""For all connections. asyncio would allocate one of this size for each read, however small."""


class _End(asyncio.BufferedProtocol):
    transport: asyncio.Transport
    peer: _End | None = None
    _ended = False

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.peer.peer = self

    def get_buffer(self, sizehint: int) -> memoryview:
        return _BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        self.peer.transport.write(bytes(_BUFFER[:nbytes]))

    def eof_received(self) -> bool:
        self._ended = True
        try:
            self.peer.transport.write_eof()
        except OSError:
            return False
        return not self.peer._ended

    def pause_writing(self) -> None:
        self.peer.transport.pause_reading()

    def resume_writing(self) -> None:
        self.peer.transport.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        if self.peer:
            self.peer.transport.close()


class Front(_End):
    def __init__(self, pick: Callable[[], Address | None]) -> None:
        self._pick = pick

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        spawn(self._connect())

    async def _connect(self) -> None:
        # Not in `connection_made`, where early releases of Python 3.11 undo it. Nothing is read in between.
        self.transport.pause_reading()
        back = _End()
        back.peer = self
        try:
            if (address := self._pick()) is None:
                raise ConnectionRefusedError
            await asyncio.get_running_loop().create_connection(lambda: back, *address)
        except OSError:
            self.transport.abort()
            return
        if self.transport.is_closing():
            back.transport.close()
        self.transport.resume_reading()


async def listen(address: Address, pick: Callable[[], Address | None]) -> asyncio.Server:
    return await asyncio.get_running_loop().create_server(lambda: Front(pick), *address, backlog=2048)
