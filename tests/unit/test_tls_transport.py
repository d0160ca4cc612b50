"""The relay's TLS transport, behind a real `Listener`, against a blocking client in a thread."""

import asyncio
import contextlib
import os
import socket
import ssl
import struct
import tracemalloc
from datetime import UTC, datetime

import pytest

from jvmpods_operator.relay import listener, tls_transport
from jvmpods_operator.relay.certificates import CertificateAuthority
from jvmpods_operator.relay.listener import Listener

LARGE = os.urandom(16 * 2**20)
"""More than the kernel's buffers hold."""


class Recorder(asyncio.Protocol):
    def __init__(self, made):
        self.events, self.received, self._made = [], bytearray(), made
        self.lost, self.changed = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport):
        self.transport = transport
        self._made.put_nowait(self)

    def data_received(self, data):
        self.received += data
        self.changed.set()

    def pause_writing(self):
        self.events.append("paused")

    def resume_writing(self):
        self.events.append("resumed")

    def connection_lost(self, error):
        self.events.append("lost")
        self.lost.set()

    async def take(self, size):
        while len(self.received) < size:
            await self.changed.wait()
            self.changed.clear()
        received, self.received = self.received, bytearray()
        return received


class Relay:
    def __init__(self, stack):
        now = datetime.now(UTC)
        authority, self._stack, self._made = CertificateAuthority.create(now), stack, asyncio.Queue()
        tls = authority.server_context("relay", now)
        self._trust = ssl.create_default_context(cadata=authority.public_pem)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._address = free.getsockname()
        self._listener = Listener(*self._address, lambda: Recorder(self._made), lambda: tls)
        stack.callback(asyncio.create_task(self._listener.run()).cancel)

    def plain(self):
        return self._stack.enter_context(socket.create_connection(self._address, 30))

    async def connect(self):
        options = {"server_hostname": "relay", "suppress_ragged_eofs": False}
        client = await asyncio.to_thread(self._trust.wrap_socket, self.plain(), **options)
        server = await self._made.get()
        self._listener.proven(server.transport)
        self._stack.callback(server.transport.abort)
        return self._stack.enter_context(client), server


def run(scenario):
    async def main():
        with contextlib.ExitStack() as stack:
            await asyncio.wait_for(scenario(Relay(stack)), 60)

    asyncio.run(main())


def read(client, size=-1):
    with client.makefile("rb") as stream:
        return stream.read(size)


def test_a_slow_reader_pauses_the_writer_and_gets_all_in_order_before_a_clean_end():
    async def scenario(relay):
        client, server = await relay.connect()
        assert server.transport.get_extra_info("peername") == client.getsockname()
        server.transport.write(LARGE)
        server.transport.write(b"after")
        assert server.events == ["paused"]
        assert await asyncio.to_thread(read, client, len(LARGE) + 5) == LARGE + b"after"
        assert (server.events, server.transport.get_write_buffer_size()) == (["paused", "resumed"], 0)
        server.transport.write(LARGE)
        server.transport.close()
        server.transport.write(b"too late")
        assert await asyncio.to_thread(read, client) == LARGE
        await server.lost.wait()

    run(scenario)


def test_paused_reading_holds_bytes_back_and_the_last_ones_come_before_the_end():
    async def scenario(relay):
        (client, server), (other_client, other) = await relay.connect(), await relay.connect()
        server.transport.pause_reading()
        client.sendall(LARGE[:40_000])
        client.close()
        other_client.sendall(b"x")
        await other.take(1)
        assert not server.received
        server.transport.resume_reading()
        await server.lost.wait()
        assert server.received == LARGE[:40_000]

    run(scenario)


@pytest.mark.parametrize("ending", ["reset", "not TLS", "never reads", "abort", "protocol fails"])
def test_each_way_of_ending_with_bytes_unsent_is_reported_once_and_frees_the_socket(monkeypatch, ending):
    monkeypatch.setattr(tls_transport, "_CLOSE_TIMEOUT", 0.01)

    async def scenario(relay):
        client, server = await relay.connect()
        server.transport.write(LARGE)
        if ending == "reset":
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.close()
        elif ending == "not TLS":
            os.write(client.fileno(), b"plain text")
        elif ending == "protocol fails":
            server.data_received = lambda data: 1 / 0
            client.sendall(b"x")
        else:
            (server.transport.abort if ending == "abort" else server.transport.close)()
        await server.lost.wait()
        server.transport.abort()
        server.transport.resume_reading()
        await relay.connect()
        assert server.events == ["paused", "lost"]
        assert server.transport.get_extra_info("socket").fileno() == -1

    run(scenario)


def test_a_client_that_never_shakes_hands_is_cut_off(monkeypatch):
    monkeypatch.setattr(listener, "_HANDSHAKE_TIMEOUT", 0.01)

    async def scenario(relay):
        assert await asyncio.to_thread(read, relay.plain()) == b""

    run(scenario)


def test_a_connection_that_has_been_busy_keeps_no_buffer():
    async def scenario(relay, count=5, data=LARGE[: 2**20]):
        tracemalloc.start()
        try:
            for _ in range(count):
                client, server = await relay.connect()
                await asyncio.gather(asyncio.to_thread(client.sendall, data), server.take(len(data)))
                server.transport.write(data)
                await asyncio.to_thread(read, client, len(data))
            await relay.connect()
            assert tracemalloc.get_traced_memory()[0] / count < 32 * 1024
        finally:
            tracemalloc.stop()

    run(scenario)
