"""What one task may ask of its pod without splitting a pool: labels, annotations, and whether it stays."""

from functools import partial

import pytest

from devenv.site import start_record
from devenv.waiting import wait_for
from tests.jobs.pod_options import start_script

pytestmark = pytest.mark.slow


@pytest.fixture
def start(site, tmp_path):
    return partial(start_script, site, tmp_path)


def kept_pod(site, task):
    """Wait until the task has finished for the operator too, and its pod has stopped."""

    def stopped():
        (jvm_task,), (pod,) = site.jvm_tasks_of(task), site.pods_of(task)
        ended = {jvm_task["status"]["phase"], pod["status"]["phase"]} <= {"Succeeded", "Failed"}
        return ended and "deletionTimestamp" not in pod["metadata"] and (jvm_task["status"], pod)

    return wait_for(stopped, "a stopped pod", 90)


def test_a_cold_and_a_warm_pod_get_their_tasks_labels_and_stay_after_a_success(site, start):
    for run, how in (("first", "cold"), ("second", "warm")):
        metadata = {"labels": {"run": run}, "annotations": {"example.com/note": f"the {run} run"}}
        fields = {"pod_metadata": metadata, "keep_pod": "Always"}
        task = start("true", fields, {"warm_pods": 1}, task_id="labelled", run_id=run).wait()
        assert (task.state, start_record(task)["start"]) == ("success", how), task.describe()
        status, pod = kept_pod(site, task)
        assert (status["phase"], pod["status"]["phase"]) == ("Succeeded", "Succeeded")
        for kind, wanted in metadata.items():
            assert wanted.items() <= pod["metadata"][kind].items()
        (container,) = (each for each in pod["status"]["containerStatuses"] if each["name"] == "task")
        assert status["imageId"] == container["imageID"]
        site.wait_until_warm(1)
    assert "run" not in site.idle_pods()[0]["metadata"]["labels"]
    wait_for(lambda: [pool["status"]["busy"] for pool in site.release.pools()] == [0], "one pool at rest")


def test_a_label_that_the_api_server_refuses_fails_a_cold_and_a_warm_start(site, start):
    def refused():
        fields = {"pod_metadata": {"labels": {"team": "data & AI"}}}
        task = start("true", fields, {"warm_pods": 1}, retries_left=True).wait()
        assert task.state == "failed", task.describe()
        assert all(words in task.text() for words in ("PodRejected", "data & AI")), task.describe()
        return task.text()

    assert "Cannot create" in refused()
    warm = site.wait_until_warm(1)
    assert "Cannot give" in refused()
    assert site.wait_until_warm(1) == warm


def test_a_kept_pods_other_containers_are_stopped_and_it_does_not_hold_up_the_next_try(site, start):
    helper = {
        "name": "helper",
        "image": site.cluster.java_image(21),
        "command": ["sleep", "600"],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    template = {"spec": {"containers": [helper], "terminationGracePeriodSeconds": 2}}
    first = start("exit 3", {"keep_pod": "OnFailure"}, {"pod_template": template}, task_id="kept").wait()
    status, pod = kept_pod(site, first)
    assert (status["reason"], status["exitCode"]) == ("JvmExited", 3)
    assert all("terminated" in each["state"] for each in pod["status"]["containerStatuses"])

    second = start("true", {"keep_pod": "OnFailure"}, task_id="kept", try_number=2).wait()
    assert (second.state, "EarlierTryRunning" in second.text()) == ("success", False), second.describe()
    site.wait_until_gone(second)
    assert site.pods_of(first)


def test_a_failed_pod_that_is_never_kept_goes_and_its_reason_stays(site, start):
    task = start("exit 3", {"keep_pod": "Never"}).wait()
    wait_for(lambda: not site.pods_of(task), "the pod to go")
    assert [each["status"]["reason"] for each in site.jvm_tasks_of(task)] == ["JvmExited"]
