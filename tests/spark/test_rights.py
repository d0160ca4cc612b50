"""Spark needs each right of the chart's Role. The other tests show that it needs no more."""

import pytest

from devenv.waiting import wait_for
from tests.spark.jobs import NO_NODE, PATIENCE, assert_state

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
VERBS = ["get", "list", "watch", "create", "delete", "deletecollection"]
NO_WAIT = {"spark.scheduler.minRegisteredResourcesRatio": 0}


@pytest.fixture
def refusal(job, cluster):
    """Start the job with a Role that lacks one verb. Return what waits for the API server to refuse that."""
    role, account = ("Role", "jvmpods-spark"), f"--as=system:serviceaccount:{job.namespace}:jvmpods-spark"
    rules = cluster.get(*role, job.namespace)["rules"]
    assert rules == [{"apiGroups": [""], "resources": ["pods"], "verbs": VERBS}]

    def allowed(verb):
        return cluster.kubectl("auth", "can-i", verb, "pods", "-n", job.namespace, account, check=False)

    def run_without(verb):
        fewer = [{**rules[0], "verbs": [each for each in VERBS if each != verb]}]
        cluster.patch(*role, {"rules": fewer}, job.namespace)
        wait_for(lambda: allowed(verb).startswith("no"), "the Role to take effect")
        task = job.start()
        task.wait_for_log("403 on websocket" if verb == "watch" else f"cannot {verb} resource", PATIENCE)
        return task

    yield run_without
    cluster.patch(*role, {"rules": rules}, job.namespace)


@pytest.mark.parametrize("verb", ["get", "watch"])
def test_the_driver_fails_if_it_cannot_read_pods(job, refusal, verb):
    job.define(conf=NO_WAIT).open_gate()
    assert_state(refusal(verb), "failed")


def test_no_executor_comes_without_create(job, refusal):
    job.define(conf=NO_WAIT)
    refusal("create")
    assert not job.executors()


def test_spark_cannot_correct_what_its_watch_has_missed_without_list(job, refusal):
    job.define(conf={"spark.kubernetes.executor.apiPollingInterval": "1s", **NO_WAIT, **NO_NODE})
    refusal("list").wait_for_log("ExecutorPodsPollingSnapshotSource")


def test_a_dead_executor_stays_without_delete(job, refusal):
    job.define(conf={"spark.executor.extraJavaOptions": "-javaagent:/absent.jar", **NO_WAIT})
    refusal("delete")
    assert [pod for pod in job.executors() if pod["status"]["phase"] == "Failed"]


def test_executors_outlast_their_context_without_deletecollection(job, refusal):
    job.define("stop", conf={**NO_WAIT, **NO_NODE}).open_gate()
    refusal("deletecollection").wait_for_log("stopped")
    assert job.executors()
