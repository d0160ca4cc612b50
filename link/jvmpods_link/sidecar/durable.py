"""Hides a change of worker from a JVM, and gives the new worker what it lacks."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from jvmpods_link.protocol.constants import READS_JOBS
from jvmpods_link.protocol.messages import MAX_PAYLOAD, Channel, Data, ProtocolError
from jvmpods_link.protocol.session import Session
from jvmpods_link.sidecar.masks import REQUEST_ID, Masks
from jvmpods_link.sidecar.outbox import Outbox
from jvmpods_link.sidecar.recent_output import RecentOutput
from jvmpods_link.sidecar.sdk_message import Message
from jvmpods_link.sidecar.tail import Tail, encode

MOST_KEPT_BYTES = 256 * 1024 * 1024
MOST_KEPT_MESSAGES = 500
_IN_MEMORY = 2 * 1024 * 1024
"""Of a message from a worker. A job's input is smaller, and its `env` must be on no disk."""
_OUTPUT = (Channel.STDOUT, Channel.STDERR, Channel.LOGS)
_XCOM_WRITES = ("SetXCom", "DeleteXCom")
"""Airflow clears a task's XComs when a try starts."""
_OUTCOMES = ("SucceedTask", "RetryTask", "TaskState")
"""A supervisor answers some of these at once, and reports them only when the JVM has exited."""
_FETCHES = ("GetConnection", "GetVariable")
"""A supervisor masks what it answers to these."""


@dataclass(eq=False)
class _Entry:
    """What the JVM has sent on a channel that has no lines, and each worker needs whole."""

    channel: Channel
    message: Message
    request_id: int | None = None
    effect: object = None
    """Set if each later worker must be sent it too. A later entry with the same effect replaces it."""
    fetches: bool = False
    answered: bool = False


class DurableTask:
    def __init__(self, session: Session, outbox: Outbox, folder: str, clock: Callable[[], float]) -> None:
        self.joinable = True
        """False once Airflow has stopped the task, or more has had to be kept than the limits allow."""
        self._session = session
        self._outbox = outbox
        self._folder = folder
        self._clock = clock
        self._recent = RecentOutput(folder, self._holder_reads_jobs)
        self._tail = Tail()
        self._masks = Masks()
        self._entries: list[_Entry] = []
        self._to_worker: deque[_Entry] = deque()
        self._to_jvm: deque[Message] = deque()
        self._sent = self._written = 0
        self._from_jvm, self._from_worker = Message(folder), Message(folder, _IN_MEMORY)
        self._xcom = Message(folder)
        self._begun = self._holder_greeted = False

    @property
    def drained(self) -> bool:
        return self._outbox.drained and not self._to_worker

    def write(self, channel: Channel, data: bytes) -> None:
        """Take what the JVM has written."""
        if channel in _OUTPUT:
            self._outbox.write(channel, data)
            self._tail.add(channel, data, self._clock())
        elif channel is Channel.XCOM:
            self._xcom.append(data)
        elif channel is Channel.EXIT:
            tail, report = Message(self._folder), Message(self._folder)
            tail.append(encode(self._tail.chunks(self._clock())))
            report.append(data)
            for kind, message in ((Channel.XCOM, self._xcom), (Channel.TAIL, tail), (Channel.EXIT, report)):
                entry = _Entry(kind, message)
                self._entries.append(entry)
                self._to_worker.append(entry)
        else:
            while data:
                data = self._from_jvm.feed(data)
                if self._from_jvm.complete:
                    self._add_request(self._from_jvm)
                    self._from_jvm = Message(self._folder)

    def refill(self) -> None:
        """Output goes first, so that it is in the log before the message that follows it."""
        self._outbox.refill()
        while self._to_worker and self._outbox.writable:
            entry = self._to_worker[0]
            # The first holder has seen all of the output.
            if entry.channel is Channel.TAIL and not (self._session.holder and self._holder_reads_jobs()):
                self._to_worker.popleft()
                continue
            data = entry.message.read(self._sent, MAX_PAYLOAD)
            self._session.write(entry.channel, data)
            self._sent += len(data)
            if self._sent == entry.message.size:
                self._to_worker.popleft()
                self._sent = 0

    def receive(self, record: Data) -> None:
        """The JVM gets only whole messages, since a worker may die in the middle of one."""
        if record.channel is Channel.MASKS:
            self._masks.add_sealed(record.payload)
            self.joinable = self.joinable and self._masks.complete
            # A worker that has resumed the job sends nothing else, and defers only once this has arrived.
            self._session.acknowledge()
            return
        data = record.payload
        while data:
            data = self._from_worker.feed(data)
            if self._from_worker.complete:
                message, self._from_worker = self._from_worker, Message(self._folder, _IN_MEMORY)
                if self._is_news(message):
                    self._to_jvm.append(message)

    def deliver(self, write: Callable[[bytes], int]) -> None:
        """`write` returns how much the JVM took, or raises when it takes nothing."""
        while self._to_jvm:
            self._written += write(self._to_jvm[0].read(self._written, MAX_PAYLOAD))
            if self._written == self._to_jvm[0].size:
                self._to_jvm.popleft().close()
                self._written = 0

    def acknowledged(self, records: list[Data]) -> None:
        self._recent.acknowledged([record for record in records if record.channel in _OUTPUT], self._clock())

    def holder_changed(self, unacknowledged: list[Data], saved: int | None, *, takes_masks: bool) -> None:
        """`saved` is how many records the last holder logged, if it left in good order, as at a deferral."""
        if not self.joinable:
            raise ProtocolError(
                "it was stopped, or has more secrets or more XComs than can be kept for a new worker"
            )
        if saved is not None:
            self.acknowledged([record for record in unacknowledged if record.number < saved])
            self._recent.forget(math.inf)
            unacknowledged = [record for record in unacknowledged if record.number >= saved]
        unsent = [(record.channel, record.payload) for record in unacknowledged if record.channel in _OUTPUT]
        self._outbox.put_back(itertools.chain(self._recent.take(), unsent))
        self._send_masks(sealed=takes_masks)
        self._to_worker, self._sent = deque(self._entries), 0
        self._from_worker, self._holder_greeted = Message(self._folder, _IN_MEMORY), False

    def _holder_reads_jobs(self) -> bool:
        return bool(self._session.peer and self._session.peer.options.get(READS_JOBS))

    def _send_masks(self, *, sealed: bool) -> None:
        """A supervisor reads its sockets in any order, so output waits until it has answered."""
        self._masks.holder_changed()
        if sealed:
            self._session.write(Channel.MASKS, self._masks.sealed)
        self._session.write(Channel.COMM, request := self._masks.request)
        self._outbox.paused = bool(request)

    def _is_news(self, message: Message) -> bool:
        if not self._holder_greeted:
            # Invariant `code begins once`: each holder opens with the task, and the JVM gets only the first.
            first, self._begun, self._holder_greeted = not self._begun, True, True
            self._session.acknowledge()
            return first
        request_id, _ = message.head()
        if request_id == REQUEST_ID:
            self._outbox.paused = False
            return False
        entry = next(
            (entry for entry in self._entries if entry.request_id == request_id and not entry.answered), None
        )
        if entry is None:
            return False  # The reply to a repeat.
        entry.answered = True
        if entry.fetches:
            self._keep_masks(message)
        if entry.effect is None:
            self._entries.remove(entry)
        return True

    def _keep_masks(self, message: Message) -> None:
        self._masks.add_fetched(message)
        self.joinable = self.joinable and self._masks.complete

    def _add_request(self, message: Message) -> None:
        request_id, body = message.head()
        if body.type == "MaskSecret":
            self._keep_masks(message)
        xcom = (body.dag_id, body.run_id, body.task_id, body.key)
        effect = xcom if body.type in _XCOM_WRITES else "outcome" if body.type in _OUTCOMES else None
        entry = _Entry(
            Channel.COMM, message, request_id, effect if self.joinable else None, body.type in _FETCHES
        )
        kept = [old for old in self._entries if not (old.answered and old.effect == effect)]
        if len(kept) >= MOST_KEPT_MESSAGES or sum(old.message.size for old in kept) > MOST_KEPT_BYTES:
            self.joinable, kept = False, [old for old in kept if not old.answered]
        self._entries = [*kept, entry]
        self._to_worker.append(entry)
