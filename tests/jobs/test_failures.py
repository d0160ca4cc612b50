"""Bad input, stops and secrets of a JvmOperator."""

import json
import shutil

import pytest

from devenv.tools import java_home
from devenv.waiting import wait_for

# Airflow's supervisor sleeps for all of this time if it sees a killed task's sockets close before its exit.
SHORT_CLEANUP = {"core.killed_task_cleanup_time": 8}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("jar='absent.jar'", ["InvalidConfig", "absent.jar is not on the worker", "image:"]),
        ("jar='bare.jar'", ["InvalidConfig", "no Main-Class"]),
        ("jar='image:/app/absent.jar'", ["JvmFailedToStart", "Unable to access jarfile", "Correct `jar`"]),
        ("classpath='bare.jar', main_class='jobs.Absent'", ["JvmFailedToStart", "Correct `main_class`"]),
        ("classpath='bare.jar', main_class='jobs.NoMain'", ["JvmFailedToStart", "Main method not found"]),
        ("main_class='jobs.Mirror'", ["InvalidConfig", "main_class needs a `classpath`"]),
        ("jar='new.jar'", ["JvmFailedToStart", "newer Java"]),
        ("jar='mirror.jar', args=['xcom', '{\\n  bad']", ["InvalidXCom", "line 2, column 3"]),
        ("jar='mirror.jar', args=['xcom', '1', 2**24 + 9]", ["InvalidXCom", "16 MiB"]),
        ("jar='mirror.jar', args=['x' * 2**17]", ["InvalidConfig", "args[0]", "128 KiB"]),
    ],
)
def test_bad_input_fails_without_retries_and_names_the_cure(job, arguments, expected):
    task = job(arguments, retries_left=True).wait()
    assert task.state == "failed", task.describe()
    assert [words for words in expected if words not in task.text()] == [], task.describe()


def test_an_exit_code_fails_the_try_with_the_end_of_its_output_or_skips_the_task(job):
    failing = job("jar='mirror.jar', args=['exit', 3], skip_on_exit_code=4", retries_left=True)
    skipping = job("jar='mirror.jar', args=['exit', 4], skip_on_exit_code=[4, 5]")
    assert (failing.wait().state, skipping.wait().state) == ("up_for_retry", "skipped")
    assert "exited with code 3" in failing.text()
    assert "leaving" in failing.wait_for_log("Task failed")["error_detail"][0]["exc_value"]


def test_jars_in_the_image_need_none_on_the_worker(site, job, jars):
    image = site.cluster.node.bare_java_image(
        java_home(17), files={"/app/lib/mirror.jar": jars / "mirror.jar"}
    )
    arguments = f"image={image!r}, classpath=['image:/app/lib/*'], main_class='jobs.Mirror'"
    task = job(f"{arguments}, args=['xcom', {{'a': [1, None]}}]").wait()
    assert (task.state, task.xcoms.get("return_value")) == ("success", {"a": [1, None]}), task.describe()


def test_the_bundles_file_may_give_the_classpath(site, jars, tmp_path):
    shutil.copy(jars / "bare.jar", tmp_path)
    (tmp_path / "jvmpods.yaml").write_text("classpath: bare.jar\nenv: {A: from-the-file}")
    task = site.start_job(tmp_path, "main_class='jobs.Mirror', args=['show', 'A']").wait()
    assert "A null from-the-file" in task.events("task.stdout"), task.describe()


def test_a_job_that_exits_with_0_as_its_pod_is_deleted_is_no_success(site, job):
    task = job("jar='mirror.jar', args=['block']", retries_left=True)
    task.wait_for_log("blocking")
    site.cluster.delete("Pod", site.pod_of(task), site.namespace)
    assert task.wait().state == "up_for_retry", task.describe()
    assert "PodLost" in task.text()


def test_clearing_stops_the_job_and_its_hooks_run(site, job):
    task = job("jar='mirror.jar', args=['block']", config=SHORT_CLEANUP)
    task.wait_for_log("blocking")
    task.clear()
    assert "hook ran" in task.wait().events("task.stdout")
    assert "success" not in [report["state"] for report in task.ti.reports]
    site.wait_until_gone(task)


@pytest.mark.slow
def test_clearing_ends_the_wait_for_a_pod(site, job):
    task = job(
        "jar='mirror.jar', pod_template={'spec': {'nodeSelector': {'size': 'enormous'}}}",
        config=SHORT_CLEANUP,
    )
    task.wait_for_log("Unschedulable")
    task.clear()
    assert "Cancelled: Airflow ended the task" in task.wait().text()
    site.wait_until_gone(task)


@pytest.mark.slow
def test_execution_timeout_stops_the_job_and_its_hooks_run(site, job):
    task = job("jar='mirror.jar', args=['block'], execution_timeout=timedelta(seconds=12)").wait()
    assert (task.state, "hook ran" in task.events("task.stdout")) == ("failed", True), task.describe()
    wait_for(lambda: not site.pods_of(task), "the pod to go")


def test_secrets_stand_in_no_object_event_or_log(site, job):
    site.airflow.api.connections["warehouse"] = {"password": "from-a-connection"}
    arguments = """jar="mirror.jar",
        args=["echo", "{{ conn.warehouse.password }}", "--api-key", "in-an-argument"],
        properties={"db.password": "in-a-property"}, env={"API_TOKEN": "in-a-variable"}"""
    task = job(arguments).wait()
    assert "echo *** --api-key *** *** ***" in task.events("task.stdout"), task.describe()

    (pod,), cluster = site.pods_of(task), site.cluster
    places = {
        "objects": json.dumps([pod, site.jvm_tasks_of(task), cluster.list("Event", site.namespace)]),
        "operator": site.release.operator_log(),
        "task log": task.text() + task.worker.output.read_text() + str(task.ti.reports),
        **{
            name: cluster.pod_log(site.namespace, pod["metadata"]["name"], name)
            for name in ("task", "sidecar")
        },
    }
    assert "JvmExited" in places["objects"]
    secrets = ["from-a-connection", "in-an-argument", "in-a-property", "in-a-variable"]
    assert [(place, secret) for place, text in places.items() for secret in secrets if secret in text] == []
