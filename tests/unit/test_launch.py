from types import SimpleNamespace

from jvmpods_api.models import Phase, TaskStatus
from jvmpods_api.reasons import Reason
from jvmpods_coordinator.launch.launcher import Launch, LaunchDeadline

STARTING = TaskStatus(reason="PodStarting", message="Starting.")
REPLACED = TaskStatus(reason="PodReplaced", message="It was evicted.", pods_lost=1)
DONE = TaskStatus(phase=Phase.SUCCEEDED, reason="Completed", pods_lost=1)


def said_of(*statuses):
    remaining, said = iter(statuses), []
    task = SimpleNamespace(
        namespace="tasks",
        client=SimpleNamespace(last_relay=lambda namespace: None),
        create=lambda *timeouts: None,
        read=lambda timeout: next(remaining),
    )
    Launch(task, None, LaunchDeadline(60), said.append).run()
    return [diagnosis.message for diagnosis in said if diagnosis.reason is Reason.POD_REPLACED]


def test_a_replaced_pod_is_logged_once_in_the_operators_words():
    assert said_of(STARTING, REPLACED, REPLACED, DONE) == ["It was evicted."]


def test_a_replaced_pod_is_logged_even_if_the_worker_missed_that_status():
    (message,) = said_of(STARTING, STARTING.model_copy(update={"pods_lost": 1}), DONE)
    assert message.startswith("1 pod(s) were lost")
