"""The turns of a link's ends, and the calls that pass within one."""

import contextlib
import os
import socket

import pytest

from jvmpods_link.protocol.messages import Channel
from jvmpods_link.sidecar.jvm import Jvm
from jvmpods_link.transport.poller import KEEP_WAITING, Poller

FOR_EVER = 600


def connect_as_the_sdk(jvm, folder, stack):
    """Return the comm socket of a `Jvm` that has been started."""
    with open(folder / "control") as control:
        ports = [int(word.rpartition(":")[2]) for word in control.readline().split()[1:]]
    comm, _ = (stack.enter_context(socket.create_connection(("127.0.0.1", port))) for port in ports)
    with contextlib.closing(Poller()) as poller:
        while not jvm.connected:
            jvm.watch(poller, None)
            poller.wait(FOR_EVER)
    return comm


@pytest.fixture
def poller():
    with contextlib.closing(Poller()) as poller:
        yield poller


@pytest.fixture
def pair():
    near, far = socket.socketpair()
    with near, far:
        yield near, far


def test_a_wait_goes_on_for_as_long_as_its_callbacks_ask(poller, pair):
    near, far = pair
    far.sendall(b"aab!")
    poller.on_readable(near.fileno(), lambda: KEEP_WAITING if near.recv(1) == b"a" else None)
    poller.wait(FOR_EVER)
    assert near.recv(9) == b"!"


def test_one_callback_with_news_ends_it(poller, pair):
    near, far = pair
    far.sendall(b"aa")
    poller.on_readable(near.fileno(), lambda: near.recv(1) and KEEP_WAITING)
    poller.on_writable(near.fileno(), lambda: None)
    poller.wait(FOR_EVER)
    assert near.recv(9) == b"a"


def test_so_does_its_deadline_however_busy_it_is(poller, pair):
    near, far = pair
    far.sendall(b"a")
    turns = []
    poller.on_readable(near.fileno(), lambda: turns.append(1) or KEEP_WAITING)
    poller.wait(0)
    assert turns == [1]


def test_a_call_passes_alone_but_earlier_output_goes_first_and_ends_the_wait(poller, tmp_path):
    jvm, seen = Jvm(str(tmp_path)), []
    jvm.start()
    with contextlib.ExitStack() as stack:
        stdout = stack.enter_context(open(tmp_path / "stdout", "wb", buffering=0))
        comm = connect_as_the_sdk(jvm, tmp_path, stack)

        def call_sink(data):
            seen.append(("alone", data))
            comm.sendall(b"second")
            return KEEP_WAITING

        real_read = os.read

        def read_then_print(fd, size):
            """As if the JVM had printed between the sidecar's poll and its read."""
            if (data := real_read(fd, size)) == b"second":
                stdout.write(b"a line")
            return data

        comm.sendall(b"first")
        jvm.watch(poller, lambda *record: seen.append(record), call_sink)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "read", read_then_print)
            poller.wait(FOR_EVER)
    assert seen == [("alone", b"first"), (Channel.STDOUT, b"a line"), (Channel.COMM, b"second")]
