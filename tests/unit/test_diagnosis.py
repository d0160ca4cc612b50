"""The diagnosis, on what a real kubelet reported."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from devenv.jvm_tasks import manifest
from jvmpods_api.kube.errors import ApiError
from jvmpods_api.kube.refusal import diagnose_refusal
from jvmpods_api.models import JobKind, TaskSpec
from jvmpods_api.reasons import Reason
from jvmpods_operator.diagnosis.end import diagnose_end
from jvmpods_operator.diagnosis.start import diagnose_start
from jvmpods_operator.objects import Pod, PodState, PodWarning, SidecarLink, SidecarReport

RECORDINGS = Path(__file__).parents[1] / "data" / "kubelet"
SPEC = TaskSpec.model_validate(manifest()["spec"])

BEFORE_THE_TASK = {
    "invalid-image-name": (Reason.IMAGE_UNAVAILABLE, "InvalidImageName"),
    "image-never-pull": (Reason.IMAGE_UNAVAILABLE, "ErrImageNeverPull"),
    "pull-404": (Reason.IMAGE_UNAVAILABLE, "Correct `image`"),
    "pull-404-sidecar": (Reason.IMAGE_UNAVAILABLE, "chart value image"),
    "pull-401-basic": (Reason.IMAGE_PULL_RETRYING, "pull secrets"),
    "pull-401-token": (Reason.IMAGE_PULL_RETRYING, "401"),
    "pull-403": (Reason.IMAGE_PULL_RETRYING, "403"),
    "pull-429": (Reason.IMAGE_PULL_RETRYING, "429"),
    "pull-503": (Reason.IMAGE_PULL_RETRYING, "503"),
    "pull-refused": (Reason.IMAGE_PULL_RETRYING, "refused"),
    "no-shell": (Reason.CONTAINER_CANNOT_START, "image_has_shell"),
    "root-image-as-non-root": (Reason.CONTAINER_CANNOT_START, "runAsUser"),
    "unschedulable": (Reason.UNSCHEDULABLE, "Insufficient"),
    "oom-killed": (Reason.OOM_KILLED, "limit: "),
    "deleted": (Reason.POD_LOST, "deleted"),
    "evicted-empty-dir": (Reason.POD_LOST, "Evicted"),
    **{path.stem: (Reason.WAITING_FOR_REFERENCE, "Create it") for path in RECORDINGS.glob("missing-*.json")},
}
BEFORE_THE_TASK |= {f"{name}-backoff": found for name, found in BEFORE_THE_TASK.items() if "pull-" in name}

# The recording, the exit code that a sidecar would have reported, and the finding.
WHILE_IT_RUNS = [
    ("oom-killed", None, Reason.OOM_KILLED, "for lack of memory"),
    ("oom-killed-child", 137, Reason.OOM_KILLED, "for lack of memory"),
    ("exit-code-137-without-oom", 137, Reason.JVM_EXITED, "no OOM kill"),
    ("exit-code-3", 3, Reason.JVM_EXITED, "code 3"),
    ("evicted-empty-dir", None, Reason.POD_LOST, "Evicted"),
    ("evicted-ephemeral-storage", None, Reason.POD_LOST, "ephemeral"),
    ("deadline-exceeded", None, Reason.TASK_TIMEOUT, "activeDeadlineSeconds of 20"),
    ("deleted", 143, Reason.POD_LOST, "deleted"),
    ("succeeded", 0, Reason.COMPLETED, "code 0"),
]


def observed(name, sidecar=None, edit=lambda text: text):
    recording = json.loads(edit((RECORDINGS / f"{name}.json").read_text()))
    warnings = [PodWarning(event) for event in recording["events"] if event["type"] == "Warning"]
    return PodState(Pod(recording["pod"]), tuple(warnings), sidecar or SidecarLink())


@pytest.mark.parametrize("name", BEFORE_THE_TASK)
def test_before_the_task(name):
    pod_state = observed(name)
    diagnosis = diagnose_start(pod_state, SPEC.pod, datetime.now(UTC))
    reason, words = BEFORE_THE_TASK[name]
    assert diagnosis.reason is reason, diagnosis
    assert words in diagnosis.message
    assert pod_state.pod.name in diagnosis.message


@pytest.mark.parametrize(("name", "code", "reason", "words"), WHILE_IT_RUNS)
def test_while_it_runs(name, code, reason, words):
    report = SidecarReport(stage="exited", used=True, code=code, drained=True)
    diagnosis = diagnose_end(
        observed(name, SidecarLink(ever_connected=True, report=report, report_age=60)),
        SPEC,
        worker_gone=False,
    )
    assert diagnosis.reason is reason, diagnosis
    assert words in diagnosis.message


@pytest.mark.parametrize(
    "feature", [{"job": JobKind.COMMAND}, {"working_dir": "/a"}, {"content_paths": ["/a"]}]
)
@pytest.mark.parametrize(("new", "reason"), [(False, Reason.VERSION_SKEW), (True, Reason.JVM_READY)])
def test_an_older_sidecar_is_never_ready_for_what_it_would_pass_over(feature, new, reason):
    link = SidecarLink(connected=True, report=SidecarReport(stage="ready", places_files=new))
    recipe = SPEC.pod.model_copy(update=feature)
    assert diagnose_start(observed("running", link), recipe, datetime.now(UTC)).reason is reason


def test_a_sidecar_killed_for_its_memory_names_the_chart_value():
    diagnosis = diagnose_end(observed("oom-killed-sidecar"), SPEC, worker_gone=False)
    assert (diagnosis.reason, "sidecar.resources" in diagnosis.message) == (Reason.SIDECAR_LOST, True)


def test_a_running_pod_has_no_verdict_and_a_succeeded_one_is_no_success_without_the_sidecars_word():
    assert diagnose_end(observed("running", SidecarLink(connected=True)), SPEC, worker_gone=False) is None
    assert diagnose_end(observed("succeeded"), SPEC, worker_gone=False).reason is not Reason.COMPLETED


def test_an_unknown_reason_is_waited_for_in_kubernetes_own_words():
    pod_state = observed(
        "invalid-image-name", edit=lambda text: text.replace("InvalidImageName", "BrandNewTrouble")
    )
    diagnosis = diagnose_start(pod_state, SPEC.pod, datetime.now(UTC))
    assert not diagnosis.final
    assert "BrandNewTrouble: Failed to apply default image tag" in diagnosis.message


@pytest.mark.parametrize(
    ("status", "message", "reason"),
    [
        (403, "exceeded quota: q, requested: cpu=1, used: cpu=2, limited: cpu=2", Reason.QUOTA_FULL),
        (403, "exceeded quota: q, requested: cpu=2100m, used: cpu=0, limited: cpu=2", Reason.QUOTA_TOO_SMALL),
        (403, "failed quota: q: must specify limits.cpu for: task", Reason.QUOTA_TOO_SMALL),
        (
            403,
            'error looking up service account n/a: serviceaccount "a" not found',
            Reason.WAITING_FOR_REFERENCE,
        ),
        (
            403,
            "unable to create new content in namespace n because it is being terminated",
            Reason.NAMESPACE_MISSING,
        ),
        (400, 'admission webhook "w" denied the request: exceeded quota of ours', Reason.POD_REJECTED),
        (401, "Unauthorized", Reason.API_UNAVAILABLE),
        (418, "something new", Reason.POD_REJECTED),
    ],
)
def test_a_refusal_is_read_from_its_body(status, message, reason):
    diagnosis = diagnose_refusal(ApiError(status, message), "Pod n/p")
    assert diagnosis.reason is reason
    assert message in diagnosis.message
