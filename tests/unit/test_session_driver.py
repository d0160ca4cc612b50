"""When an end may go on waiting after a call, and when it needs a whole turn."""

import contextlib

import pytest

from jvmpods_link.protocol.constants import Topic
from jvmpods_link.protocol.messages import Ack, Action, Channel, Data, Hello, Notice, Signal
from jvmpods_link.protocol.session import WINDOW, Session
from jvmpods_link.transport import session_driver
from jvmpods_link.transport.poller import KEEP_WAITING, Poller


class Connection:
    """Stands in for the one to the relay."""

    congested = False

    def __init__(self, address, poller, on_frame, on_change):
        self.receive, self.drop, self.sent = on_frame, on_change, []

    def send(self, frame):
        self.sent.append(frame)

    def wait(self, timeout, after_reading):
        pass


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(session_driver, "RelayConnection", Connection)
    with contextlib.closing(Poller()) as poller:
        driver = session_driver.SessionDriver(None, Session("us"), poller, lambda notice: None)
        driver.connection.receive(Notice({"topic": Topic.PAIRED}))
        driver.connection.receive(Hello(1, "them", 0, 0, {}))
        driver.wait(0)
        yield driver


def test_a_call_and_its_reply_need_no_turn(driver):
    driver.session.write(Channel.COMM, b"call")
    assert driver.pass_on() is KEEP_WAITING
    assert driver.connection.sent[-1] == Data(0, Channel.COMM, b"call")
    driver.connection.receive(Data(0, Channel.COMM, b"reply"))
    assert driver.pass_on() is None
    driver.deliver({}, lambda record: None)
    assert driver.pass_on() is KEEP_WAITING


@pytest.mark.parametrize(
    "frame", [Data(0, Channel.EXIT, b"{}"), Signal(Action.TERM), Ack(0), Notice({"topic": Topic.STOP})]
)
def test_any_other_frame_does(driver, frame):
    driver.connection.receive(frame)
    driver.deliver({}, lambda record: None)
    assert driver.pass_on() is None
    driver.wait(0)
    assert driver.pass_on() is KEEP_WAITING


@pytest.mark.parametrize(
    "happen",
    [
        pytest.param(lambda driver: driver.connection.drop(), id="a lost connection"),
        pytest.param(lambda driver: setattr(driver.connection, "congested", True), id="a full socket"),
        pytest.param(lambda driver: driver.session.write(Channel.COMM, bytes(WINDOW)), id="a full window"),
    ],
)
def test_and_so_does_whatever_changes_what_to_wait_for(driver, happen):
    happen(driver)
    assert driver.pass_on() is None
