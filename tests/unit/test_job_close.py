"""How a job's worker acknowledges the result, which lets the pod go."""

import json
import time
from collections import deque
from unittest import mock

import pytest

from jvmpods_coordinator.launch import job as job_module
from jvmpods_coordinator.launch.job import JobLink
from jvmpods_link.protocol.constants import Topic
from jvmpods_link.protocol.messages import Channel, Notice
from jvmpods_link.protocol.session import Session
from jvmpods_link.proxy.values import ExitReport, Holder, LinkConfig
from jvmpods_link.proxy.worker_link import WorkerLink
from jvmpods_link.transport import session_driver


class Relay:
    """Stands in for the connection, and for a sidecar that leaves the instant it has its acknowledgement."""

    connected = True
    congested = dismissed = False
    problem = None

    def __init__(self):
        self.idle = 0.0
        """Seconds that the worker has waited with nothing to read. No real time passes."""
        self.unread = deque()
        self.sidecar = Session("pod")
        self.sidecar.write(
            Channel.EXIT, json.dumps({"code": 0, "cause": None, "heapExhausted": False}).encode()
        )
        self.returns_at, self._paired = 0.0, False

    def open(self, address, poller, on_frame, on_change):
        self._on_frame = on_frame
        return self

    def unpair(self, returns_after=None):
        self.returns_at = None if returns_after is None else self.idle + returns_after
        self.sidecar.unpaired()
        self._paired = False
        self.unread.append(Notice({"topic": Topic.UNPAIRED}))

    def send(self, frame):
        if self._paired:
            self.sidecar.receive(frame)
            self.unread.extend(iter(self.sidecar.next_frame, None))
            if self.sidecar.drained:
                self.unpair()
        return True

    def wait(self, timeout):
        if self.returns_at is not None and self.idle >= self.returns_at:
            self.returns_at, self._paired = None, True
            self.sidecar.paired()
            self.unread.append(Notice({"topic": Topic.PAIRED}))
        if not self.unread:
            self.idle += timeout
        while self.unread:
            self._on_frame(self.unread.popleft())

    def close(self):
        self.connected = False


@pytest.fixture
def relay(monkeypatch):
    relay = Relay()
    monkeypatch.setattr(session_driver, "RelayConnection", relay.open)
    monkeypatch.setattr(time, "monotonic", lambda: relay.idle)
    return relay


@pytest.fixture(params=[None, Holder(0, 60)], ids=["plain", "durable"])
def ended_job(request, relay):
    config = LinkConfig("wss://127.0.0.1:1", "", "namespace/name/uid", "secret", 60, holder=request.param)
    job = JobLink(mock.Mock(open_link=lambda: WorkerLink(config, lambda reached: None)))
    assert job.follow(b"", TimeoutError, defer=False) == ExitReport(0)
    assert not relay.sidecar.drained
    return job


def test_it_does_not_wait_for_a_sidecar_that_left_on_its_acknowledgement(relay, ended_job):
    ended_job.close()
    assert (relay.sidecar.drained, relay.idle, relay.connected) == (True, 0, False)


def test_it_waits_for_a_link_that_lapsed_while_airflow_stored_the_result(relay, ended_job):
    relay.unpair(returns_after=1)
    ended_job.close()
    assert (relay.sidecar.drained, relay.idle) == (True, 1)


def test_that_wait_has_a_limit(relay, ended_job):
    relay.unpair()
    ended_job.close()
    assert (relay.sidecar.drained, relay.idle) == (False, job_module._ACKNOWLEDGE_TIMEOUT)


def test_it_does_not_wait_for_a_task_that_the_operator_has_ended(relay, ended_job):
    relay.unpair()
    relay.unread.append(Notice({"topic": Topic.STATUS, "final": True, "status": {}}))
    ended_job.close()
    assert relay.idle == 0


def test_nor_for_a_relay_that_has_dismissed_it(relay, ended_job):
    relay.unpair()
    relay.dismissed = True
    ended_job.close()
    assert relay.idle == 0
