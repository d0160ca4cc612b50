"""What a sidecar keeps for a durable task is bounded."""

import msgspec
import pytest

from jvmpods_link.protocol.messages import Channel, Data, ProtocolError
from jvmpods_link.protocol.session import Session
from jvmpods_link.sidecar import durable, masks, streams

WINDOW = 4096


def encode(*fields):
    body = msgspec.msgpack.encode(fields)
    return len(body).to_bytes(4) + body


class Link:
    def __init__(self, folder):
        self.sidecar = Session("pod", window=WINDOW)
        self.streams = streams.Streams(self.sidecar, folder, lambda: 0)
        self.to_jvm = bytearray()
        self.join(0)

    def join(self, holder):
        self.worker = Session("task", {"holder": holder, "detachTimeout": 60}, WINDOW)
        self.worker.write(Channel.COMM, encode(0, "the task"))
        self.worker.paired()
        self.sidecar.paired()
        return self.exchange()

    def exchange(self):
        """Return what the worker has got."""
        got, busy = b"", True
        while busy:
            busy = False
            self.streams.refill()
            for sender, receiver in ((self.sidecar, self.worker), (self.worker, self.sidecar)):
                while (frame := sender.next_frame()) is not None:
                    receiver.receive(frame)
                    busy = True
            while record := self.sidecar.peek():
                self.sidecar.consume()
                self.streams.durable.receive(record)
            while record := self.worker.peek():
                self.worker.consume()
                got += record.payload
        self.streams.durable.deliver(lambda data: self.to_jvm.extend(data) or len(data))
        return got

    def ask(self, number, kind, key, value=None):
        request, reply = encode(number, {"type": kind, "key": key, "value": value}), encode(number, None)
        self.streams.write(Channel.COMM, request)
        assert self.exchange() == request
        self.worker.write(Channel.COMM, reply)
        self.exchange()
        assert self.to_jvm.endswith(reply)
        return request


@pytest.fixture
def link(tmp_path):
    return Link(str(tmp_path))


def test_a_detached_jvm_waits_at_the_disk_limit_and_loses_nothing(link, monkeypatch):
    monkeypatch.setattr(streams, "DISK_LIMIT", 50_000)
    link.sidecar.unpaired()
    written, reported_at = b"", None
    while link.streams.has_room and len(written) < 100_000:
        written += (line := b"%999d\n" % len(written))
        link.streams.write(Channel.STDOUT, line)
        if reported_at is None and link.streams.report()["outputWaiting"]:
            reported_at = len(written)
    assert 50_000 <= len(written) <= 51_000 + WINDOW
    assert 25_000 <= reported_at <= 26_000 + WINDOW
    assert link.join(1) == written
    assert link.streams.has_room
    assert not link.streams.report()["outputWaiting"]


def test_a_held_jvm_waits_for_its_worker_and_not_for_the_disk(link):
    link.streams.write(Channel.STDOUT, b"x" * WINDOW)
    assert not link.streams.has_room


@pytest.mark.parametrize(("limit", "value"), [("MOST_KEPT_MESSAGES", 3), ("MOST_KEPT_BYTES", 2500)])
def test_past_a_limit_on_xcoms_the_task_runs_on_but_cannot_be_joined(link, monkeypatch, limit, value):
    monkeypatch.setattr(durable, limit, value)
    kept = [link.ask(number, "SetXCom", f"key {number}", "x" * 1000) for number in (1, 2, 3)]
    assert link.streams.report()["detachTimeout"] == 60
    assert link.join(1) == b"".join(kept)
    for number in (4, 5):
        link.ask(number, "SetXCom", f"key {number}")
        assert link.streams.report()["detachTimeout"] == 0
    with pytest.raises(ProtocolError, match="more XComs than can be kept"):
        link.join(2)


def test_reads_and_overwritten_xcoms_do_not_count(link, monkeypatch):
    monkeypatch.setattr(durable, "MOST_KEPT_MESSAGES", 3)
    for number in range(1, 20, 2):
        link.ask(number, "GetVariable", f"key {number}")
        last = link.ask(number + 1, "SetXCom", "progress", number)
    assert link.join(1) == last


def fetch(link, number, kind, reply):
    link.streams.write(Channel.COMM, encode(number, {"type": kind}))
    link.exchange()
    link.worker.write(Channel.COMM, encode(number, reply))
    link.exchange()


def test_a_new_worker_gets_no_output_until_it_masks_what_the_jvm_has_fetched(link):
    fetch(link, 1, "GetConnection", {"password": "hunter2", "extra": "{}", "login": "etl"})
    fetch(link, 2, "GetVariable", {"key": "api_key", "value": "s3cret"})
    fetch(link, 3, "GetXCom", {"key": "rows", "value": "many"})
    link.streams.write(Channel.STDOUT, b"hunter2\n")
    before = bytes(link.to_jvm)
    link.join(1)
    link.streams.write(Channel.STDOUT, b"s3cret\n")
    request_id, request = msgspec.msgpack.decode(link.join(2)[4:])
    assert request["type"] == "MaskSecret"
    assert sorted(request["value"], key=str) == ["hunter2", {"api_key": "s3cret"}, "{}"]
    link.worker.write(Channel.COMM, encode(request_id, None))
    assert (link.exchange() + link.exchange(), link.to_jvm) == (b"hunter2\ns3cret\n", before)


def test_a_task_with_more_secrets_than_can_be_kept_cannot_be_joined(link, monkeypatch):
    monkeypatch.setattr(masks, "MOST_BYTES", 1000)
    for number in range(20):
        fetch(link, number, "GetConnection", {"password": "the same" * 50})
    assert link.streams.report()["detachTimeout"] == 60
    fetch(link, 20, "GetConnection", {"password": "another" * 100})
    assert link.streams.report()["detachTimeout"] == 0


def test_a_worker_of_the_first_release_is_sent_no_sealed_masks(link):
    link.worker.write(Channel.MASKS, b"sealed\n")
    link.exchange()
    assert link.join(1) == b""


def test_a_jobs_input_with_its_env_never_goes_to_the_disk(tmp_path):
    task = durable.DurableTask(Session("pod"), None, str(tmp_path / "no such folder"), lambda: 0)
    given, got = (2**20).to_bytes(4) + b"E" * 2**20, bytearray()
    task.receive(Data(0, Channel.COMM, given))
    task.deliver(lambda data: got.extend(data) or len(data))
    assert got == given
