"""A JvmTask up to its verdict. The recipe has a grace of 60 s and a reconnect timeout of 240 s."""

from dataclasses import replace

import pytest

from devenv.views import SPEC, at, ended, facts, link, pod, pod_state, silent, task, warning
from jvmpods_api import names
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_operator.objects import SidecarLink, WorkerLink
from jvmpods_operator.plan.task import check_metadata, plan_task
from jvmpods_operator.plan.task_facts import Step

NAMED = {"podName": "pod", "start": "Cold", "reason": "PodStarting"}
COLD = {**NAMED, "podUid": "pod"}
WARM = {**COLD, "start": "Warm"}
READY = {**COLD, "phase": "Ready", "reason": "JvmReady", "since": at(-1)}
RUNNING = {**COLD, "phase": "Running", "reason": "Running"}
WAITING = {**COLD, "reason": "WaitingForReference", "since": at(-60)}

PROXY = WorkerLink(connected=True, proxy_seen=True)
SILENT = WorkerLink(silent_for=26)
BEATING = WorkerLink(silent_for=200, heartbeat_age=3)
REFUSED = Diagnosis(Reason.POLICY_REFUSED, "No.")
QUOTA = Diagnosis(Reason.QUOTA_FULL, "Full.")
IDLE = pod("idle", idle=True)
NO_SECRET = 'MountVolume.SetUp failed for volume "v" : secret "s" not found'
UNANSWERED = pod_state(link(unanswered_for=2))
THREW = link("exited", code=1, detail='Exception in thread "main" java.sql.SQLException', output_held=True)
DONE = {"used": True, "code": 0}
EVICTED = {"phase": "Failed", "reason": "Evicted"}
LAST_WORD = {"code": 0, "message": '{"stage": "exited", "used": true, "code": 137}'}
TOO_OLD = {"phase": "Failed", "reason": "DeadlineExceeded"}


def failed(**status):
    return (task({**COLD, "phase": "Failed", **status}),)


def orphan(delete_in, stop_seconds=None, **more):
    stated = {names.STOP_SECONDS_ANNOTATION: stop_seconds} if stop_seconds else {}
    return {"orphaned_tries": (pod(delete_in=delete_in, annotations=stated, **more),)}


def dead_sidecar(ended_for=0, status=None, *, code=137, sidecar=None, **state):
    shown = ended("sidecar", exitCode=code, **state) | (status or {})
    return {"pod_state": pod_state(replace(sidecar or SidecarLink(), ended_for=ended_for), status=shown)}


CREATE = "Pending", "PodStarting", Step.CREATE_POD
CLAIM = "Pending", "PodStarting", Step.CLAIM_POD
STARTING = "Pending", "PodStarting", None
FENCED = "Pending", "EarlierTryRunning", None
REPLACED = "Pending", "PodReplaced", None
IS_READY = "Ready", "JvmReady", None
RUNS = "Running", "Running", None


def fails(reason):
    return "Failed", reason, None


# The status, the facts, and the next phase, reason and step.
CASES = {
    "new": ({}, {}, CREATE),
    "refused": ({}, {"refusal": REFUSED, "warm_pod": IDLE}, fails("PolicyRefused")),
    "refused at the claim": (
        WARM,
        {"refusal": REFUSED, "pod_state": pod_state(link(), idle=True)},
        fails("PolicyRefused"),
    ),
    "refused at the create": (NAMED, {"create_refusal": REFUSED}, fails("PolicyRefused")),
    "quota full": (NAMED, {"create_refusal": QUOTA}, ("Pending", "QuotaFull", Step.CREATE_POD)),
    "quota full, but a warm pod": (NAMED, {"create_refusal": QUOTA, "warm_pod": IDLE}, CLAIM),
    "a warm pod": ({}, {"warm_pod": IDLE}, CLAIM),
    "a warm pod after one was lost": ({"podsLost": 1}, {"warm_pod": IDLE}, CLAIM),
    "a warm pod after two were lost": ({"podsLost": 2}, {"warm_pod": IDLE}, CREATE),
    "claim to repeat": (WARM, {"pod_state": pod_state(link(), idle=True)}, CLAIM),
    "claim of a pod of another spec": (
        WARM,
        {"pod_state": pod_state(link(), idle=True, key="other")},
        CREATE,
    ),
    "ping under way": (WARM, {"pod_state": pod_state(link(unanswered_for=1))}, STARTING),
    "handed over just now": (
        {**READY, "since": at(-0.5)},
        {"pod_state": pod_state(link(used=True)), "worker": PROXY},
        RUNS,
    ),
    "ping answered": (WARM, {"pod_state": pod_state(link())}, IS_READY),
    "ping unanswered": (WARM, {"pod_state": UNANSWERED}, REPLACED),
    "ping by a new leader": (WARM, {"pod_state": pod_state(SidecarLink(unanswered_for=5))}, STARTING),
    "booting": (COLD, {"pod_state": pod_state(link("booting"))}, STARTING),
    "booted": (COLD, {"pod_state": pod_state(link())}, IS_READY),
    "pod gone": (COLD, {}, REPLACED),
    "fourth pod gone": ({**COLD, "podsLost": 3}, {}, fails("PodLost")),
    "out of memory at boot": (
        COLD,
        {"pod_state": pod_state(link("exited", code=3, heap_exhausted=True))},
        fails("HeapExhausted"),
    ),
    "main threw": (COLD, {"pod_state": pod_state(THREW)}, fails("JvmExited")),
    "an old Event": (
        WAITING,
        {"pod_state": pod_state(None, warning("FailedMount", NO_SECRET, 4))},
        ("Pending", "WaitingForReference", None),
    ),
    "a repeated Event": (
        WAITING,
        {"pod_state": pod_state(None, warning("FailedMount", NO_SECRET, 15))},
        fails("MissingReference"),
    ),
    "another try runs": ({}, {"other_tries": (task(RUNNING),)}, FENCED),
    "another try is fenced": ({}, {"other_tries": failed(fencedUntil=at(1))}, FENCED),
    "another try's fence is due": ({}, {"other_tries": failed(fencedUntil=at(-1))}, FENCED),
    "another try has stopped": ({}, {"other_tries": failed()}, CREATE),
    "an orphan runs": ({}, orphan(None), FENCED),
    "an orphan has stopped": ({}, orphan(5, status=ended("task")), CREATE),
    "an orphan's own time has not passed": ({}, orphan(-1000, "2000"), FENCED),
    "an orphan's own time has passed": ({}, orphan(-100, "50"), CREATE),
    "an orphan of the first release": ({}, orphan(-100), FENCED),
    "ready pod lost": (READY, {"pod_state": pod_state(link(), delete_in=5)}, REPLACED),
    "ready pod lost, JVM proxy on its way": (
        READY,
        {"pod_state": pod_state(link(), delete_in=5), "worker": WorkerLink()},
        IS_READY,
    ),
    "ready pod gone during a restart": (READY, {"worker": WorkerLink()}, IS_READY),
    "ready pod gone, JVM proxy back": (READY, {"worker": PROXY}, fails("PodLost")),
    "ready pod gone, launcher back": (READY, {}, REPLACED),
    "retired pod": (READY, {"pod_state": pod_state(link(retired=True)), "worker": PROXY}, REPLACED),
    "proxy here": (READY, {"pod_state": pod_state(link()), "worker": PROXY}, RUNS),
    "used before a restart": (READY, {"pod_state": pod_state(link(used=True), delete_in=5)}, RUNS),
    "running pod gone": (RUNNING, {}, fails("PodLost")),
    "sidecar killed, no reason yet": (RUNNING, dead_sidecar(5), RUNS),
    "sidecar killed, no reason ever": (RUNNING, dead_sidecar(6), fails("SidecarLost")),
    "sidecar killed, pod stopped": (RUNNING, dead_sidecar(0, {"phase": "Failed"}), fails("SidecarLost")),
    "sidecar killed by an eviction": (RUNNING, dead_sidecar(2, EVICTED), fails("PodLost")),
    "sidecar killed at the deadline": (RUNNING, dead_sidecar(2, TOO_OLD), fails("TaskTimeout")),
    "sidecar killed for its memory": (RUNNING, dead_sidecar(reason="OOMKilled"), fails("SidecarLost")),
    "JVM killed with no link, no reason yet": (RUNNING, dead_sidecar(5, **LAST_WORD), RUNS),
    "JVM killed with no link, no reason ever": (RUNNING, dead_sidecar(6, **LAST_WORD), fails("JvmExited")),
    "sidecar crashed": (RUNNING, dead_sidecar(code=1), fails("SidecarLost")),
    "sidecar killed at the start, no reason yet": (COLD, dead_sidecar(5), STARTING),
    "sidecar killed at the start, link still open": (COLD, dead_sidecar(sidecar=link()), STARTING),
    "sidecar killed at the start, no reason ever": (COLD, dead_sidecar(6), fails("SidecarLost")),
    "sidecar killed at the start by an eviction": (COLD, dead_sidecar(2, EVICTED), REPLACED),
    "output on its way": (RUNNING, {"pod_state": pod_state(link("exited", **DONE))}, RUNS),
    "done": (
        RUNNING,
        {"pod_state": pod_state(link("exited", drained=True, **DONE))},
        ("Succeeded", "Completed", None),
    ),
    "a job's script ignored its arguments": (
        RUNNING,
        {"pod_state": pod_state(link("exited", drained=True, cause="arguments-ignored", **DONE))},
        fails("ArgumentsIgnored"),
    ),
    "worker silent": (
        RUNNING,
        {"pod_state": pod_state(link(used=True)), "worker": SILENT},
        fails("Abandoned"),
    ),
    "heartbeats": (RUNNING, {"pod_state": pod_state(link(used=True)), "worker": BEATING}, RUNS),
    "heartbeats while ready": (READY, {"pod_state": pod_state(link()), "worker": BEATING}, IS_READY),
    "heartbeats before that": (
        COLD,
        {"pod_state": pod_state(link("booting")), "worker": BEATING},
        fails("Abandoned"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_next_step(case):
    status, known, expected = CASES[case]
    plan = plan_task(task(status), facts(**known))
    assert (plan.status.phase, plan.status.reason, plan.step) == expected, plan.status.message


@pytest.mark.parametrize(
    ("found", "seconds"),
    [
        (pod_state(link(used=True)), 12 + 240 + 60 + 5),
        (pod_state(silent(100)), 12 + 240 + 60 + 5 - 100),
        (pod_state(silent(1000)), 60 + 10),
        (pod_state(link("exited", used=True, code=1)), None),
        (pod_state(silent(1), status=ended("task")), None),
        (pod_state(silent(1000), status=ended("task", reason="ContainerStatusUnknown")), 60 + 10),
    ],
    ids=["connected", "cut off", "frozen", "sidecar's word", "kubelet's word", "nobody's word"],
)
def test_how_long_a_failed_task_is_fenced(found, seconds):
    released = task(RUNNING, annotations={names.RELEASED_ANNOTATION: "LinkLost: gave up"})
    status = plan_task(released, facts(pod_state=found)).status
    assert (status.reason, status.fenced_until) == ("LinkLost", seconds and at(seconds))


@pytest.mark.parametrize(
    ("status", "found", "held"),
    [
        (COLD, pod_state(THREW), True),
        (COLD, pod_state(link("exited", code=1)), None),
        (COLD, pod_state(THREW, status=ended("sidecar")), None),
        (WARM, pod_state(THREW), None),
    ],
    ids=["held", "an older sidecar", "sidecar ended", "warm"],
)
def test_a_failed_boot_says_whether_its_output_can_be_fetched(status, found, held):
    assert plan_task(task(status), facts(pod_state=found)).status.output_held is held


@pytest.mark.parametrize("depth", [40, 300, 5000])
def test_a_deeply_nested_template_gets_a_reason(depth):
    nested = {}
    for _ in range(depth):
        nested = {"a": nested}
    status = plan_task(task(spec={"pod": {**SPEC["pod"], "template": nested}}), facts()).status
    assert (status.reason, status.retryable) == ("InvalidSpec", False)
    assert "nested" in status.message
    assert "upgrade" not in status.message


@pytest.mark.parametrize(
    ("annotations", "reason"), [({names.HEARTBEAT_ANNOTATION: "1"}, "OutputWaiting"), ({}, "Abandoned")]
)
def test_a_running_job_with_much_output_outlasts_detach_timeout_only_if_a_trigger_watched_it(
    annotations, reason
):
    status = {**RUNNING, "reason": "OutputWaiting", "since": at(-4000), "detachTimeoutSeconds": 3600}
    found, worker = pod_state(link(used=True, output_waiting=True)), WorkerLink(silent_for=4000)
    known = facts(pod_state=found, worker=worker, keep_result=86400)
    assert plan_task(task(status, annotations=annotations), known).status.reason == reason


@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {"jvmpods.dev/operator": "jvmpods"}},
        {"labels": {"jvmpods.dev/spark": "driver"}},
        {"annotations": {"jvmpods.dev/task-instance-id": "other"}},
        {"annotations": {"container.apparmor.security.beta.kubernetes.io/task": "unconfined"}},
    ],
)
def test_a_task_cannot_give_its_pod_what_we_select_by_or_a_profile(metadata):
    refusal = check_metadata(task(spec={"podMetadata": metadata}).spec)
    ((key,),) = metadata.values()
    assert (refusal.reason, key in refusal.message) == ("InvalidSpec", True)


@pytest.mark.parametrize(
    ("status", "sidecar", "image_id"),
    [
        (COLD, SidecarLink(), None),
        (COLD, link(), "repo@sha256:1"),
        (RUNNING, link(used=True), "repo@sha256:1"),
        (RUNNING, link("exited", **DONE), "repo@sha256:1"),
    ],
    ids=["no write of its own while starting", "ready", "running", "ended, and its worker still there"],
)
def test_when_the_status_gets_the_images_digest(status, sidecar, image_id):
    reported = {"phase": "Running", "containerStatuses": [{"name": "task", "imageID": "repo@sha256:1"}]}
    found = pod_state(sidecar, status=reported)
    assert plan_task(task(status), facts(pod_state=found)).status.image_id == image_id
