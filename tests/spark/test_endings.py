"""However a driver ends, its executors go. While it waits for one, the task log says why."""

import datetime
import os
import signal

import pytest

from tests.spark.jobs import FIRST, NO_NODE, PATIENCE, assert_state

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_a_job_that_loses_an_executor_and_throws_is_explained_and_its_kept_pod_has_none(job, cluster):
    task = job.define("throw").start_to_the_gate()
    (executor,) = job.executors()
    name = executor["metadata"]["name"]
    cluster.node.oom_kill(job.namespace, name, executor["spec"]["containers"][0]["name"])
    assert name in task.wait_for_log("OOMKilled: ")["event"]
    job.open_gate()

    assert_state(task, "failed")
    (error,) = (record["error_detail"][0] for record in task.records() if "error_detail" in record)
    assert error["exc_type"] == "JobFailed"
    assert "java.lang.IllegalStateException: the ledger does not balance" in error["exc_value"]
    job.wait_until_no_executor()
    assert "deletionTimestamp" not in job.driver(task)["metadata"]


def test_a_try_waits_for_the_executors_of_a_killed_driver_and_a_clear_leaves_none(job, cluster):
    first = job.define(warm_pods=1).start_to_the_gate(**FIRST)
    (old,) = (pod["metadata"]["name"] for pod in job.executors())
    # Frozen, so that it does not end by itself on losing its driver.
    cluster.node.lose(job.namespace, old)
    cluster.node.kill(job.namespace, job.driver(first)["metadata"]["name"], "task", process="java")
    assert_state(first, "up_for_retry")

    second = job.start(**FIRST, try_number=2)
    second.wait_for_log("Waiting for the Spark executors of another try")
    assert "Running in Pod" not in second.text()
    cluster.node.recover(job.namespace, old)
    assert "warm start" in second.wait_for_log("Running in Pod", PATIENCE)["event"]
    assert cluster.get("Pod", old, job.namespace) is None

    second.wait_for_log("at the gate", PATIENCE)
    assert len(job.executors()) == 1
    second.clear()
    job.wait_until_no_executor()


@pytest.mark.parametrize(
    ("conf", "reason"),
    [
        (NO_NODE, "Unschedulable: "),
        ({"spark.kubernetes.executor.container.image": "absent:1"}, "ImageUnavailable: "),
    ],
    ids=["unschedulable", "no image"],
)
def test_an_executor_that_cannot_start_is_explained_and_goes_at_the_timeout(job, conf, reason):
    task = job.define(conf=conf, execution_timeout=datetime.timedelta(hours=1)).start()
    line = task.wait_for_log(reason, PATIENCE)["event"]
    assert any(pod["metadata"]["name"] in line for pod in job.executors())

    os.kill(task.ti.pid, signal.SIGALRM)  # As Airflow's timer does.
    assert_state(task, "failed")
    assert "AirflowTaskTimeout" in task.text()
    job.wait_until_no_executor()
