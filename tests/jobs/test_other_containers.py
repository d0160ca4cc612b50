"""The output of the containers that a template adds to a task's pod."""

import json

import pytest

from devenv.site import assert_failed
from jvmpods_coordinator.launch.client import ClusterAccess, client_for
from jvmpods_coordinator.launch.task import JvmTask
from jvmpods_link.protocol.constants import CONTAINER_LOG_PATH, Role
from jvmpods_link.transport.http_client import Client
from jvmpods_link.transport.relay_address import Refused

LOCKED_DOWN = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def failing_init(site, script):
    container = {
        "name": "fetch",
        "image": site.cluster.java_image(),
        "command": ["sh", "-c", f"{script}; exit 7"],
        "securityContext": LOCKED_DOWN,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return {"spec": {"initContainers": [container]}}


def test_a_failed_init_container_is_retried_with_the_end_of_its_output_masked(site, job):
    template = failing_init(site, "seq 300; printf 'refused: hunter%s' 2222 >&2")
    arguments = f"jar='mirror.jar', env={{'DB_PASSWORD': 'hunter2222'}}, pod_template={template!r}"
    # With no time to live, the pod must still stay until its output has been read.
    task = job(f"{arguments}, failed_pod_ttl=0", retries_left=True).wait()
    assert task.state == "up_for_retry", task.describe()
    assert task.events("container.fetch") == [*map(str, range(202, 301)), "refused: ***"]
    assert all(words in task.text() for words in ("InitContainerFailed", "code 7", "300\\nrefused: ***"))
    assert "hunter2222" not in task.text()


def test_an_sdk_task_gets_it_too_and_no_jvm_task_holds_it(site):
    task = site.start(pod_template=failing_init(site, "echo no such $((6 * 7))"), retries_left=True)
    assert_failed(task, "InitContainerFailed", "no such 42", retried=True)
    (found,) = site.jvm_tasks_of(task)
    assert "no such 42" not in json.dumps(found)


def test_the_relay_gives_a_log_to_nobody_without_the_secret(site):
    started = site.start_blocked()
    (found,) = site.jvm_tasks_of(started)
    access = ClusterAccess(site.kwargs()["kubeconfig"], relay_url=site.kwargs()["relay_url"])
    task = JvmTask(client_for(access), "{namespace}/{name}/{uid}".format(**found["metadata"]), "guessed")
    task.read()
    with Client(task.address(Role.LAUNCHER)) as relay, pytest.raises(Refused) as refusal:
        relay.request("GET", f"{CONTAINER_LOG_PATH}?container=task")
    assert refusal.value.status == 401
