"""JvmPodOperator with a real kubelet's variables, logs and digests."""

import pytest

from devenv.release import temporary_release
from devenv.vm import images, pods
from devenv.waiting import wait_for
from tests.vm.conftest import _VALUES

pytestmark = pytest.mark.slow

DAG = """
from airflow.sdk import DAG
from kubernetes import client as k8s
from jvmpods import JvmPodOperator

def other(name, script):
    return k8s.V1Container(name=name, image={image!r}, command=["sh", "-c", script])

with DAG("pods"):
    JvmPodOperator(task_id="job", image={image!r}, startup_timeout_seconds=1200, {arguments})
"""


@pytest.fixture(scope="module")
def release(cluster):
    """In a namespace that enforces no Pod Security level."""
    with temporary_release(cluster, _VALUES) as installed:
        yield installed


@pytest.fixture
def run(site, tmp_path):
    def run(arguments):
        (tmp_path / "pods.py").write_text(DAG.format(image=images.BUSYBOX, arguments=arguments))
        where = {"bundle": tmp_path, "dag_rel_path": "pods.py", "queue": "default"}
        return site.start(None, dag_id="pods", task_id="job", retries_left=True, **where).wait()

    return run


def test_variables_expand_as_a_kubelet_expands_them(site, run):
    env = {"A": "a", "B": "$(A)$(C)$$(A)", "C": "$$ $ $(PATH)"}
    command = ["sh", "-c", 'printf "%s\\n" "$@" "$B" "$C"', "sh", "$(B)", "$$(B)", "$(NONE)", "$(A"]
    entries = [{"name": name, "value": value} for name, value in env.items()]
    direct = pods.run(
        site.cluster, site.namespace, {"image": images.BUSYBOX, "command": command, "env": entries}
    )
    task = run(f"cmds={command}, env_vars={env}")
    assert (task.state, task.events("task.stdout")) == ("success", direct.splitlines()), task.describe()


def test_a_failed_init_containers_output_is_in_the_log(run):
    task = run("cmds=['true'], init_containers=[other('fetch', 'echo no such bucket; exit 3')]")
    assert (task.state, task.events("container.fetch")) == ("up_for_retry", ["no such bucket"])


def test_a_kept_pod_is_stopped_with_its_other_containers_and_the_log_has_its_digest(site, run):
    spec = "k8s.V1PodSpec(containers=[k8s.V1Container(name='base'), other('proxy', 'echo up; sleep 9999')])"
    task = run(
        f"cmds=['sleep', '15'], full_pod_spec=k8s.V1Pod(spec={spec}), container_logs=True, "
        "do_xcom_push=True, on_finish_action='keep_pod', termination_grace_period=1"
    )
    assert (task.state, task.events("container.proxy")) == ("success", ["up"]), task.describe()
    (pod,) = site.pods_of(task)
    statuses = {each["name"]: each for each in pod["status"]["containerStatuses"]}
    assert f"Image digest: {statuses['task']['imageID']}" in task.text()

    def stopped():
        (kept,) = site.pods_of(task)
        return all("terminated" in each["state"] for each in kept["status"]["containerStatuses"])

    wait_for(stopped, "the kept pod's containers to stop")
