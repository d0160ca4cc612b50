"""The soak's counts see what they are meant to see."""

import contextlib
import socket
from types import SimpleNamespace

import pytest

from benchmarks.soak import counts, is_clean, tries
from benchmarks.soak.monitor import BEGUN, FINISHED, MIDWAY, Monitor
from devenv.probe import steps

WARNING = "The JVM's output in this log may be incomplete"
JOINING = "Joining the JVM of try 1. Its output goes on here, and may repeat lines"


def count(state, *, crashes=False, faults=(), reached=FINISHED, change=list, warned=False, jvms=1, done=True):
    """Count for a try whose log holds what it wrote until that stage, with a change to the records."""
    script = tries.script(0, steps.halt(1) if crashes else None)
    attempt = tries.Try(SimpleNamespace(state=state, done=done), script, crashes, set(faults))
    attempt.task.events = lambda logger=None: {
        "task.stdout": attempt.lines("stdout", reached),
        "probe": change(attempt.lines("log", reached)),
        None: [WARNING] * warned,
    }[logger]
    return counts.count(attempt, [SimpleNamespace(stages={reached}, overlapped=False)] * jvms)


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
        ("up_for_retry", {}, {"failed_by_us": 1}),
        ("up_for_retry", {"crashes": True}, {}),
        ("up_for_retry", {"crashes": True, "reached": MIDWAY}, {"failed_by_us": 1}),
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

    def attempt(state, part, messages, **details):
        made = tries.Try(SimpleNamespace(state=state, done=True), tries.script(0, None), False, **details)
        logs = {logger: made.lines(channel)[part] for channel, logger in tries.LOGGERS.items()}
        made.task.events = lambda logger=None: list(logs.get(logger, messages))
        return made

    killed = attempt("running", slice(100), [], faults={"kill_worker"})
    following = attempt(state, slice(first_line, None), [said], faults=set(faults), predecessors=(killed,))
    jvm = SimpleNamespace(stages={FINISHED}, overlapped=False)
    return counts.count(following, [jvm] * own, [jvm] * left)


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({}, set()),
        ({"first_line": 100}, set()),
        ({"first_line": 101}, {"bad_log_lines"}),
        ({"said": "Joining the JVM of try 1"}, {"bad_log_lines"}),
        ({"state": "up_for_retry"}, {"durable_lost", "failed_by_us"}),
        ({"state": "up_for_retry", "faults": ["kill_pod"]}, set()),
        ({"own": 1, "first_line": 0, "said": ""}, {"durable_lost"}),
        ({"own": 1, "first_line": 0, "said": "", "faults": ["kill_pod"]}, set()),
        ({"own": 1, "first_line": 0, "said": "", "left": 0}, set()),
    ],
)
def test_counts_after_a_durable_task_lost_its_worker(details, expected):
    assert set(count_next_try(**details)) == expected


@pytest.mark.parametrize(
    ("durable", "fault", "state", "excused"),
    [
        (True, "kill_worker", "success", True),
        (False, "kill_worker", "success", False),
        (True, "cut", "success", False),
        (True, "kill_worker", "running", False),
        (True, "kill_worker", "failed", False),
    ],
)
def test_a_pod_may_stay_only_if_its_durable_worker_died_after_the_success(durable, fault, state, excused):
    attempt = tries.Try(SimpleNamespace(state=state), [], False, {fault}, options={"durable": durable})
    assert attempt.leaves_its_pod is excused


def test_tries_overlap_only_while_an_earlier_jvm_of_the_same_task_is_alive():
    with contextlib.closing(Monitor()) as monitor, contextlib.ExitStack() as stack:

        def begin(try_id, task_id):
            jvm = stack.enter_context(socket.create_connection(("127.0.0.1", monitor.port)))
            jvm.sendall(f"{try_id} {task_id} {BEGUN}\n".encode())
            jvm.recv(1)
            return jvm

        begin("first", "task").close()
        begin("second", "task")
        begin("third", "task")
        begin("unrelated", "other")
        names = ("first", "second", "third", "unrelated")
        assert [name for name in names if monitor.jvms_of(name)[0].overlapped] == ["third"]


def test_a_fault_that_met_no_running_task_fails_the_soak():
    zeros = dict.fromkeys(counts.COUNTS, 0)
    assert is_clean({**zeros, "never_met": []})
    assert not is_clean({**zeros, "never_met": ["leader_outage"]})
