"""A job's real link, log and sidecar streams, joined in memory instead of by a relay."""

import json
import threading
import time
from collections import deque
from types import SimpleNamespace

from jvmpods_coordinator.launch.job import JobLink
from jvmpods_coordinator.launch.job_log import JobLog
from jvmpods_link.protocol.constants import JVM_RUNS, KEEPS_MASKS, Topic
from jvmpods_link.protocol.messages import MAX_PAYLOAD, Channel, Notice
from jvmpods_link.protocol.session import Session
from jvmpods_link.proxy.values import Detached, Holder, LinkConfig
from jvmpods_link.proxy.worker_link import WorkerLink
from jvmpods_link.sidecar.streams import Streams

INPUT = b"\0\0\0\3Ax\0"


class Pod:
    """Stands in for the worker's connection, so it takes a turn whenever the worker serves its link."""

    connected = True
    congested = dismissed = False
    problem = None

    def __init__(self, folder):
        self.session = Session("pod", {KEEPS_MASKS: True, JVM_RUNS: True})
        self.streams = Streams(self.session, folder, time.monotonic)
        self.reachable = True
        self.turns = 0
        self.unread = deque()
        """What the JVM has written, and the sidecar has had no room for."""
        self.received = []
        self.notices = deque()
        self._paired = False

    def print(self, data, channel=Channel.STDOUT):
        self.unread += ((channel, data[at : at + MAX_PAYLOAD]) for at in range(0, len(data), MAX_PAYLOAD))

    def exit(self, code=0):
        self.session.set_option(JVM_RUNS, False)
        self.print(json.dumps({"code": code, "cause": None, "heapExhausted": False}).encode(), Channel.EXIT)

    def got(self, channel):
        return b"".join(record.payload for record in list(self.received) if record.channel is channel)

    def open(self, address, poller, on_frame, on_change):
        self._poller, self._on_frame, self._paired = poller, on_frame, False
        return self

    def send(self, frame):
        if self._paired:
            self.session.receive(frame)

    def wait(self, timeout):
        if self.reachable != self._paired:
            self._paired = self.reachable
            self.session.paired() if self._paired else self.session.unpaired()
            self._on_frame(Notice({"topic": Topic.PAIRED if self._paired else Topic.UNPAIRED}))
        while self.notices:
            self._on_frame(Notice(self.notices.popleft()))
        while record := self.session.peek():
            self.session.consume()
            self.received.append(record)
            if self.streams.durable and record.channel is not Channel.TIME_LIMIT:
                self.streams.durable.receive(record)
        self.streams.refill()
        while self.unread and self.session.peer and self.streams.has_room:
            self.streams.write(*self.unread.popleft())
        frames = list(iter(self.session.next_frame, None))
        for frame in frames:
            self._on_frame(frame)
        self.turns += 1
        self._poller.wait(0 if frames else min(timeout, 0.005))

    def close(self):
        self.session.unpaired()


class Worker:
    """Its log has one lock, as structlog's has, and is stuck while `flowing` is not set."""

    def __init__(self, holder: Holder | None = None, secrets=(), grace=30, **options):
        self.lines, self.secrets, self.outcome = [], set(secrets), None
        self.flowing, self.lock = threading.Event(), threading.Lock()
        self.flowing.set()
        logger = SimpleNamespace(info=self.write, error=self.write, warning=self.write)
        masker = SimpleNamespace(known=self.secrets.copy, add=self.secrets.update, redact=self._redact)
        self.log = JobLog(masker, named=lambda name: logger)
        config = LinkConfig("wss://127.0.0.1:1", "", "namespace/name/uid", "secret", 60, holder=holder)
        spec = SimpleNamespace(pod=SimpleNamespace(termination_grace_seconds=grace))
        run = SimpleNamespace(
            log=self.log,
            hold=holder and SimpleNamespace(holder=holder),
            task=SimpleNamespace(secret=config.secret, spec=spec),
            open_link=lambda *abilities: WorkerLink(config, lambda reached: None, *abilities),
            finish=self._finish,
        )
        self.link = JobLink(run, **options)

    def follow(self, *, defer=False, **options):
        return self.link.follow(INPUT, TimeoutError, defer=defer, **options)

    def _redact(self, text):
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text

    def _finish(self, outcome):
        self.outcome = outcome
        if not isinstance(outcome, Detached):
            self.log.flush()

    def write(self, text):
        assert self.lock.acquire(timeout=20), "deadlock"
        try:
            self.flowing.wait()
            self.lines.append(text)
        finally:
            self.lock.release()
