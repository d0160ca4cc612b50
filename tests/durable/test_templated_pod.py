"""Templates in the kwargs of a pod, under Airflow's supervisor."""

import pytest

from devenv.waiting import wait_for
from tests.durable.test_output_and_masks import job  # noqa: F401
from tests.durable.test_tries import FIRST, reasons

pytestmark = pytest.mark.slow

MAIN = 'await(); System.out.println(System.getProperty("dag") + " " + System.getProperty("login").length());'
GIVEN = """deferrable=True, default_args={'node_selector': {'disk': 'ssd'}},
    jvm_args=['-Ddag={{ dag.dag_id }}', '-Dlogin=me:{{ var.value.db_password }}', '-Dapi.token=typed-token'],
    resources={'limits': {'memory': '{{ var.value.memory }}'}},
    pod_template={'spec': {'containers': [{'name': 'task', 'env': [
        {'name': 'DAG', 'value': '{{ dag.dag_id }}'}, {'name': 'API_KEY', 'value': 'typed-key'}]}]}}"""


def test_the_pod_is_rendered_and_a_secret_reaches_only_the_jvm(site, job):  # noqa: F811
    site.variables.update(db_password="hunter2", memory="310Mi")
    first = job(MAIN, GIVEN).wait()
    assert first.state == "deferred", first.describe()
    assert "for `node_selector`, use spec.nodeSelector" in first.text()
    container = (pod := site.pods_of(first)[0])["spec"]["containers"][0]
    assert {"name": "DAG", "value": "jobs"} in container["env"]
    assert container["resources"]["limits"]["memory"] == "310Mi"
    assert first.ti.rendered["jvm_args"] == ["-Ddag=jobs", "-Dlogin=me:***", "-Dapi.token=***"]
    assert "typed-key" not in str(first.ti.rendered)
    assert "hunter2" not in str([pod, site.jvm_tasks_of(first), site.airflow.api.state_writes])

    # The job has its pod, so its resume must not need the pod's templates.
    del site.variables["memory"]
    job.go()
    wait_for(lambda: reasons(site) == ["OutputWaiting"], "the job to end")
    site.airflow.api.resume(first.ti, {})
    second = job(MAIN, GIVEN, ti=first.ti).wait()
    assert (second.state, second.events("task.stdout")) == ("success", ["jobs 10"]), second.describe()
    assert "hunter2" not in first.text() + second.text()


def test_a_secret_that_would_stand_in_the_pod_fails_the_task_for_good(site, job):  # noqa: F811
    site.variables["db_password"] = "hunter2"
    task = job("", "retries=2, jvm_args=['-javaagent:a.jar={{ var.value.db_password }}']", **FIRST).wait()
    assert task.state == "failed", task.describe()
    assert "A template has put a secret into jvm_args" in task.text()
    assert "hunter2" not in str([task.text(), task.ti.rendered])
    assert site.jvm_tasks_of(task) == []
