"""Templates in the kwargs of a pod, under Airflow's supervisor."""

import pytest

from devenv.waiting import wait_for

GIVEN = """jar='mirror.jar', args=['show', 'dag', 'login'], retries=1,
    default_args={'node_selector': {'disk': 'ssd'}},
    jvm_args=['-Ddag={{ dag.dag_id }}', '-Dlogin=me:{{ var.value.db_password }}', '-Dapi.token=typed-token'],
    resources={'limits': {'memory': '{{ var.value.memory }}'}},
    pod_template={'metadata': {'annotations': {'run': '{{ dag.dag_id }}'}}}"""


@pytest.mark.slow
def test_the_pod_is_rendered_and_a_secret_reaches_only_the_jvm(site, job):
    site.variables.update(db_password="hunter2-in-a-flag", memory="310Mi")
    given = GIVEN + ", deferrable=True"
    first = job(given).wait()
    assert first.state == "deferred", first.describe()
    assert "for `node_selector`, use spec.nodeSelector" in first.text()
    (pod,) = site.pods_of(first)
    assert pod["metadata"]["annotations"]["run"] == "jobs"
    assert pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "310Mi"
    assert first.ti.rendered["jvm_args"] == ["-Ddag=jobs", "-Dlogin=me:***", "-Dapi.token=***"]
    assert "hunter2" not in str([pod, site.jvm_tasks_of(first), site.airflow.api.state_writes])

    # The job has its pod, so its resume must not need the pod's templates.
    del site.variables["memory"]
    wait_for(lambda: site.jvm_tasks_of(first)[0]["status"].get("reason") == "OutputWaiting", "the job to end")
    site.airflow.api.resume(first.ti, {})
    second = job(given, ti=first.ti, task_id=first.ti.key.task_id).wait()
    assert second.state == "success", second.describe()
    assert {"dag jobs null", "login me:*** null"} <= {
        *first.events("task.stdout"),
        *second.events("task.stdout"),
    }
    assert "hunter2" not in first.text() + second.text()


def test_a_secret_that_would_stand_in_the_pod_fails_the_task_for_good(site, job):
    site.variables["db_password"] = "hunter2-in-a-flag"
    given = "jar='mirror.jar', retries=1, jvm_args=['-javaagent:a.jar={{ var.value.db_password }}']"
    task = job(given, max_tries=1).wait()
    assert task.state == "failed", task.describe()
    assert "A template has put a secret into jvm_args" in task.text()
    assert "hunter2" not in str([task.text(), task.ti.rendered])
    assert site.jvm_tasks_of(task) == []
