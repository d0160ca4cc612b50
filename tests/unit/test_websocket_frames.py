"""Our WebSocket framing, with wsproto as the other side."""

import asyncio
import contextlib
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wsproto import events
from wsproto.connection import Connection as Reference
from wsproto.connection import ConnectionType

from jvmpods_link.protocol.constants import Role
from jvmpods_link.protocol.messages import MAX_FRAME, ProtocolError
from jvmpods_link.protocol.session import WINDOW
from jvmpods_link.transport.websocket_frames import BINARY, CLOSE, PING, PONG, Unwrapper, wrap
from jvmpods_operator.relay.connection import Connection

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)
sizes = st.sampled_from([0, 1, 125, 126, 127, 0xFFFF, 0x10000, MAX_FRAME]) | st.integers(0, MAX_FRAME)
payloads = sizes.map(lambda size: (bytes(range(251)) * 270)[:size])


@seeded
@given(payloads, st.booleans())
def test_wsproto_reads_what_we_write(payload, from_client):
    other = Reference(ConnectionType.SERVER if from_client else ConnectionType.CLIENT)
    other.receive_data(wrap(BINARY, payload, from_client=from_client))
    other.receive_data(wrap(PING, b"p", from_client=from_client))
    assert list(other.events()) == [events.BytesMessage(payload), events.Ping(b"p")]


@seeded
@given(
    st.lists(payloads, max_size=4),
    st.lists(st.integers(1, 12) | st.integers(1, 70_000), max_size=30),
)
def test_we_read_what_wsproto_writes_however_it_is_split(sent, cuts):
    other = Reference(ConnectionType.SERVER)
    unwrapper, found = Unwrapper(), []
    messages = [*map(events.BytesMessage, sent), events.Pong(b"p"), events.CloseConnection(1001)]
    stream = b"".join(map(other.send, messages))
    for cut in [*cuts, len(stream)]:
        unwrapper.feed(stream[:cut])
        stream = stream[cut:]
        found += unwrapper.messages()
    assert found == [*((BINARY, payload) for payload in sent), (PONG, b"p"), (CLOSE, (1001).to_bytes(2))]


@pytest.mark.parametrize(
    "start",
    [b"\x81\x01", b"\x02\x01", b"\xc2\x01", b"\x82\x81", b"\x82\x7f" + (MAX_FRAME + 1).to_bytes(8)],
    ids=["text", "fragment", "compressed", "masked", "too long"],
)
def test_what_the_link_does_not_use_is_refused_at_its_header(start):
    unwrapper = Unwrapper()
    unwrapper.feed(start)
    with pytest.raises(ProtocolError):
        next(unwrapper.messages())


@seeded
@given(st.sampled_from([b"", b"\x82", b"\x82\x7e", b"\x89\x7f"]), st.binary(max_size=300))
def test_any_bytes_give_messages_or_a_protocol_error(start, rest):
    unwrapper, payload_bytes = Unwrapper(), 0
    unwrapper.feed(start + rest)
    with contextlib.suppress(ProtocolError):
        for _, payload in unwrapper.messages():
            payload_bytes += len(payload)
    assert payload_bytes <= len(start + rest)


def test_the_relay_cuts_off_an_end_that_does_not_read():
    async def bytes_until_cut_off():
        near, far = socket.socketpair()
        with far:
            transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=near)
            connection, sent = Connection(Role.SIDECAR, "uid", "a pod", transport), 0
            while not connection.closed and sent < 20 * WINDOW:
                connection.send(bytes(MAX_FRAME))
                sent += MAX_FRAME
            return sent

    assert 4 * WINDOW <= asyncio.run(bytes_until_cut_off()) < 6 * WINDOW
