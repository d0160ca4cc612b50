"""The turns of a link's ends."""

import contextlib
import os
import socket

import pytest

from jvmpods_link.protocol.messages import Channel
from jvmpods_link.sidecar.channels import Channels
from jvmpods_link.transport.poller import Poller

FOR_EVER = 600


def connect_as_the_sdk(channels, poller, stack):
    ports = [int(word.rpartition(":")[2]) for word in channels.sdk_arguments]
    comm, _ = (stack.enter_context(socket.create_connection(("127.0.0.1", port))) for port in ports)
    while not channels.sdk_connected:
        channels.watch(poller, None)
        poller.wait(FOR_EVER)
    return comm


@pytest.fixture
def poller():
    with contextlib.closing(Poller()) as poller:
        yield poller


def test_output_goes_ahead_of_a_later_call(poller, tmp_path):
    channels, seen = Channels(str(tmp_path), job=False), []
    with contextlib.ExitStack() as stack:
        stdout = stack.enter_context(open(tmp_path / "stdout", "wb", buffering=0))
        comm = connect_as_the_sdk(channels, poller, stack)

        real_read = os.read

        def read_then_print(fd, size):
            """As if the JVM had printed between the sidecar's poll and its read."""
            if (data := real_read(fd, size)) == b"call":
                stdout.write(b"a line")
            return data

        comm.sendall(b"call")
        channels.watch(poller, lambda *record: seen.append(record))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "read", read_then_print)
            poller.wait(FOR_EVER)
    assert seen == [(Channel.STDOUT, b"a line"), (Channel.COMM, b"call")]
