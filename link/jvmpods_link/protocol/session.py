"""Exactly-once, in-order delivery between JVM proxy and sidecar, over any number of pairings. No I/O.

Each direction is one numbered sequence of records, so output that was written before a comm message
is also delivered before it. A record is kept until the peer has handed it on, and at most `window`
bytes are kept: a slow reader slows the writer instead of filling memory.

The workers that hold a durable task in turn are numbered. The sidecar begins both sequences anew with a
higher number, and has nothing more to do with a lower one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from jvmpods_link.protocol.messages import (
    MAX_PAYLOAD,
    OLDEST_PROTOCOL_VERSION,
    PROTOCOL_VERSION,
    Ack,
    Action,
    Channel,
    Data,
    Frame,
    Hello,
    ProtocolError,
    Signal,
)

WINDOW = 1024 * 1024
# Charged to each record, so that the window also bounds a flood of tiny ones.
_OVERHEAD = 128


class WrongPeer(ProtocolError):
    """Not the end that this session met first. Refusing it is what keeps a task from running twice."""


class Superseded(ProtocolError):
    """A later worker holds the task."""


def _cost(record: Data) -> int:
    return len(record.payload) + _OVERHEAD


class Session:
    def __init__(self, identity: str, options: dict[str, Any] | None = None, window: int = WINDOW) -> None:
        self.peer: Hello | None = None
        """The first greeting received. Its identity is pinned."""
        self.live = False
        """Whether the pinned peer has greeted us in the present pairing."""
        self.peer_action: Action | None = None
        self.on_acknowledged: Callable[[list[Data]], None] = lambda records: None
        self.on_new_holder: Callable[[Hello, list[Data]], None] | None = None
        """Set on the sidecar's end. It is given the records that the last holder did not acknowledge."""
        self._identity = identity
        self._options = dict(options or {})
        self._window = window
        self._control: deque[Frame] = deque()
        self._action: Action | None = None
        self._begin()

    def _begin(self) -> None:
        self._unacked: deque[Data] = deque()
        self._unacked_cost = 0
        self._written = 0
        self._sent = 0
        self._sent_cost = 0

        self._inbox: deque[Data] = deque()
        self._inbox_cost = 0
        self._received = 0
        self._unreported_cost = 0

    def set_option(self, name: str, value: object) -> None:
        """For later greetings."""
        self._options = {**self._options, name: value}

    @property
    def holder(self) -> int:
        return int(self._options.get("holder", 0))

    @property
    def writable(self) -> bool:
        return self._unacked_cost < self._window

    @property
    def drained(self) -> bool:
        """Whether the peer has handed on everything that was written."""
        return not self._unacked

    def write(self, channel: Channel, data: bytes) -> None:
        """Queue bytes. Callers keep memory bounded by reading their source only while `writable`."""
        for start in range(0, len(data), MAX_PAYLOAD):
            record = Data(self._written, channel, data[start : start + MAX_PAYLOAD])
            self._unacked.append(record)
            self._unacked_cost += _cost(record)
            self._written += 1

    def signal(self, action: Action) -> None:
        """Send a signal past the queued records, and again with each later pairing."""
        self._action = action if self._action is None else max(self._action, action)
        if self.live:
            self._control.append(Signal(self._action))

    def paired(self) -> None:
        """The relay has joined us to a peer. Anything in flight before may have been lost."""
        self.unpaired()
        hello = Hello(PROTOCOL_VERSION, self._identity, self._received, self.delivered, self._options)
        self._control.append(hello)

    def unpaired(self) -> None:
        self.live = False
        self._control.clear()

    def receive(self, frame: Frame) -> None:
        if isinstance(frame, Hello):
            self._greeted(frame)
        elif not self.live:
            return
        elif isinstance(frame, Data):
            self._take(frame)
        elif isinstance(frame, Ack):
            self._forget(frame.delivered)
        elif isinstance(frame, Signal):
            self.peer_action = frame.action

    def next_frame(self) -> Frame | None:
        """Return the next frame to send, if there is one."""
        if self._control:
            return self._control.popleft()
        if not self.live or self._sent == self._written or self._sent_cost >= self._window:
            return None
        record = self._unacked[self._sent - self._acked]
        self._sent += 1
        self._sent_cost += _cost(record)
        return record

    def peek(self) -> Data | None:
        """Return the oldest record that has not been handed on."""
        return self._inbox[0] if self._inbox else None

    @property
    def waiting(self) -> Iterable[Data]:
        """That record, and those behind it."""
        return self._inbox

    def consume(self) -> None:
        """Note that the record from `peek` has been handed on."""
        record = self._inbox.popleft()
        self._inbox_cost -= _cost(record)
        self._unreported_cost += _cost(record)
        # An acknowledgement for each record would double the messages of a small request.
        if self._unreported_cost >= self._window // 4 or record.channel is Channel.EXIT:
            self.acknowledge()

    @property
    def _acked(self) -> int:
        return self._written - len(self._unacked)

    @property
    def delivered(self) -> int:
        return self._received - len(self._inbox)

    def acknowledge(self) -> None:
        if self.live:
            self._unreported_cost = 0
            self._control.append(Ack(self.delivered))

    def _greeted(self, hello: Hello) -> None:
        if hello.version < OLDEST_PROTOCOL_VERSION:
            raise ProtocolError(f"the peer speaks protocol {hello.version}, which is too old")
        if self.peer is not None and hello.identity != self.peer.identity:
            raise WrongPeer(f"expected {self.peer.identity}, but met {hello.identity}")
        if (holder := hello.options.get("holder", 0)) < self.holder:
            # Invariant `one holder at a time`. Our own greeting tells the other end that it is behind.
            return
        if holder > self.holder:
            self._follow(hello, holder)
        if not 0 <= hello.delivered <= hello.received <= self._written:
            raise ProtocolError(f"the peer claims {hello.received} records of {self._written}")
        self.peer = self.peer or hello
        self.live = True
        self._forget(hello.delivered)
        self._sent = max(hello.received, self._acked)
        self._sent_cost = sum(_cost(record) for record in self._unacked if record.number < self._sent)
        if self._unreported_cost:
            self.acknowledge()
        if self._action is not None:
            self._control.append(Signal(self._action))

    def _follow(self, hello: Hello, holder: int) -> None:
        if self.on_new_holder is None:
            raise Superseded("a later try has taken the task over")
        unacknowledged = list(self._unacked)
        self._begin()
        self.on_new_holder(hello, unacknowledged)
        self.peer, self._options = hello, {**self._options, "holder": holder}
        self.paired()

    def _take(self, record: Data) -> None:
        # Others are repeats or leftovers of an earlier pairing: our greeting has rewound the sender.
        if record.number != self._received:
            return
        if self._inbox_cost >= self._window:
            raise ProtocolError("the peer sent more than its window allows")
        self._inbox.append(record)
        self._inbox_cost += _cost(record)
        self._received += 1

    def _forget(self, delivered: int) -> None:
        if delivered > self._written:
            raise ProtocolError(f"the peer acknowledges {delivered} records of {self._written}")
        records = []
        while self._unacked and self._unacked[0].number < delivered:
            records.append(record := self._unacked.popleft())
            self._unacked_cost -= _cost(record)
            if record.number < self._sent:
                self._sent_cost -= _cost(record)
        self._sent = max(self._sent, self._acked)
        self.on_acknowledged(records)
