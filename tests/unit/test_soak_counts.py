"""The soak's counts see what they are meant to see."""

import contextlib
import hashlib
import socket
from types import SimpleNamespace

import pytest

from benchmarks.soak import counts, is_clean, jobs, leaks, tries
from benchmarks.soak.monitor import BEGUN, FINISHED, MIDWAY, Monitor
from devenv.probe import steps

WARNING = "The JVM's output in this log may be incomplete"
JOINING = "Joining the JVM of try 1. Its output goes on here, and may repeat lines"


def part(state, logs, *, done=True, xcom=None):
    """One worker's, with its messages by logger."""
    return SimpleNamespace(
        state=state,
        done=done,
        ti=SimpleNamespace(reports=[]),
        xcoms={"return_value": xcom},
        events=lambda logger=None: list(logs.get(logger, ())),
    )


def jvm(reached, pod=None):
    return SimpleNamespace(stages={reached}, overlapped=False, pod=pod)


def count(state, *, crashes=False, faults=(), reached=FINISHED, change=list, warned=False, jvms=1, done=True):
    """Count for a try whose log holds what it wrote until that stage, with a change to the records."""
    script = tries.script(0, steps.halt(1) if crashes else None)
    attempt = tries.Try([], script, crashes, faults=set(faults))
    logs = {
        "task.stdout": attempt.lines("stdout", reached),
        "probe": change(attempt.lines("log", reached)),
        None: [WARNING] * warned,
    }
    attempt.parts = [part(state, logs, done=done)]
    return counts.count(attempt, [jvm(reached)] * jvms)


def lose_three(lines):
    return lines[:-3]


@pytest.mark.parametrize(
    ("state", "details", "expected"),
    [
        ("success", {}, {}),
        ("success", {"jvms": 2}, {"ran_twice": 1}),
        ("success", {"reached": MIDWAY, "faults": ["kill_pod"]}, {"false_success": 1}),
        ("success", {"change": lambda lines: [*lines, lines[-1]]}, {"bad_log_lines": 1}),
        ("success", {"change": lambda lines: [lines[1], lines[0], *lines[2:]]}, {"bad_log_lines": 2}),
        ("success", {"warned": True}, {"needless_warnings": 1}),
        ("up_for_retry", {"warned": True, "faults": ["absent_api"]}, {}),
        ("up_for_retry", {"warned": True, "faults": ["term_worker"]}, {"needless_warnings": 1}),
        ("up_for_retry", {}, {"failed_by_us": 1}),
        ("up_for_retry", {"crashes": True}, {}),
        ("up_for_retry", {"crashes": True, "reached": MIDWAY}, {"failed_by_us": 1, "killed_while_wanted": 1}),
        ("up_for_retry", {"crashes": True, "change": lose_three}, {"bad_log_lines": 3}),
        ("up_for_retry", {"faults": ["kill_pod"], "change": lose_three}, {"bad_log_lines": 3}),
        ("up_for_retry", {"faults": ["kill_pod"], "change": lose_three, "warned": True}, {}),
        ("running", {"faults": ["kill_worker"], "change": lose_three}, {}),
        ("restarting", {"faults": ["clear"], "reached": MIDWAY, "change": lose_three}, {"bad_log_lines": 3}),
        ("restarting", {"faults": ["clear"], "reached": MIDWAY, "done": False}, {"failed_by_us": 1}),
        (
            "restarting",
            {"faults": ["clear"], "reached": BEGUN, "jvms": 0, "warned": True},
            {"needless_warnings": 1},
        ),
    ],
)
def test_counts(state, details, expected):
    assert count(state, **details) == expected


def count_next_try(state="success", *, first_line=90, own=0, left=1, said=JOINING, faults=()):
    """Count for the try after a durable one, whose killed worker had logged 100 lines of each channel."""

    def attempt(state, span, messages, **details):
        made = tries.Try([], tries.script(0, None), False, **details)
        logs = {logger: made.lines(channel)[span] for channel, logger in tries.LOGGERS.items()}
        made.parts = [part(state, {**logs, None: messages})]
        return made

    killed = attempt("running", slice(100), [], faults={"kill_worker"})
    following = attempt(state, slice(first_line, None), [said], faults=set(faults), predecessors=(killed,))
    return counts.count(following, [jvm(FINISHED)] * own, [jvm(FINISHED)] * left)


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({}, set()),
        ({"first_line": 100}, set()),
        ({"first_line": 101}, {"bad_log_lines"}),
        ({"said": "Joining the JVM of try 1"}, {"bad_log_lines"}),
        ({"state": "up_for_retry"}, {"durable_lost", "failed_by_us"}),
        ({"state": "up_for_retry", "faults": ["kill_pod"]}, set()),
        ({"own": 1, "first_line": 0, "said": ""}, {"durable_lost", "killed_while_wanted"}),
        ({"own": 1, "first_line": 0, "said": "", "faults": ["kill_pod"]}, set()),
        ({"own": 1, "first_line": 0, "said": "", "left": 0}, set()),
    ],
)
def test_counts_after_a_durable_task_lost_its_worker(details, expected):
    assert set(count_next_try(**details)) == expected


def count_job(state="success", *, reached=FINISHED, result="own", own=1, said=(), xcom="own", **details):
    """Count for a job that was deferred after its 100th line, and whose `post_execute` got that result."""
    attempt = tries.Try([], tries.job_script("deferrable", None), False, "deferrable", **details)
    lines = attempt.lines("stdout", reached) * own
    attempt.parts = [
        part(state, {"task.stdout": lines[:100], None: said}),
        part(state, {"task.stdout": lines[100:], jobs.LOGGER: [result] * bool(result)}, xcom=xcom),
    ]
    return counts.count(attempt, [jvm(reached, "own")] * own)


FAILED = {"state": "up_for_retry", "result": None}


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({}, set()),
        ({"xcom": None}, {"false_success"}),
        ({"ordeals": {"reject"}}, {"false_success", "failed_by_us"}),
        ({"state": "up_for_retry", "ordeals": {"reject"}}, set()),
        ({"own": 0, "result": "earlier", "xcom": "earlier"}, {"replayed", "false_success", "failed_by_us"}),
        ({**FAILED, "own": 0, "said": [JOINING], "faults": {"kill_pod"}}, {"replayed"}),
        ({**FAILED, "reached": MIDWAY, "ordeals": {"slow_api"}}, {"killed_while_wanted", "failed_by_us"}),
        ({**FAILED, "ordeals": {"late_resume"}}, {"killed_while_wanted", "failed_by_us"}),
        ({**FAILED, "reached": MIDWAY, "faults": {"term_worker"}}, set()),
        ({**FAILED, "reached": MIDWAY, "faults": {"term_worker"}, "state": "failed"}, {"failed_by_us"}),
        ({**FAILED, "reached": MIDWAY, "state": "deferred"}, {"failed_by_us"}),
    ],
)
def test_counts_of_a_job(details, expected):
    assert set(count_job(**details)) == expected


@pytest.mark.parametrize(
    ("durable", "fault", "state", "expected"),
    [
        (True, "kill_worker", "running", True),
        (True, "kill_worker", "up_for_retry", False),
        (True, "term_worker", "up_for_retry", True),
        (True, "absent_api", "running", True),
        (False, "term_worker", "running", False),
        (True, "kill_pod", "up_for_retry", False),
    ],
)
def test_only_a_durable_try_that_lost_its_worker_must_be_joined(durable, fault, state, expected):
    attempt = tries.Try([part(state, {})], [], False, faults={fault}, options={"durable": durable})
    assert attempt.leaves_its_jvm is expected


@pytest.mark.parametrize("place", leaks.PLACES)
def test_a_secret_counts_once_in_each_place(place):
    found, secret = leaks.Leaks(), leaks.new_secret()
    found.search(place, {"message": "password=***"})
    assert len(found) == 0
    found.search(place, {"message": f"{secret}, {secret}\n-Dkey={leaks.new_pod_secret()}"})
    assert len(found) == (1 if place == leaks.TASK_LOG else 2)


def test_the_state_store_may_not_have_what_takes_a_jvm_over():
    found, hashed = leaks.Leaks(), hashlib.sha256(b"a-Secret_1").hexdigest()
    found.search_state_store([{"hash": hashed}], {hashed})
    assert len(found) == 0
    found.search_state_store([{"task": ["a-Secret_1"]}], {hashed})
    assert len(found) == 1


def test_tries_overlap_only_while_an_earlier_jvm_of_the_same_task_is_alive():
    with contextlib.closing(Monitor({"a": "third"}.get)) as monitor, contextlib.ExitStack() as stack:

        def begin(try_id, task_id):
            jvm = stack.enter_context(socket.create_connection(("127.0.0.1", monitor.port)))
            jvm.sendall(f"{try_id} {task_id} {BEGUN}\n".encode())
            jvm.recv(1)
            return jvm

        begin("first", "task").close()
        begin("second", "task")
        begin("pod/a", "task")
        begin("unrelated", "other")
        names = ("first", "second", "third", "unrelated")
        assert [name for name in names if monitor.jvms_of(name)[0].overlapped] == ["third"]


def test_a_fault_that_met_no_running_task_fails_the_soak():
    clean = {**dict.fromkeys(counts.COUNTS, 0), "never_met": [], "never_searched": []}
    assert is_clean(clean)
    assert not is_clean({**clean, "never_met": ["leader_outage"]})
    assert not is_clean({**clean, "never_searched": ["Event"]})
