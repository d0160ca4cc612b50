from types import SimpleNamespace

import pytest

from devenv.jvm_tasks import manifest
from jvmpods_api import __version__
from jvmpods_api.models import KeepPod, Phase, PodMetadata, RelayContact, TaskStatus
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.launch.task import JvmTask, diagnosis_of
from jvmpods_coordinator.launch.wait import Launch, LaunchDeadline
from jvmpods_operator.objects import Task
from tests.simulation.durable.airflow import Job

STARTING = TaskStatus(reason="PodStarting", message="Starting.")
REPLACED = TaskStatus(reason="PodReplaced", message="It was evicted.", pods_lost=1)
DONE = TaskStatus(phase=Phase.SUCCEEDED, reason="Completed", pods_lost=1)


def said_of(*statuses):
    request, said = Job().request(1), []
    stored = {"metadata": {"uid": "1"}, "spec": request.spec("0" * 64, 60).dump()}
    replies = ({**stored, "status": status.dump()} for status in (TaskStatus(), *statuses))
    client = SimpleNamespace(request=lambda *_, **__: next(replies))
    Launch(JvmTask.named_for(request, client), request, LaunchDeadline(60), said.append).wait()
    return [diagnosis.message for diagnosis in said if diagnosis.reason is Reason.POD_REPLACED]


def test_a_replaced_pod_is_logged_once_in_the_operators_words():
    assert said_of(STARTING, REPLACED, REPLACED, DONE) == ["It was evicted."]


def test_a_replaced_pod_is_logged_even_if_the_worker_missed_that_status():
    (message,) = said_of(STARTING, STARTING.model_copy(update={"pods_lost": 1}), DONE)
    assert message.startswith("1 pod(s) were lost")


def test_a_field_that_an_older_crd_has_dropped_is_a_skew():
    request = Job().request(1)
    stored = {"metadata": {"uid": "1"}, "spec": request.spec("0" * 64, 60).dump()}
    request = request._replace(
        recipe=request.recipe.model_copy(update={"working_dir": "/app"}),
        pod_metadata=PodMetadata(labels={"team": "a"}),
        keep_pod=KeepPod.NEVER,
    )
    task = JvmTask.named_for(request, SimpleNamespace(request=lambda *_, **__: stored))
    with pytest.raises(LaunchError, match=r"VersionSkew: .* has lost keepPod, podMetadata, workingDir"):
        task.create(request, 60)


def test_a_field_that_another_build_of_this_version_does_not_know_is_a_skew():
    body = manifest(future=1)
    body["metadata"] |= {
        "uid": "1",
        "namespace": "n",
        "resourceVersion": "1",
        "creationTimestamp": "2026-01-01",
    }
    relay = RelayContact(url="", ca="", operator_version=__version__)
    status = TaskStatus(phase=Phase.FAILED, reason="InvalidSpec", message=Task(body).fault, relay=relay)
    assert diagnosis_of(status).reason is Reason.VERSION_SKEW


@pytest.mark.parametrize(
    ("version", "reason"), [("0.0.1", Reason.VERSION_SKEW), (__version__, Reason.INVALID_SPEC)]
)
def test_a_spec_that_an_operator_of_another_version_cannot_read_is_a_skew(version, reason):
    relay = RelayContact(url="", ca="", operator_version=version)
    assert diagnosis_of(TaskStatus(phase=Phase.FAILED, reason="InvalidSpec", relay=relay)).reason is reason
