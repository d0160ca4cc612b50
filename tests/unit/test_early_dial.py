"""A connection to the relay that is made before it is needed."""

import contextlib
import socket
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from devenv.waiting import wait_for
from jvmpods_link.transport.relay_address import RelayAddress
from jvmpods_link.transport.tls import EarlyDial
from jvmpods_operator.relay.certificates import CertificateAuthority


@pytest.fixture
def relay():
    authority = CertificateAuthority.create(now := datetime.now(UTC))
    context = authority.server_context("relay", now)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(30)
        yield SimpleNamespace(
            url=f"wss://127.0.0.1:{listener.getsockname()[1]}",
            ca=lambda: authority.public_pem,
            accept=lambda: stack.enter_context(context.wrap_socket(listener.accept()[0], server_side=True)),
        )


def test_an_address_uses_it_for_one_connection(relay):
    early = EarlyDial(relay.url, relay.ca, lifetime=30)
    accepted = relay.accept()
    with RelayAddress(relay.url, None, relay.ca, str, early=early).connect() as connection:
        connection.sendall(b"!")
        assert accepted.recv(1) == b"!"
    assert early.take() is None


def test_one_that_nobody_wants_in_time_is_closed(relay):
    early = EarlyDial(relay.url, relay.ca, lifetime=0)
    assert relay.accept().recv(1) == b""
    wait_for(lambda: early.spent, "the dial to end")
    assert early.take() is None


def test_its_failure_is_left_for_the_next_dial_to_report():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"wss://127.0.0.1:{deaf.getsockname()[1]}"
        ca = CertificateAuthority.create(datetime.now(UTC)).public_pem.strip
        with pytest.raises(ConnectionRefusedError):
            RelayAddress(url, None, ca, str, early=EarlyDial(url, ca)).connect()
