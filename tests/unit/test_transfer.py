"""A fault of the local file ends a transfer for good; a fault of the network does not."""

import contextlib
import hashlib
import socket
from types import SimpleNamespace

import pytest

from jvmpods_link.protocol.constants import Cause
from jvmpods_link.sidecar.preparation import NotPrepared, prepare
from jvmpods_link.transport import transfer
from jvmpods_link.transport.http_client import Client, upgrade
from jvmpods_link.transport.relay_address import Refused

DIGEST = hashlib.sha256(b"jar").hexdigest()
WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\njar"


@pytest.fixture
def relay():
    """A double of a `RelayAddress`: each connection has the next of `replies` waiting, then the whole JAR."""
    with contextlib.ExitStack() as stack:
        replies = []

        def connect():
            ours, theirs = map(stack.enter_context, socket.socketpair())
            theirs.sendall(replies.pop(0) if replies else WHOLE)
            theirs.shutdown(socket.SHUT_WR)
            return ours

        yield SimpleNamespace(host="relay", headers=dict, connect=connect, replies=replies)


@pytest.mark.parametrize(
    ("name", "words"), [("n" * 256, "too long"), ("file/a.jar", "exists"), ("nul\0.jar", "null")]
)
def test_a_path_that_cannot_be_written_fails_at_once(relay, tmp_path, name, words):
    (tmp_path / "file").touch()
    with pytest.raises(NotPrepared, match=words) as raised:
        prepare([{"path": f"{tmp_path}/{name}", "sha256": DIGEST}], relay)
    assert raised.value.cause is Cause.JAR_TRANSFER


def test_a_download_is_repeated_after_a_refusal_and_after_a_break(relay, tmp_path, monkeypatch):
    monkeypatch.setattr("jvmpods_link.sidecar.preparation.first_mismatch", lambda jars: None)
    relay.replies += [
        b"HTTP/1.1 503 No\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nj",
    ]
    path = tmp_path / ("n" * 255)
    prepare([{"path": str(path), "sha256": DIGEST}], relay)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == {path: b"jar"}


def test_an_upload_ends_when_its_file_becomes_shorter(relay, tmp_path):
    path, connect = tmp_path / "a.jar", relay.connect
    path.write_bytes(b"jar")
    relay.connect = lambda: (path.write_bytes(b"j"), connect())[1]
    with pytest.raises(transfer.FileError, match="shorter"):
        transfer.upload(Client(relay), str(path), DIGEST)


def test_one_connection_serves_until_an_answer_is_left_unread(relay):
    ours, theirs = socket.socketpair()
    relay.connect = iter([ours, relay.connect()]).__next__
    with theirs, Client(relay) as client:
        for reply, body in (WHOLE, b"jar"), (b"HTTP/1.1 204 No Content\r\n\r\n", b""), (WHOLE, b"jar"):
            theirs.sendall(reply)
            assert client.request("GET", "/").read() == body
        theirs.sendall(b"HTTP/1.1 200 OK\r\nX-Name: v\r\nContent-Length: 6\r\n\r\nunread")
        assert client.request("GET", "/").headers["x-name"] == "v"
        assert client.request("GET", "/").read() == b"jar"


@pytest.mark.parametrize(
    "reply",
    [
        *(WHOLE[:end] for end in (0, 11, 20, -1)),
        WHOLE.replace(b"jar", b"war"),
        b"SSH-2.0\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n",
        b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 200 + WHOLE,
    ],
    ids=len,
)
def test_an_answer_that_is_cut_short_altered_or_malformed_leaves_no_file(relay, tmp_path, reply):
    relay.replies.append(reply)
    with pytest.raises(ConnectionError), Client(relay) as client:
        transfer.download(client, DIGEST, str(tmp_path / "a.jar"))
    assert list(tmp_path.iterdir()) == []


def test_what_follows_an_upgrade_is_left_on_the_connection(relay):
    relay.replies.append(b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\n\r\nframes")
    upgrade(connection := relay.connect(), relay, "/", {})
    assert connection.recv(100) == b"frames"


def test_a_refused_upgrade_gives_the_relays_words(relay):
    relay.replies.append(b"HTTP/1.1 410 Gone\r\nContent-Length: 4\r\nConnection: close\r\n\r\ngone")
    with pytest.raises(Refused, match="410: gone"):
        upgrade(relay.connect(), relay, "/", {})
