"""JvmPodOperator under Airflow's supervisor, in a namespace that is `restricted`."""

import pytest

from devenv.site import start_record
from devenv.waiting import wait_for

DAG = """
from airflow.providers.cncf.kubernetes.secret import Secret
from airflow.sdk import DAG
from kubernetes import client as k8s
from jvmpods import JvmPodOperator

claim = k8s.V1PersistentVolumeClaimVolumeSource(claim_name={claim!r})
with DAG("pods"):
    JvmPodOperator(
        task_id={task_id!r},
        image={image!r},
        cmds=["sh", "-c", "echo $(WORD) >>/data/runs; echo begun; until [ -e /data/go ]; do sleep 0.1; done"],
        env_vars={{"WORD": "once"}},
        secrets=[Secret("volume", "/keys", "allowed-keys")],
        volumes=[k8s.V1Volume(name="data", persistent_volume_claim=claim)],
        volume_mounts=[k8s.V1VolumeMount(name="data", mount_path="/data")],
        labels={{"try": "{{{{ ti.try_number }}}}"}},
        retries=1,
    )
"""


@pytest.fixture
def start(site, tmp_path):
    cluster, name = site.cluster, tmp_path.name.replace("_", "-")
    if not cluster.get("Secret", "allowed-keys", site.namespace):
        cluster.create(
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "allowed-keys"}}, site.namespace
        )
    claim = cluster.claim(site.namespace, name, tmp_path)
    (tmp_path / "pods.py").write_text(DAG.format(task_id=name, image=cluster.java_image(), claim=claim))
    where = {"bundle": tmp_path, "dag_rel_path": "pods.py", "queue": "default", "max_tries": 1}
    return lambda **options: site.start(None, dag_id="pods", task_id=name, **where, **options)


def test_a_retry_joins_the_pod_of_a_dead_worker(start, tmp_path):
    first = start(retries_left=True)
    wait_for((tmp_path / "runs").exists, "the job to begin")
    first.worker.close()
    second = start(try_number=2)
    second.wait_for_log("Joining")
    (tmp_path / "go").touch()
    assert second.wait().state == "success", second.describe()
    assert (tmp_path / "runs").read_text() == "once\n"
    assert second.xcoms["pod_name"] == start_record(first)["pod"]


@pytest.mark.slow
def test_a_task_that_is_marked_failed_takes_its_pod_with_it(start, site, tmp_path):
    task = start(retries_left=True)
    wait_for((tmp_path / "runs").exists, "the job to begin")
    task.mark("failed")
    task.wait()
    wait_for(lambda: not site.pods_of(task), "the pod to go")


CATCHING = """
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowException
from jvmpods import JvmPodOperator

class Tolerant(JvmPodOperator):
    def execute(self, context):
        try:
            super().execute(context)
        except AirflowException:
            pass
        assert self.pod.metadata.name.startswith("tolerant-")
        (base,) = self.remote_pod.status.container_statuses
        return [self.remote_pod.status.phase, base.name, base.state.terminated.exit_code]

with DAG("pods"):
    Tolerant(task_id="tolerant", image={image!r}, cmds=["sh", "-c", "exit {code}"], do_xcom_push=True)
"""


@pytest.mark.parametrize(("code", "phase"), [(0, "Succeeded"), (3, "Failed")])
def test_a_subclass_catches_a_failure_and_reads_the_ended_pod(site, tmp_path, code, phase):
    (tmp_path / "pods.py").write_text(CATCHING.format(image=site.cluster.java_image(), code=code))
    where = {"bundle": tmp_path, "dag_rel_path": "pods.py", "queue": "default"}
    task = site.start(None, dag_id="pods", task_id="tolerant", **where).wait()
    assert (task.state, task.xcoms.get("return_value")) == ("success", [phase, "base", code]), task.describe()
