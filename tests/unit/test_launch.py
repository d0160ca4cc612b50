from types import SimpleNamespace

import pytest

from jvmpods_api import __version__
from jvmpods_api.models import Phase, RelayContact, TaskStatus
from jvmpods_api.reasons import Reason
from jvmpods_coordinator.launch.task import JvmTask, diagnosis_of
from jvmpods_coordinator.launch.wait import Launch, LaunchDeadline
from tests.simulation.durable.airflow import Job

STARTING = TaskStatus(reason="PodStarting", message="Starting.")
REPLACED = TaskStatus(reason="PodReplaced", message="It was evicted.", pods_lost=1)
DONE = TaskStatus(phase=Phase.SUCCEEDED, reason="Completed", pods_lost=1)


def said_of(*statuses):
    replies = ({"metadata": {"uid": "1"}, "status": status.dump()} for status in (TaskStatus(), *statuses))
    client, request, said = SimpleNamespace(request=lambda *_, **__: next(replies)), Job().request(1), []
    Launch(JvmTask.named_for(request, client), request, LaunchDeadline(60), said.append).wait()
    return [diagnosis.message for diagnosis in said if diagnosis.reason is Reason.POD_REPLACED]


def test_a_replaced_pod_is_logged_once_in_the_operators_words():
    assert said_of(STARTING, REPLACED, REPLACED, DONE) == ["It was evicted."]


def test_a_replaced_pod_is_logged_even_if_the_worker_missed_that_status():
    (message,) = said_of(STARTING, STARTING.model_copy(update={"pods_lost": 1}), DONE)
    assert message.startswith("1 pod(s) were lost")


@pytest.mark.parametrize(
    ("version", "reason"), [("0.0.1", Reason.VERSION_SKEW), (__version__, Reason.INVALID_SPEC)]
)
def test_a_spec_that_an_operator_of_another_version_cannot_read_is_a_skew(version, reason):
    relay = RelayContact(url="", ca="", operator_version=version)
    assert diagnosis_of(TaskStatus(phase=Phase.FAILED, reason="InvalidSpec", relay=relay)).reason is reason
