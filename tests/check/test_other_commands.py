"""`render`, `doctor` and `warm` for templated arguments, `JvmPodOperator` and `SparkOperator`."""

import json

import pytest

from devenv import rendered
from devenv.cli import jvmpods
from devenv.release import temporary_release
from devenv.site import start_record
from tests.check.folders import KPO_HEAD, dag, write

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

TEMPLATED = """
JvmOperator(task_id="job", command=["true"], warm_pods=1, jvm_args=["-Dday={{ ds }}"],
    resources={"limits": {"memory": "{{ params.memory }}", "cpu": "{{ var.value.cpu }}"}})
"""
SPARK = "SparkOperator(task_id='job', application='local:///app.py', namespace={!r}, warm_pods=1)"


def run(command, folder, tasks, kwargs, arguments=""):
    dags = write(folder / "dags", {"job.py": dag("jobs", tasks, arguments, KPO_HEAD)})
    ids = ["--dag-file", dags / "job.py", "--dag-id", "jobs", "--task-id", "job", "-o", "json"]
    done = jvmpods(folder, command, *ids, kwargs=kwargs, bundle=dags)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done.stderr


def not_ok(report):
    return {check["name"]: check["status"] for check in report["checks"] if check["status"] != "ok"}


def test_what_only_a_run_can_tell_is_left_out_and_fills_no_pool(site, tmp_path):
    given = tmp_path, TEMPLATED, site.kwargs(), "params={'memory': '300Mi'}"
    pod, warnings = run("render", *given)
    assert rendered.task(pod)["resources"]["limits"] == {"memory": "300Mi"}
    assert "container_resources and jvm_args" in warnings
    assert not_ok(run("doctor", *given)[0]) == {"kwargs": "warning", "routing": "skipped"}
    assert "container_resources and jvm_args" in run("warm", *given)[0]["error"]


def test_warm_fills_the_pool_that_a_moved_task_then_uses(new_site, tmp_path):
    site = new_site()
    job = f"image={site.kwargs()['image']!r}, cmds=['echo'], arguments=['{{{{ run_id }}}}'], warm_pods=1"
    tasks = f"JvmPodOperator(task_id='job', {job})"
    assert not_ok(run("doctor", tmp_path, tasks, site.kwargs())[0]) == {"routing": "skipped"}
    assert run("warm", tmp_path, tasks, site.kwargs())[0]["ready"] == 1
    where = {"bundle": tmp_path / "dags", "dag_rel_path": "job.py", "queue": "default"}
    task = site.start(None, dag_id="jobs", task_id="job", **where).wait()
    assert start_record(task)["start"] == "warm", task.describe()


def test_the_doctor_demands_a_pod_security_level_where_spark_may_create_pods(cluster, namespace, tmp_path):
    with temporary_release(cluster, {"taskNamespaces": {namespace: {"spark": True}}}) as release:
        given = tmp_path, SPARK.format(namespace), release.kwargs()
        assert not_ok(run("doctor", *given)[0]) == {"routing": "skipped", "spark": "failed"}
        cluster.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=baseline")
        assert not_ok(run("doctor", *given)[0]) == {"routing": "skipped"}
        assert run("warm", *given)[0]["namespace"] == namespace
