"""A job's worker: while its log is stuck, when it is interrupted, and from one holder to the next."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from devenv.waiting import wait_for
from jvmpods_coordinator.launch import job as job_module
from jvmpods_coordinator.launch import job_log
from jvmpods_coordinator.output import lines
from jvmpods_link.protocol.constants import Topic
from jvmpods_link.protocol.messages import MAX_PAYLOAD, Action, Channel
from jvmpods_link.protocol.session import Session
from jvmpods_link.proxy.values import Detached, ExitReport, Holder, Lost
from jvmpods_link.sidecar import recent_output
from jvmpods_link.sidecar.streams import Streams
from jvmpods_link.transport import session_driver
from tests.unit.job_pod import INPUT, Pod, Worker

FIRST = Holder(0, 60)
FLOOD = [f"line {number:050}" for number in range(40_000)]
"""More than the window holds."""


@pytest.fixture
def pod(tmp_path, monkeypatch):
    pod = Pod(str(tmp_path))
    monkeypatch.setattr(session_driver, "RelayConnection", pod.open)
    return pod


@pytest.fixture
def worker(pod):
    workers = []
    yield lambda *args, **options: workers.append(Worker(*args, **options)) or workers[-1]
    for each in workers:
        each.flowing.set()
        each.link.close()


@pytest.fixture
def meanwhile():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


@pytest.fixture
def alarm():
    """Return what interrupts the main thread as `execution_timeout` does, whose handler logs."""

    def ring(worker):
        def handle(*_):
            worker.flowing.set()
            worker.write("Process timed out")
            raise TimeoutError

        signal.signal(signal.SIGUSR1, handle)
        return lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.getsignal(signal.SIGUSR1)
    yield ring
    signal.signal(signal.SIGUSR1, before)


def text_of(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def wait_for_turns(pod):
    turns = pod.turns
    wait_for(lambda: pod.turns > turns + 20, "the worker to serve its link", 10)


def deferred(worker):
    """Return the next holder."""
    outcome = worker.follow(defer=True)
    worker.link.close()
    assert isinstance(outcome, Detached)
    return Holder(1, 60, (0, outcome.delivered))


def test_a_worker_whose_log_is_stuck_serves_its_link_and_the_job_waits(pod, worker, meanwhile):
    stuck = worker()
    stuck.flowing.clear()
    pod.print(text_of(FLOOD))
    pod.exit()
    following = meanwhile(stuck.follow)
    wait_for(stuck.lock.locked, "the log to be stuck")
    wait_for_turns(pod)
    assert len(pod.unread) > 10
    stuck.flowing.set()
    assert (following.result(), stuck.lines) == (ExitReport(0), FLOOD)


def test_lines_before_a_stuck_log_are_kept_for_the_next_worker(pod, worker, meanwhile, monkeypatch):
    """They may have got no further than the supervisor's socket."""
    monkeypatch.setattr(recent_output, "SAVE_TIME", 1.5)
    first = worker(FIRST)
    pod.print(b"perhaps not saved\n")
    meanwhile(first.follow)
    wait_for(lambda: first.lines, "the first line")
    first.flowing.clear()
    pod.print(b"stuck\n")
    turns = pod.turns
    wait_for(lambda: pod.turns > turns + 700, "over 3.5 s of turns")
    first.link.close()
    pod.exit()
    second = worker(Holder(1, 60, (0, None)))
    assert (second.follow(), second.lines) == (ExitReport(0), ["perhaps not saved", "stuck"])


def test_a_timeout_in_the_middle_of_a_line_stops_the_job_and_loses_nothing(pod, worker, meanwhile, alarm):
    stuck = worker()
    stuck.flowing.clear()
    ring = alarm(stuck)
    pod.print(text_of(FLOOD))

    def jvm():
        wait_for(stuck.lock.locked, "the log to be stuck")
        ring()
        wait_for(lambda: pod.got(Channel.TIME_LIMIT), "the order to stop", 30)
        pod.print(b"hook ran\n")
        pod.exit(143)

    meanwhile(jvm)
    with pytest.raises(TimeoutError):
        stuck.follow()
    stuck.lines.remove("Process timed out")
    assert (stuck.outcome, stuck.lines) == (ExitReport(143), [*FLOOD, "hook ran"])


def test_nor_does_it_deadlock_in_a_message_of_our_own(worker, meanwhile, alarm):
    stuck = worker()
    stuck.flowing.clear()
    ring = alarm(stuck)
    meanwhile(lambda: wait_for(stuck.lock.locked, "the log to be stuck") and ring())
    with pytest.raises(TimeoutError):
        stuck.log.own.info("Waiting for a pod")
    assert stuck.lines == ["Waiting for a pod", "Process timed out"]


def test_the_grace_of_a_stopped_job_does_not_run_while_its_output_waits(pod, worker, meanwhile, monkeypatch):
    monkeypatch.setattr(job_module, "LAST_DUMP_TIMEOUT", 0)
    slow = worker(grace=0.5)
    slow.flowing.clear()
    slow.link.time_out()
    pod.print(text_of(FLOOD))
    following = meanwhile(slow.follow)
    wait_for(lambda: pod.turns > 200, "twice the grace")
    slow.flowing.set()
    assert (following.result(), slow.lines) == (Lost("the JVM did not stop in time"), FLOOD)


@pytest.mark.parametrize("leaves", [True, False])
def test_a_worker_that_is_told_to_stop_serves_its_link_while_it_asks_airflow(pod, worker, meanwhile, leaves):
    stopped = worker(FIRST, should_leave=lambda: wait_for_turns(pod) or leaves)
    following = meanwhile(stopped.follow)
    wait_for(lambda: pod.got(Channel.COMM), "the job to begin")
    stopped.link.stop()
    wait_for(lambda: following.done() or pod.session.peer_action is not None, "the decision")
    pod.exit(143)
    expected = (Detached(0), None) if leaves else (ExitReport(143), Action.TERM)
    assert (following.result(), pod.session.peer_action) == expected


def test_a_job_that_was_stopped_before_it_began_does_not_begin(pod, worker, meanwhile):
    stopped = worker()
    stopped.link.stop()
    meanwhile(stopped.follow)
    wait_for(lambda: pod.session.peer_action is Action.TERM, "TERM")
    wait_for_turns(pod)
    assert pod.got(Channel.COMM) == b""


def test_a_durable_job_outlives_the_supervisor_that_read_its_log(pod, worker):
    def broken(record):
        raise BrokenPipeError

    orphan = worker(FIRST)
    orphan.log.write = broken
    pod.print(b"a line\n")
    assert (orphan.follow(), pod.session.peer_action) == (Detached(0), None)


TRACE = ["java.io.IOException: broke", "\tat Job.main(Job.java:1)"]


@pytest.mark.parametrize("told_to_stop", [False, True])
def test_a_worker_that_leaves_first_logs_what_it_holds(pod, worker, meanwhile, monkeypatch, told_to_stop):
    monkeypatch.setattr(job_log, "JOIN_TIME", 600)
    monkeypatch.setattr(job_log, "PROGRESS_INTERVAL", 600)
    pod.print(text_of(TRACE))
    pod.print(b"1%\r2%\r3", Channel.STDERR)
    first = worker(FIRST, should_leave=lambda: True)
    leaving = meanwhile(first.follow, defer=not told_to_stop)
    if told_to_stop:
        wait_for_turns(pod)
        first.link.stop()
    delivered = leaving.result().delivered
    first.link.close()
    pod.print(b"%\n", Channel.STDERR)
    pod.exit()
    second = worker(Holder(1, 60, (0, delivered)))
    second.follow()
    assert (first.lines, second.lines) == (["\n".join(TRACE), "1%\r2%"], ["3%"])


def test_held_text_that_is_stuck_on_its_way_to_the_log_is_kept(pod, worker, meanwhile, monkeypatch):
    monkeypatch.setattr(recent_output, "SAVE_TIME", 1)
    first = worker(FIRST)
    first.flowing.clear()
    pod.print(text_of(TRACE))
    meanwhile(first.follow)
    wait_for(first.lock.locked, "the log to be stuck")
    turns = pod.turns
    wait_for(lambda: pod.turns > turns + 500, "over 2.5 s of turns")
    first.link.close()
    pod.exit()
    second = worker(Holder(1, 60, (0, None)))
    second.follow()
    assert second.lines == ["\n".join(TRACE)]


def test_a_later_worker_quotes_what_an_earlier_one_logged_and_does_not_log_it_again(pod, worker):
    pod.print(text_of(['Exception in thread "main" java.io.IOException: hunter2', TRACE[1]]), Channel.STDERR)
    second = worker(deferred(worker(FIRST, {"hunter2"})))
    pod.exit(1)
    second.follow()
    assert (second.lines, second.log.failure_excerpt()) == ([], f"java.io.IOException: ***\n{TRACE[1]}")


def test_a_worker_of_an_earlier_release_gets_no_tail_and_leaves_its_progress_in_the_pod(
    pod, worker, monkeypatch
):
    monkeypatch.setattr(job_module, "READS_JOBS", "somethingElse")
    pod.print(b"first\n1%\r2%\r")
    second = worker(deferred(worker(FIRST)))
    pod.exit(1)
    second.follow()
    assert (second.lines, second.log.failure_excerpt()) == (["1%\r2%"], "2%")


def test_a_job_that_prints_during_each_write_is_deferred_and_loses_no_line(pod, worker, monkeypatch):
    first, printed = worker(FIRST), []

    def print_another():
        printed.append(f"line {len(printed)}")
        pod.print(text_of(printed[-1:]))
        wait_for(lambda: not pod.unread, "the line to be sent")

    write_due = first.log.write_due
    monkeypatch.setattr(first.log, "write_due", lambda: (write_due(), print_another()))
    printed.append("line 0")
    pod.print(text_of(printed))
    second = worker(deferred(first))
    pod.exit()
    second.follow()
    assert first.lines + second.lines == printed


def test_a_resumed_job_with_a_secret_is_deferred_again(pod, worker, meanwhile):
    second = worker(deferred(worker(FIRST, {"hunter2"})), {"hunter2"})
    resuming = meanwhile(second.link.follow, b"", TimeoutError, defer=True)
    assert isinstance(resuming.result(30), Detached)


def test_a_resumed_job_that_is_past_its_time_is_stopped(pod, worker, meanwhile):
    second = worker(deferred(worker(FIRST)))
    following = meanwhile(second.follow, deadline=0)
    wait_for(lambda: pod.got(Channel.TIME_LIMIT), "the order to stop")
    pod.exit(143)
    with pytest.raises(TimeoutError, match="execution_timeout"):
        following.result()


def test_one_that_had_ended_is_collected_however_late(pod, worker, meanwhile):
    second = worker(deferred(worker(FIRST)))
    pod.print(b"last\n")
    pod.exit()
    second.flowing.clear()
    following = meanwhile(second.follow, deadline=0)
    wait_for(lambda: pod.turns > 400, "the time in which it would have given up")
    second.flowing.set()
    assert (following.result().code, second.lines) == (0, ["last"])


def test_a_job_that_is_left_or_stopped_in_the_middle_of_a_secret_leaves_no_half(pod, worker, meanwhile):
    first = worker(FIRST, {"hunter2-hunter2"})
    pod.print(b"used hunter2-hun")
    second = worker(deferred(first), {"hunter2-hunter2"})
    assert first.log.failure_excerpt() == "used ***"
    second.link.time_out()
    following = meanwhile(second.follow)
    wait_for(lambda: pod.got(Channel.TIME_LIMIT), "the order to stop")
    pod.exit(143)
    following.result()
    assert second.lines == ["used ***"]


def test_a_long_line_is_whole_after_a_deferral(pod, worker):
    pod.print("€".encode() * 1_000_000 + b"\xe2")
    first = worker(FIRST)
    second = worker(deferred(first))
    pod.print(b"\x82\xac\n")
    pod.exit()
    second.follow()
    assert (first.lines, second.lines) == ([], ["€" * 1_000_001])


@pytest.mark.parametrize("unit", ["€", "hunter2-€-hunter2"])
def test_a_line_past_the_limit_is_cut_in_no_character_or_secret(pod, worker, meanwhile, monkeypatch, unit):
    monkeypatch.setattr(lines, "LONGEST_LINE", MAX_PAYLOAD)
    pod.print(unit.encode() * 100_000)
    first = worker(FIRST, {"hunter2-€-hunter2"})
    deferring = meanwhile(first.follow, defer=True)
    wait_for(lambda: pod.turns > 300, "the time in which it would have left")
    pod.print(b"\n")
    assert isinstance(deferring.result(), Detached)
    assert len(first.lines) > 2
    assert "".join(first.lines) == (unit if unit == "€" else "***") * 100_000


def test_a_link_that_is_lost_in_the_middle_of_a_secret_leaves_no_half_of_it(pod, worker, meanwhile):
    cut_off = worker(FIRST, {"hunter2-hunter2"})
    pod.print(b"first\nused hunter2-hun")
    following = meanwhile(cut_off.follow)
    wait_for(lambda: cut_off.lines, "the first line")
    pod.dismissed = True
    assert isinstance(following.result(), Lost)
    assert cut_off.log.failure_excerpt() == "first\nused ***"
    assert cut_off.lines == ["first", "used ***"]


def test_the_sidecar_keeps_only_the_end_of_an_endless_line(pod, worker, monkeypatch):
    monkeypatch.setattr(recent_output, "_KEPT_OF_A_LINE", MAX_PAYLOAD)
    pod.print("€".encode() * 1_000_000)
    second = worker(deferred(worker(FIRST)))
    pod.print(b"\n")
    pod.exit()
    second.follow()
    assert set(second.lines[0]) == {"€"}
    assert MAX_PAYLOAD <= len(second.lines[0].encode()) <= 3 * MAX_PAYLOAD


def test_a_later_worker_masks_what_the_first_did_and_the_pod_cannot_read_it(pod, worker):
    secrets = {"hunter2-hunter2", "long-" * MAX_PAYLOAD}
    second = worker(deferred(worker(FIRST, secrets)), {"rotated-since"})
    pod.print(b"used hunter2-hunter2\n")
    pod.exit()
    second.follow()
    assert (second.lines, second.secrets) == (["used ***"], {*secrets, "rotated-since"})
    assert pod.received[0].channel is Channel.MASKS
    assert b"hunter2" not in pod.got(Channel.MASKS)


def test_a_sidecar_of_the_first_release_is_sent_no_masks(pod, worker, tmp_path):
    pod.session = Session("pod")
    pod.streams = Streams(pod.session, str(tmp_path), time.monotonic)
    deferred(worker(FIRST, {"hunter2-hunter2"}))
    assert [(record.channel, record.payload) for record in pod.received] == [(Channel.COMM, INPUT)]


@pytest.fixture(params=[None, FIRST], ids=["plain", "durable"])
def ended(request, pod, worker):
    pod.exit()
    ended = worker(request.param)
    assert ended.follow() == ExitReport(0)
    return ended.link


def unpair(pod):
    pod.reachable = False
    wait_for(lambda: not pod.session.live, "the link to lapse")


def test_the_link_is_served_and_the_result_kept_until_airflow_has_it(pod, ended):
    wait_for_turns(pod)
    assert not pod.streams.drained
    ended.close()
    assert pod.streams.drained


def test_closing_waits_for_a_link_that_has_lapsed(pod, ended, meanwhile):
    unpair(pod)
    closing = meanwhile(ended.close)
    wait_for_turns(pod)
    pod.reachable = True
    closing.result()
    assert pod.streams.drained


def test_that_wait_has_a_limit(pod, ended, monkeypatch):
    monkeypatch.setattr(job_module, "_ACKNOWLEDGE_TIMEOUT", 0.1)
    unpair(pod)
    ended.close()
    assert not pod.streams.drained


@pytest.mark.parametrize("end", ["final status", "dismissal"])
def test_it_does_not_wait_for_a_task_that_the_operator_has_ended(pod, ended, monkeypatch, meanwhile, end):
    monkeypatch.setattr(job_module, "_ACKNOWLEDGE_TIMEOUT", 30)
    unpair(pod)
    if end == "dismissal":
        pod.dismissed = True
    else:
        pod.notices.append({"topic": Topic.STATUS, "final": True, "status": {}})
    meanwhile(ended.close).result(10)
