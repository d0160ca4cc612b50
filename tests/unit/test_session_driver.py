"""How records reach their sinks and the relay when either is slow or gone."""

import contextlib
import os
import socket

import pytest

from jvmpods_link.protocol.constants import Topic
from jvmpods_link.protocol.messages import MAX_PAYLOAD, Ack, Action, Channel, Data, Hello, Notice
from jvmpods_link.protocol.session import WINDOW, Session
from jvmpods_link.transport import session_driver
from jvmpods_link.transport.poller import Poller

REPLY = Data(0, Channel.COMM, b"reply")


class Connection:
    """Stands in for the one to the relay."""

    congested = False

    def __init__(self, address, poller, on_frame, on_change):
        self.receive, self.drop, self.sent = on_frame, on_change, []

    def send(self, frame):
        self.sent.append(frame)


class End:
    """A live session, whose comm records go to a socket."""

    def __init__(self, stack):
        poller = stack.enter_context(contextlib.closing(Poller()))
        self.sink, self.reader = map(stack.enter_context, socket.socketpair())
        for end in (self.sink, self.reader):
            end.setblocking(False)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(session_driver, "RelayConnection", Connection)
            self.driver = session_driver.SessionDriver(None, Session("us"), poller, print)
        self.connection, self.session, self.delivered = self.driver.connection, self.driver.session, []
        self.pair()

    def pair(self):
        self.connection.receive(Notice({"topic": Topic.PAIRED}))
        self.connection.receive(Hello(1, "them", 0, 0, {}))
        self.turn()

    def turn(self):
        self.driver.deliver({Channel.COMM: self.sink.fileno()}, self.delivered.append)
        self.driver.flush()

    def read(self):
        with contextlib.suppress(BlockingIOError):
            return self.reader.recv(WINDOW)
        return b""


@pytest.fixture
def end():
    with contextlib.ExitStack() as stack:
        yield End(stack)


def test_a_reply_that_the_sink_takes_in_part_is_finished_by_later_turns(end):
    end.sink.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    payload = os.urandom(MAX_PAYLOAD)
    end.connection.receive(Data(0, Channel.COMM, payload))
    end.turn()
    found = end.read()
    assert 0 < len(found) < len(payload)
    while not end.delivered:
        end.turn()
        found += end.read()
    assert found == payload


def test_a_reply_does_not_overtake_output_whose_sink_is_full(end):
    full, reader = socket.socketpair()
    with full, reader:
        full.setblocking(False)
        full.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        end.connection.receive(Data(0, Channel.LOGS, bytes(MAX_PAYLOAD)))
        end.connection.receive(Data(1, Channel.COMM, b"reply"))
        end.driver.deliver({Channel.COMM: end.sink.fileno(), Channel.LOGS: full.fileno()}, print)
    assert end.read() == b""


def test_a_reply_for_a_reader_that_has_gone_is_dropped_by_the_next_turn(end):
    end.reader.close()
    end.connection.receive(REPLY)
    end.turn()
    assert end.session.delivered == 1


@pytest.mark.parametrize(
    "happen",
    [
        pytest.param(lambda end: end.connection.drop(), id="a lost connection"),
        pytest.param(lambda end: setattr(end.connection, "congested", True), id="a full socket"),
        pytest.param(lambda end: end.session.write(Channel.STDOUT, b"line"), id="earlier output"),
        pytest.param(lambda end: end.session.signal(Action.TERM), id="a signal"),
    ],
)
def test_a_call_that_is_held_up_is_kept(end, happen):
    happen(end)
    end.session.write(Channel.COMM, b"call")
    end.turn()
    end.connection.congested, end.connection.sent = False, []
    end.pair()
    assert [frame.payload for frame in end.connection.sent if isinstance(frame, Data)][-1] == b"call"


def test_acknowledged_calls_leave_the_whole_window_free(end):
    for number in range(2 * WINDOW // MAX_PAYLOAD):
        end.session.write(Channel.COMM, bytes(MAX_PAYLOAD))
        end.turn()
        end.connection.receive(Ack(number + 1))
    end.connection.sent.clear()
    end.session.write(Channel.STDOUT, bytes(2 * WINDOW))
    end.turn()
    assert len(end.connection.sent) == WINDOW // MAX_PAYLOAD
