"""The relay's port and link route on the operator's own loop, against the real client in a thread."""

import asyncio
import contextlib
import os
import socket
from datetime import UTC, datetime
from unittest import mock

import pytest
import uvloop
from aiohttp import web

from jvmpods_link.protocol.constants import Role
from jvmpods_link.protocol.messages import MAX_FRAME, MAX_PAYLOAD, Channel, Data, Report, encode
from jvmpods_link.protocol.session import WINDOW
from jvmpods_link.transport.relay_address import RelayAddress
from jvmpods_link.transport.websocket import WebSocket
from jvmpods_link.transport.websocket_frames import BINARY, wrap
from jvmpods_operator.relay import listener
from jvmpods_operator.relay.certificates import CertificateAuthority
from jvmpods_operator.relay.routes import Routes

RECORD = encode(Data(0, Channel.COMM, os.urandom(MAX_PAYLOAD)))


class Relay:
    """With doubles for the login and the registry."""

    def __init__(self, stack):
        self._stack, self.attached, self.detached = stack, asyncio.Queue(), asyncio.Queue()
        self.links = mock.Mock(attach=self.attached.put_nowait, detach=self._detach)
        self.rotate()

    async def start(self):
        auth = mock.AsyncMock()
        auth.identify.return_value = Role.SIDECAR, mock.Mock()
        routes = Routes(None, self.links, auth, None)
        runner = web.AppRunner(routes.application(), shutdown_timeout=0.1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        port = listener.Listener("127.0.0.1", self.port, runner.server, lambda: self._tls)
        routes.on_answered = port.proven
        self._stack.callback(asyncio.create_task(port.run()).cancel)
        self.address = RelayAddress(f"wss://127.0.0.1:{self.port}", Role.SIDECAR, lambda: self._ca, str)

    def rotate(self):
        authority = CertificateAuthority.create(now := datetime.now(UTC))
        self._ca, self._tls = authority.public_pem, authority.server_context("relay", now)

    async def link(self):
        """Return the client's end, its socket, and the relay's end."""
        secure = self._stack.enter_context(await asyncio.to_thread(self.address.connect))
        client = await asyncio.to_thread(
            WebSocket, mock.Mock(wraps=self.address, host=self.address.host, connect=lambda: secure)
        )
        return client, secure, await self.attached.get()

    def _detach(self, connection):
        connection.close()
        self.detached.put_nowait(connection)


def run(scenario):
    async def main():
        async with contextlib.AsyncExitStack() as stack, asyncio.timeout(60):
            await (relay := Relay(stack)).start()
            await scenario(relay)

    uvloop.run(main())


async def send(secure, data):
    secure.settimeout(30)
    await asyncio.to_thread(secure.sendall, data)


async def receive(client, count):
    messages = []
    while len(messages) < count:
        messages += client.receive()
        await asyncio.sleep(0)
    return messages


def test_records_up_to_the_largest_are_forwarded_in_order_across_a_change_of_ca():
    records = [RECORD, RECORD.ljust(MAX_FRAME, b"x"), RECORD[:20]]

    async def scenario(relay):
        _, secure, sender = await relay.link()
        relay.rotate()
        client, _, sender.partner = await relay.link()
        await send(secure, b"".join(wrap(BINARY, record, from_client=True) for record in records))
        assert await receive(client, 3) == records

    run(scenario)


def test_a_report_just_before_the_end_is_taken():
    async def scenario(relay):
        client, _, connection = await relay.link()
        client.send(encode(Report({"stage": "exited", "code": 3})))
        client.close()
        assert await relay.detached.get() is connection
        assert relay.links.take_report.call_args.args[1].code == 3

    run(scenario)


@pytest.mark.parametrize(
    "data",
    [
        wrap(BINARY, bytes(2 * MAX_FRAME), from_client=True)[:100],
        wrap(0x1, b"text", from_client=True),
        wrap(BINARY, b"", from_client=True),
    ],
    ids=["the start of one that is too long", "text", "empty"],
)
def test_a_message_that_the_link_does_not_use_ends_the_connection(monkeypatch, data):
    monkeypatch.setattr("jvmpods_operator.relay.connection.SILENCE_LIMIT", 600)

    async def scenario(relay):
        _, secure, connection = await relay.link()
        await send(secure, data)
        assert await relay.detached.get() is connection

    run(scenario)


def test_an_end_that_does_not_read_is_cut_off_and_holds_up_nobody(monkeypatch):
    monkeypatch.setattr("jvmpods_operator.relay.connection.SILENCE_LIMIT", 600)

    async def scenario(relay):
        (_, secure, sender), (_, _, deaf) = await relay.link(), await relay.link()
        sender.partner = deaf
        await send(secure, wrap(BINARY, RECORD, from_client=True) * (32 * WINDOW // len(RECORD)))
        assert await relay.detached.get() is deaf
        assert not sender.closed

    run(scenario)


@pytest.mark.parametrize("shakes_hands", [False, True])
def test_only_a_client_that_does_not_log_in_is_cut_off(monkeypatch, shakes_hands):
    monkeypatch.setattr(listener, "_HANDSHAKE_TIMEOUT", 1)

    def idle_until_cut_off(relay):
        dial = (
            relay.address.connect
            if shakes_hands
            else lambda: socket.create_connection(("127.0.0.1", relay.port))
        )
        with dial() as idle, contextlib.suppress(ConnectionResetError):
            idle.settimeout(30)
            assert idle.recv(1) == b""

    async def scenario(relay):
        client, _, connection = await relay.link()
        await asyncio.to_thread(idle_until_cut_off, relay)
        connection.send(b"still here")
        assert await receive(client, 1) == [b"still here"]

    run(scenario)
