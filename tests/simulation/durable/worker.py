"""One try on one worker, with the real `Hold`, `JvmTask` and `Session`."""

from __future__ import annotations

import math
from collections import defaultdict
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

from jvmpods_api.models import Json
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_coordinator.launch import durable, lifetime
from jvmpods_coordinator.launch.task import JvmTask
from jvmpods_link.protocol.constants import ROLE_HEADER, SAVE_TIME, TASK_HEADER, VERSION_HEADER, Role, Topic
from jvmpods_link.protocol.messages import PROTOCOL_VERSION, Channel, Data, Frame
from jvmpods_link.protocol.session import Session, Superseded
from jvmpods_operator.relay.auth import Authenticator, Denied
from tests.simulation.clock import monotonic
from tests.simulation.durable.airflow import DETACH_TIMEOUT, Job, WorkerClient
from tests.simulation.durable.wire import WINDOW, SessionEnd, encode, take_messages

if TYPE_CHECKING:
    from tests.simulation.durable.pod import DurablePod
    from tests.simulation.durable.world import DurableWorld

SUPERSEDED = "a later try has taken the task over"


class Line(NamedTuple):
    text: bytes
    logged_at: float
    record: int


class Caller(SessionEnd):
    """Whoever dials the relay with a JvmTask's name and a secret, which the real authenticator checks."""

    role = Role.PROXY

    def __init__(self, world: DurableWorld, reference: str, secret: str) -> None:
        namespace, name, uid = reference.split("/")
        super().__init__(world, ("jvmtasks", namespace, name), uid)
        self.session = Session(reference, {"holder": 99, "detachTimeout": DETACH_TIMEOUT}, WINDOW)
        self.reference, self.secret = reference, secret

    def noticed(self, notice: Json) -> None:
        self.follow_pairing(notice["topic"])

    def received(self, sender: SessionEnd, frame: Frame) -> None:
        self.world.broken.append("joining needs the same proof: a caller without the secret got a frame")

    def _dial(self) -> None:
        headers = {
            "Authorization": f"Bearer {self.secret}",
            ROLE_HEADER: self.role,
            TASK_HEADER: self.reference,
            VERSION_HEADER: str(PROTOCOL_VERSION),
        }
        # With no namespaces it looks only in the cache, and so never waits.
        try:
            Authenticator(self.world.replica.cache, None, None, ()).identify(headers).send(None)
        except StopIteration:
            super()._dial()
        except Denied as denied:
            self.dismissed = denied.status == 401 or self.key not in self.world.server.objects


class DurableWorker(Caller):
    def __init__(self, world: DurableWorld, job: Job, number: int, *, resumed: bool) -> None:
        self.job, self.resumed = job, resumed
        self.said: list[str] = []
        self._request, client = job.request(number), WorkerClient(world.server)
        self._try = durable.Try(world.store, number, job.max_tries, True, b"%d" % job.arguments)
        log = SimpleNamespace(info=self.said.append, warning=self.said.append)
        self._hold = (
            durable.rejoin(world.store, client)
            if resumed
            else durable.join(self._request, client, self._try, log)
        )
        self._task = self._hold.task if self._hold else JvmTask.named_for(self._request, client)
        if not self._hold:
            self._task.create(self._request, 300)
        super().__init__(world, self._task.reference, self._task.secret)
        self.role = Role.LAUNCHER
        self.pod: DurablePod | None = None
        self.outcome: str | None = None
        self.lines: list[Line] = []
        self.xcoms: dict[str, int] = {}
        self.result = b""
        self.ignores_term = world.rng.random() < 0.5
        self.defers = self.replaced = self.refuses = self.marked = False
        self.frozen_until, self.dies_at = 0.0, math.inf
        self._verdict: str | None = None
        self._line_starts: defaultdict[Channel, bytes] = defaultdict(bytes)
        self._requests = bytearray()
        self._to_jvm = bytearray(b"" if resumed else encode(0, {"try": number, "padding": "." * 40}))
        if self._hold:
            self._greet()

    def noticed(self, notice: Json) -> None:
        super().noticed(notice)
        if notice["topic"] == Topic.STATUS and notice["final"]:
            self._verdict = f"{notice['status']['reason']}: {notice['status']['message']}"
        elif self.role is Role.LAUNCHER and notice.get("status", {}).get("phase") == "Ready":
            self.hang_up()
            self._task.observe(notice["status"])
            self._hold = durable.first_hold(self._task, self._request, self._try)
            self._greet()

    def received(self, sender: SessionEnd, frame: Frame) -> None:
        try:
            self.session.receive(frame)
        except Superseded:
            self._fail(SUPERSEDED)

    def step(self) -> None:
        if monotonic() >= self.dies_at:
            self.kill()
        if self.outcome or monotonic() < self.frozen_until:
            return
        self.keep_link()
        if self.role is Role.PROXY:
            self._exchange()
        if self.dismissed or (self._verdict and not self.session.live):
            self._fail(self._verdict or "its JvmTask has gone")

    def kill(self) -> None:
        """What it logged in its last seconds is not saved."""
        if self.outcome is None:
            saved_until = monotonic() - self.world.rng.choice([0, SAVE_TIME - 1])
            self.lines = [line for line in self.lines if line.logged_at <= saved_until]
            self._finish("killed")

    def signal(self, state: str | None) -> None:
        """TERM, after which Airflow names that state."""
        if lifetime.is_wanted(state, retry_joins=True):
            self._finish("left")
        else:
            self._fail("stopped")

    def _greet(self) -> None:
        self.role = Role.PROXY
        self.session = Session(self.reference, self._hold.holder.greeting(), WINDOW)

    def _exchange(self) -> None:
        session, rng = self.session, self.world.rng
        for _ in range(rng.choice([3, 50, 50])):
            if (record := session.peek()) is None:
                break
            if record.channel is Channel.EXIT:
                self._take_exit(int(record.payload))
                return
            self._take(record)
            session.consume()
        if session.writable:
            size = rng.choice([2, 20, 1000])
            session.write(Channel.COMM, bytes(self._to_jvm[:size]))
            del self._to_jvm[:size]
        if self.defers and session.live and session.drained and not self._to_jvm:
            self._hold.defer(session.delivered)
            self._finish("deferred")
            return
        session.acknowledge()
        self.send()

    def _take(self, record: Data) -> None:
        if record.channel is Channel.XCOM:
            self.result += record.payload
        elif record.channel is Channel.COMM:
            self._requests += record.payload
            for request_id, body in take_messages(self._requests):
                if body["type"] == "SetXCom":
                    self.xcoms[body["key"]] = body["value"]
                self._to_jvm += encode(request_id, {"padding": "." * 20})
        else:
            *whole, start = (self._line_starts[record.channel] + record.payload).split(b"\n")
            self._line_starts[record.channel] = start
            self.lines += [Line(text, monotonic(), record.number) for text in whole]

    def _take_exit(self, code: int) -> None:
        if self.replaced:
            return  # The pod keeps the result until Airflow has it, and Airflow refuses this try's.
        if self.refuses and self.session.live:
            self.world.refused.append(self.pod)
            if lifetime.is_wanted("up_for_retry", retry_joins=True, refused=True):
                self._finish("refused")
                return
            # Its acknowledgement is lost, and in some histories its release as well.
            (self._fail if self.world.rng.random() < 0.7 else self._finish)("refused")
            self._hold.end()
        elif self.session.live:
            self.session.consume()
            self.send()
            self.outcome = "success" if code == 0 else f"exit code {code}"
            self.world.later(0.01, self.hang_up)

    def _fail(self, why: str) -> None:
        if self.outcome is None:
            self._finish(why)
            self._task.release(Diagnosis(Reason.LINK_LOST, why), self.said.append)

    def _finish(self, outcome: str) -> None:
        self.outcome = outcome
        self.hang_up()
