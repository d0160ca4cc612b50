"""Where the relay relies on more than aiohttp promises."""

import asyncio
from unittest import mock

import aiohttp
from aiohttp.test_utils import TestClient as Client
from aiohttp.test_utils import TestServer as Server

from jvmpods_link.protocol.constants import LINK_PATH, Role
from jvmpods_link.protocol.messages import MAX_FRAME
from jvmpods_operator.relay.routes import Routes


def test_aiohttp_neither_compresses_nor_adds_to_what_a_peer_writes_to_its_transport():
    messages = [b"a", bytes(MAX_FRAME), b"b"]

    async def received():
        links, auth = mock.Mock(), mock.AsyncMock()
        auth.identify.return_value = Role.SIDECAR, mock.Mock()
        links.attach.side_effect = lambda connection: list(map(connection.send, messages))
        async with Client(Server(Routes(None, links, auth, None).application())) as client:
            link = await client.ws_connect(LINK_PATH, autoping=False, compress=15)
            await link.ping(b"1")
            await link.ping(b"2")
            return link.compress, [(await link.receive())[:2] for _ in range(5)]

    kinds = aiohttp.WSMsgType
    expected = [*((kinds.BINARY, message) for message in messages), (kinds.PONG, b"1"), (kinds.PONG, b"2")]
    assert asyncio.run(received()) == (0, expected)
