"""What becomes of a JvmTask and its pod after the verdict. The pod's grace is 60 s."""

import pytest

from devenv.views import at, ended, facts, link, pod, pod_state, silent, task
from jvmpods_api import names
from jvmpods_operator.objects import WorkerLink
from jvmpods_operator.plan.cleanup import plan_cleanup
from jvmpods_operator.plan.task_facts import Step

STOPPED = pod_state(status={**ended("task"), "phase": "Failed"})
IN_ITS_HOOKS = pod_state(link(used=True))
HOLDING = pod_state(link("exited", code=1, output_held=True))


def plan(age=0, released=True, status=None, keep=None, **known):
    verdict = {"phase": "Failed", "reason": "JvmExited", "since": at(-age), **(status or {})}
    annotations = {names.RELEASED_ANNOTATION: "JvmExited: x"} if released else {}
    return plan_cleanup(task(verdict, {"keepPod": keep}, annotations=annotations), facts(**known))


CANCELLED = {"reason": "Cancelled"}
SUCCESS = {"status": {"phase": "Succeeded"}, "pod_state": STOPPED}
FAILED_INIT = {"status": {"reason": "InitContainerFailed"}, "pod_state": STOPPED, "keep": "Never"}
OTHERS_RUN = {"keep": "OnFailure", "pod_state": pod_state(link("exited", code=1))}
HALTED = {"keep": "Always", "pod_state": pod_state(spec={"nodeName": "node", "activeDeadlineSeconds": 1})}
# What `plan` is given, the step, and the pods to delete.
CASES = {
    "success": (SUCCESS, Step.DELETE_TASK, ["pod"]),
    "success, kept on failure": ({**SUCCESS, "keep": "OnFailure"}, Step.DELETE_TASK, ["pod"]),
    "success, always kept": ({**SUCCESS, "keep": "Always", "age": 3599}, None, []),
    "always, but not for ever": ({**SUCCESS, "keep": "Always", "age": 3600}, Step.DELETE_TASK, ["pod"]),
    "any failure is kept": ({"status": CANCELLED, "keep": "OnFailure", "pod_state": STOPPED}, None, []),
    "never kept": ({"keep": "Never", "pod_state": STOPPED}, None, ["pod"]),
    "kept, and may yet stop": ({**OTHERS_RUN, "age": 9}, Step.STOP_JVM, []),
    "kept, and does not stop": ({**OTHERS_RUN, "age": 10}, Step.HALT_POD, []),
    "halted": ({**HALTED, "age": 159}, Step.STOP_JVM, []),
    "halted in vain": ({**HALTED, "age": 160}, None, ["pod"]),
    "kept, but might yet start": ({"keep": "Always", "pod_state": pod_state(spec={})}, None, ["pod"]),
    "an init container's output is unread": ({**FAILED_INIT, "released": False}, None, []),
    "an init container's output is read": (FAILED_INIT, None, ["pod"]),
    "kept for inspection": ({"age": 3599, "pod_state": STOPPED}, None, []),
    "past its time to live": ({"age": 3600, "pod_state": STOPPED}, Step.DELETE_TASK, ["pod"]),
    "nothing to inspect": ({"status": {"reason": "Abandoned"}, "pod_state": STOPPED}, None, ["pod"]),
    "cancelled": ({"status": CANCELLED}, Step.DELETE_TASK, []),
    "not yet read": ({"status": CANCELLED, "released": False, "age": 29}, None, []),
    "never read": ({"status": CANCELLED, "released": False, "age": 30}, Step.DELETE_TASK, []),
    "fenced": ({"status": {**CANCELLED, "fencedUntil": at(5)}}, Step.STOP_JVM, []),
    "within its grace": ({"status": CANCELLED, "age": 69, "pod_state": IN_ITS_HOOKS}, Step.STOP_JVM, []),
    "past its grace": ({"age": 70, "pod_state": IN_ITS_HOOKS}, None, ["pod"]),
    "no task, so no grace": ({"age": 10, "pod_state": pod_state(link())}, None, ["pod"]),
    "out of reach": ({"pod_state": pod_state(silent(13))}, None, ["pod"]),
    "claimed by nobody": (
        {"status": CANCELLED, "pod_state": pod_state(link(), idle=True)},
        Step.DELETE_TASK,
        [],
    ),
    "extra_pods": ({"extra_pods": (pod("a"), pod("b", delete_in=5))}, None, ["a"]),
    "output held": (
        {"status": {"outputHeld": True}, "released": False, "age": 4000, "pod_state": HOLDING},
        None,
        [],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_clean_up(case):
    given, step, to_delete = CASES[case]
    made = plan(**given)
    assert (made.step, [each.name for each in made.to_delete]) == (step, to_delete)


@pytest.mark.parametrize(
    ("due", "found", "until"),
    [
        (5, pod_state(silent(99), delete_in=-99), 5),
        (5, STOPPED, None),
        (0, pod_state(silent(999)), 60 + 10),
        (0, pod_state(silent(999), delete_in=40), 40 + 10),
        (0, pod_state(silent(999), delete_in=-10), None),
        (0, None, None),
    ],
    ids=["not due", "stopped", "not yet deleted", "deleted late", "killed by now", "long gone"],
)
def test_the_fence_lasts_until_the_kubelet_has_had_its_time(due, found, until):
    assert plan(status={"fencedUntil": at(due)}, pod_state=found).status.fenced_until == (until and at(until))


@pytest.mark.parametrize(
    ("given", "held"),
    [
        ({}, True),
        ({"worker": WorkerLink(silent_for=24)}, True),
        ({"pod_state": pod_state(silent(1))}, True),
        ({"released": True}, None),
        ({"worker": WorkerLink(silent_for=25)}, None),
        ({"pod_state": pod_state(status=ended("sidecar"))}, None),
        ({"pod_state": None}, None),
    ],
    ids=["reading", "redialling", "after a restart", "released", "worker gone", "sidecar ended", "pod gone"],
)
def test_how_long_output_is_held(given, held):
    made = plan(**{"status": {"outputHeld": True}, "released": False, "pod_state": HOLDING, **given})
    assert made.status.output_held is held
