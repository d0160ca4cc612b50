"""When a call passes within one wait, and that it then does what a whole turn would have done."""

import contextlib
import os
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jvmpods_link.protocol.constants import Topic
from jvmpods_link.protocol.messages import MAX_PAYLOAD, Ack, Action, Channel, Data, Hello, Notice, Signal
from jvmpods_link.protocol.session import WINDOW, Session
from jvmpods_link.transport import session_driver
from jvmpods_link.transport.poller import KEEP_WAITING, Poller

REPLY = Data(0, Channel.COMM, b"reply")


class Connection:
    """Stands in for the one to the relay."""

    congested = False
    takes_all = True

    def __init__(self, address, poller, on_frame, on_change):
        self.receive, self.drop, self.sent = on_frame, on_change, []

    def send(self, frame):
        self.sent.append(frame)
        return self.takes_all


class End:
    """A live session, whose comm records go to a socket."""

    def __init__(self, stack, window=WINDOW):
        poller = stack.enter_context(contextlib.closing(Poller()))
        self.sink, self.reader = map(stack.enter_context, socket.socketpair())
        for end in (self.sink, self.reader):
            end.setblocking(False)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(session_driver, "RelayConnection", Connection)
            self.driver = session_driver.SessionDriver(None, Session("us", None, window), poller, print)
        self.connection, self.session, self.delivered = self.driver.connection, self.driver.session, []
        self.pair()

    def pair(self, received=0):
        self.connection.receive(Notice({"topic": Topic.PAIRED}))
        self.connection.receive(Hello(1, "them", received, received, {}))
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


def test_a_call_and_its_reply_need_no_turn(end):
    assert end.driver.send_call(b"call") is KEEP_WAITING
    assert end.connection.sent[-1] == Data(0, Channel.COMM, b"call")
    assert end.connection.receive(REPLY) is KEEP_WAITING
    assert (end.read(), end.delivered) == (b"reply", [REPLY])


@pytest.mark.parametrize(
    "frame", [Signal(Action.TERM), Ack(0), Notice({"topic": Topic.STOP}), Hello(1, "them", 0, 0, {})]
)
def test_any_other_frame_needs_one_and_a_reply_then_waits_for_it(end, frame):
    assert end.connection.receive(frame) is None
    assert end.connection.receive(REPLY) is None
    assert end.read() == b""
    end.turn()
    assert end.read() == b"reply"


def test_a_record_of_another_channel_needs_a_turn(end):
    record = Data(0, Channel.EXIT, b"{}")
    assert end.connection.receive(record) is None
    assert (end.read(), end.session.peek()) == (b"", record)


def test_a_reply_is_not_written_for_an_owner_that_has_named_no_sink(end):
    end.driver.deliver({}, end.delivered.append)
    assert end.connection.receive(REPLY) is None
    assert (end.read(), end.session.peek()) == (b"", REPLY)


def test_a_reply_that_the_sink_takes_in_part_is_finished_by_later_turns(end):
    end.sink.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    payload = os.urandom(MAX_PAYLOAD)
    assert end.connection.receive(Data(0, Channel.COMM, payload)) is None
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
        end.driver.deliver({Channel.COMM: end.sink.fileno(), Channel.LOGS: full.fileno()}, print)
        assert end.connection.receive(Data(1, Channel.COMM, b"reply")) is None
    assert end.read() == b""


def test_a_reply_for_a_reader_that_has_gone_is_dropped_by_the_next_turn(end):
    end.reader.close()
    assert end.connection.receive(REPLY) is None
    end.turn()
    assert end.session.delivered == 1


@pytest.mark.parametrize(
    "happen",
    [
        pytest.param(lambda end: end.connection.drop(), id="a lost connection"),
        pytest.param(lambda end: setattr(end.connection, "congested", True), id="a full socket"),
        pytest.param(lambda end: setattr(end.connection, "takes_all", False), id="a socket that it fills"),
        pytest.param(lambda end: end.session.write(Channel.STDOUT, b"line"), id="earlier output"),
        pytest.param(lambda end: end.session.signal(Action.TERM), id="a signal"),
    ],
)
def test_a_call_that_is_held_up_needs_a_turn_and_is_kept(end, happen):
    happen(end)
    assert end.driver.send_call(b"call") is None
    end.connection.congested, end.connection.sent = False, []
    end.pair()
    assert [frame.payload for frame in end.connection.sent if isinstance(frame, Data)][-1] == b"call"


def test_acknowledged_calls_leave_the_whole_window_free(end):
    for number in range(2 * WINDOW // MAX_PAYLOAD):
        assert end.driver.send_call(bytes(MAX_PAYLOAD)) is KEEP_WAITING
        end.connection.receive(Ack(number + 1))
    end.connection.sent.clear()
    end.session.write(Channel.STDOUT, bytes(2 * WINDOW))
    end.turn()
    assert len(end.connection.sent) == WINDOW // MAX_PAYLOAD


def test_the_call_that_fills_the_window_ends_the_wait(end):
    while end.driver.send_call(bytes(MAX_PAYLOAD)) is KEEP_WAITING:
        assert end.session.writable
    assert not end.session.writable


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(
                ["call", "call", "reply", "reply", "repeat", "gap", "line", "ack", "drop", "pair"]
            ),
            st.integers(1, 700),
        ),
        max_size=40,
    )
)
def test_an_end_sends_and_delivers_the_same_with_the_shortcut_as_with_whole_turns(events):
    def play(*, shortcut):
        with contextlib.ExitStack() as stack:
            end, seen = End(stack, window=4096), []
            if not shortcut:
                end.session.write_now = end.session.can_pass = lambda *_: None
            acknowledged = 0
            for event, size in events:
                number, answer = end.session.delivered, None
                if event == "call" and end.session.writable:
                    answer = end.driver.send_call(bytes(size))
                elif event in (steps := {"reply": 0, "repeat": -1, "gap": 1}):
                    answer = end.connection.receive(Data(number + steps[event], Channel.COMM, bytes(size)))
                elif event == "line":
                    answer = end.connection.receive(Data(number, Channel.STDOUT, bytes(size)))
                elif event == "ack" and end.session.live:
                    sent = (frame.number + 1 for frame in end.connection.sent if isinstance(frame, Data))
                    answer = end.connection.receive(Ack(acknowledged := max(sent, default=0)))
                elif event == "drop":
                    end.connection.drop()
                elif event == "pair":
                    end.pair(acknowledged)
                if answer is not KEEP_WAITING:
                    end.turn()
                seen.append((end.read(), len(end.connection.sent), end.session.writable))
            return seen, end.connection.sent, end.delivered

    assert play(shortcut=True) == play(shortcut=False)
