"""A Spark driver's pod, and the operator's decisions about its executors."""

from dataclasses import replace

import pytest

from devenv.policies import recipe, spec
from devenv.views import SPEC, at, ended, facts, link, pod, pod_state, silent, task
from jvmpods_api import names
from jvmpods_api.pod.build import PodSettings, build_pod
from jvmpods_api.pod.template import TemplateError, task_container
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_operator.diagnosis.executors import diagnose_executor_loss, diagnose_executor_wait
from jvmpods_operator.objects import WorkerLink
from jvmpods_operator.plan.executors import executors_due_in
from jvmpods_operator.plan.task import plan_task
from jvmpods_operator.plan.task_facts import EarlierExecutor
from tests.unit.test_diagnosis import observed

TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount"
DRIVER = {"pod": {**SPEC["pod"], "sparkDriver": True}}
RUNNING = {"podName": "pod", "podUid": "pod", "phase": "Running", "reason": "Running"}
NO_ROOM = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "1 Insufficient cpu"}]}
KILLED = Diagnosis(Reason.OOM_KILLED, "Killed.")


def driver_pod(template=None, **settings):
    return build_pod(recipe(template, sparkDriver=True), PodSettings(**settings), {})


def test_a_driver_has_its_accounts_token_and_its_sidecar_has_not():
    built = driver_pod(spec(imagePullSecrets=[{"name": "own"}]), pull_secrets=["chart"])
    assert built["metadata"]["labels"][names.SPARK_LABEL] == "driver"
    assert built["spec"]["automountServiceAccountToken"] is True
    assert built["spec"]["serviceAccountName"] == "jvmpods-spark"
    assert built["spec"]["securityContext"]["runAsUser"] == 185
    assert {"name": names.PULL_SECRETS_VARIABLE, "value": "chart,own"} in task_container(built)["env"]
    containers = built["spec"]["containers"]
    covered = [each["name"] for each in containers if TOKEN in [m["mountPath"] for m in each["volumeMounts"]]]
    assert covered == ["sidecar"]


def test_a_drivers_template_may_choose_its_account_but_not_withhold_the_token():
    assert driver_pod(spec(serviceAccountName="lake"))["spec"]["serviceAccountName"] == "lake"
    with pytest.raises(TemplateError, match="automountServiceAccountToken"):
        driver_pod(spec(automountServiceAccountToken=False))


@pytest.mark.parametrize(
    ("recording", "reason", "words"),
    [
        ("unschedulable", "Unschedulable", "`executor_memory`"),
        ("pull-404-backoff", "ImageUnavailable", "`image`"),
        ("pull-401-token", "ImagePullRetrying", "401"),
        ("missing-secret-env", "WaitingForReference", "`executor_pod_template`"),
        ("missing-secret-volume", "WaitingForReference", "`executor_pod_template`"),
        ("oom-killed", "OOMKilled", "memoryOverhead"),
        ("evicted-ephemeral-storage", "PodLost", "ephemeral-storage in `executor_pod_template`"),
        ("exit-code-3", "JvmExited", "code 3"),
        ("no-shell", "JvmExited", "cannot run"),
        ("running", None, ""),
        ("succeeded", None, ""),
        ("deleted", None, ""),
    ],
)
def test_what_a_real_kubelet_reports_is_explained_in_sparks_terms(recording, reason, words):
    executor = observed(recording)
    diagnosis = diagnose_executor_wait(executor) or diagnose_executor_loss(executor.pod)
    assert (diagnosis and diagnosis.reason) == reason
    if diagnosis:
        assert words in diagnosis.message
        assert not any(ours in diagnosis.message for ours in ("`pod_template`", "`resources`", "jar_volumes"))


@pytest.mark.parametrize(("code", "reason"), [(52, "HeapExhausted"), (1, "JvmExited"), (137, None)])
def test_an_exit_is_explained_without_the_executors_output(code, reason):
    loss = diagnose_executor_loss(pod(status=ended("executor", exitCode=code, message="hunter2")))
    assert (loss and loss.reason) == reason
    assert "hunter2" not in str(loss)


@pytest.mark.parametrize(
    ("driver", "seconds"),
    [
        (pod_state(link(used=True)), None),
        (pod_state(silent(200)), None),
        (pod_state(link("exited", code=0)), 0),
        (pod_state(status=ended("task", reason="OOMKilled")), 0),
        (pod_state(link(used=True), delete_in=20), 20),
        (pod_state(silent(200), delete_in=-1), 0),
        (pod_state(gone=True), 0),
    ],
    ids=["running", "cut off", "holds a result", "killed", "in its hooks", "lost node", "gone"],
)
def test_when_executors_are_deleted(driver, seconds):
    assert executors_due_in(driver, at(0)) == seconds


@pytest.mark.parametrize(
    ("executor", "age", "waits"),
    [
        (EarlierExecutor(pod(), driver_known=True), 200, True),
        (EarlierExecutor(pod(delete_in=-9), driver_known=False), 200, True),
        (EarlierExecutor(pod(delete_in=-10), driver_known=True), 0, False),
        (EarlierExecutor(pod(), driver_known=False), 29, True),
        (EarlierExecutor(pod(), driver_known=False), 30, False),
    ],
    ids=["about to be deleted", "stopping", "lost node", "for the garbage collector", "someone else's"],
)
def test_how_long_a_new_try_waits_for_executors(executor, age, waits):
    status = plan_task(task(age=age), facts(earlier_executors=(executor,))).status
    assert status.reason == ("EarlierTryRunning" if waits else "PodStarting")


def pending(count, age=3):
    return tuple(pod_state(name=f"exec-{n}", age=age, spec={}, status=NO_ROOM) for n in range(count))


def history(*passes):
    """Each pass has a time and facts. Return each one's problems as (reason, executors, since)."""
    status, seen = RUNNING, []
    for seconds, known in passes:
        now = facts(pod_state=pod_state(link(used=True)), **known)
        made = plan_task(task(status, DRIVER), replace(now, now=at(seconds)))
        status, problems = made.status.dump(), made.status.executor_problems or []
        assert made.wake_in <= 3 or not (problems or known.get("executors"))
        seen.append([(each.reason, each.executors, (each.since - at(0)).seconds) for each in problems])
    return seen


def test_any_number_of_waiting_executors_make_one_problem_that_changes_at_a_bounded_rate():
    counts = {0: 500, 29: 499, 30: 498, 90: 498, 91: 0}
    assert history(*((seconds, {"executors": pending(count)}) for seconds, count in counts.items())) == [
        [("Unschedulable", 500, 0)],
        [("Unschedulable", 500, 0)],
        [("Unschedulable", 498, 30)],
        [("Unschedulable", 498, 30)],
        [],
    ]


def test_a_new_executors_wait_is_no_problem_yet():
    assert history((0, {"executors": pending(1, age=2)})) == [[]]


def test_losses_add_up_until_a_worker_has_heard_of_them():
    away = {"worker": WorkerLink(heartbeat_age=1)}
    assert history(
        (0, {**away, "lost_executors": (KILLED,)}),
        (40, {**away, "lost_executors": (KILLED, KILLED)}),
        (900, away),
        (901, {}),
    ) == [[("OOMKilled", 1, 0)], [("OOMKilled", 3, 40)], [("OOMKilled", 3, 40)], []]
