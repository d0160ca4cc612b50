"""The operator's care for executors. Doubles: a shell script is the driver, and plain pods are executors."""

import pytest

from devenv.release import temporary_release
from devenv.site import Site, start_record
from devenv.waiting import wait_for
from jvmpods_api import names
from tests.jobs.pod_options import start_script

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def spark_namespace(cluster):
    name = cluster.create_namespace()
    yield name
    cluster.delete_namespace(name)


@pytest.fixture(scope="module")
def release(cluster, spark_namespace):
    with temporary_release(cluster, {"taskNamespaces": {spark_namespace: {"spark": True}}}) as installed:
        yield installed


class Driver:
    """Runs until `end`, and then exits with the code."""

    def __init__(self, site, folder, namespace, code=1, arguments=None, **options):
        self._cluster, self._namespace = site.cluster, namespace
        script, fields = f"echo begun; sleep 600; exit {code}", {"spark_driver": True}
        self.task = start_script(site, folder, script, fields, arguments, namespace=namespace, **options)

    def pod(self):
        return self._cluster.get("Pod", start_record(self.task)["pod"], self._namespace)

    def add_executor(self, suffix, *, container=None, owner=None, **spec):
        """As PID 1, its program ignores SIGTERM, and so lasts for the whole grace."""
        driver = self.pod()["metadata"]
        owner, name = owner or driver, f"{driver['name']}-{suffix}"
        instance = driver["labels"][names.INSTANCE_LABEL]
        metadata = {
            "name": name,
            "labels": {names.SPARK_LABEL: names.SPARK_EXECUTOR, names.INSTANCE_LABEL: instance},
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Pod", "name": owner["name"], "uid": owner["uid"]}
            ],
        }
        program = {"name": "executor", "image": self._cluster.java_image(21), "command": ["sleep", "600"]}
        spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, **spec}
        spec["containers"] = [{**program, **(container or {})}]
        self._cluster.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}, self._namespace
        )
        return name

    def add_running_executor(self, suffix, **options):
        name = self.add_executor(suffix, **options)
        wait_for(lambda: self.executor(name)["status"]["phase"] == "Running", f"{name} to run")
        return name

    def executor(self, name):
        return self._cluster.get("Pod", name, self._namespace)

    def end(self):
        name = self.pod()["metadata"]["name"]
        wait_for(
            lambda: self._cluster.node.pids(self._namespace, name, "task", process="sleep"), "the script"
        )
        self._cluster.node.kill(self._namespace, name, "task", process="sleep")


@pytest.fixture
def start(release, supervised, probe_bundle, spark_namespace, tmp_path):
    site = Site(release, supervised, probe_bundle)
    return lambda **options: Driver(site, tmp_path, spark_namespace, **options)


def test_executors_go_though_the_drivers_pod_is_kept_and_the_next_try_waits_for_them(
    start, cluster, spark_namespace
):
    first = start(task_id="rollup")
    executor = first.add_running_executor("exec-1", terminationGracePeriodSeconds=300)
    stranger = first.add_running_executor("stranger", owner=first.executor(executor)["metadata"])
    cluster.patch("Pod", stranger, {"metadata": {"labels": {names.INSTANCE_LABEL: None}}}, spark_namespace)
    first.end()
    wait_for(lambda: "deletionTimestamp" in first.executor(executor)["metadata"], "the executor's deletion")

    second = start(task_id="rollup", try_number=2, code=0)
    second.task.wait_for_log("Spark executors of another try")
    assert "deletionTimestamp" not in first.pod()["metadata"]
    assert "deletionTimestamp" not in first.executor(stranger)["metadata"]
    assert "Running in Pod" not in second.task.text()
    cluster.node.kill(spark_namespace, executor, "executor")
    second.end()
    assert second.task.wait().state == "success", second.task.describe()


def test_a_deferred_driver_keeps_its_executors_until_it_ends_even_if_no_operator_sees_that(
    start, release, cluster
):
    driver = start(code=0, arguments={"deferrable": True})
    assert driver.task.wait().state == "deferred", driver.task.describe()
    executor = driver.add_running_executor("exec-1")
    unscheduled = driver.add_executor("exec-2", nodeSelector={"pool": "absent"})

    def problems():
        found = cluster.list("jvmtasks.jvmpods.dev", driver.pod()["metadata"]["namespace"])
        return [each for task in found for each in task["status"].get("executorProblems", [])]

    wait_for(lambda: any(unscheduled in each["message"] for each in problems()), "the status to say why")
    assert "deletionTimestamp" not in driver.executor(executor)["metadata"]

    release.upgrade({"replicas": 0})
    wait_for(lambda: not cluster.list("Pod", release.namespace), "the operator to go")
    driver.end()
    release.upgrade({"replicas": 1})
    wait_for(lambda: not (driver.executor(executor) or driver.executor(unscheduled)), "the executors to go")
    assert "deletionTimestamp" not in driver.pod()["metadata"]


def test_the_task_log_says_why_executors_wait_or_were_lost(start, cluster, spark_namespace):
    driver = start(code=0)
    killed, evicted = (driver.add_running_executor(suffix) for suffix in ("killed", "evicted"))
    stranger = driver.add_executor(
        "stranger", owner=driver.executor(evicted)["metadata"], nodeSelector={"pool": "absent"}
    )
    secret = {"envFrom": [{"secretRef": {"name": "absent"}}]}
    expected = {
        "Unschedulable": driver.add_executor("homeless", nodeSelector={"pool": "absent"}),
        "ImageUnavailable": driver.add_executor("typo", container={"image": "no-such-image:1"}),
        "WaitingForReference": driver.add_executor("secret", container=secret),
        "OOMKilled": killed,
        "PodLost": evicted,
    }
    cluster.node.evict(spark_namespace, evicted)
    cluster.node.oom_kill(spark_namespace, killed, "executor")
    wait_for(lambda: driver.executor(killed)["status"]["phase"] == "Failed", "the kill")
    cluster.delete("Pod", killed, spark_namespace)

    for reason, name in expected.items():
        record = driver.task.wait_for_log(f"{reason}: ")
        (line,) = (line for line in record["event"].splitlines() if line.startswith(f"{reason}: "))
        assert (name in line, record["level"]) == (True, "warning"), line
    driver.end()
    assert driver.task.wait().state == "success", driver.task.describe()
    assert stranger not in driver.task.text()
    assert driver.task.text().count("OOMKilled: ") == 1


def test_a_try_that_joins_hears_of_a_problem_that_still_holds(start):
    options = {"task_id": "joined", "code": 0, "arguments": {"durable": True}, "max_tries": 1}
    first = start(retries_left=True, **options)
    executor = first.add_executor("exec-1", nodeSelector={"pool": "absent"})
    first.task.wait_for_log(executor)
    first.task.worker.kill()

    second = start(try_number=2, **options)
    assert second.task.wait_for_log(executor)["event"].startswith("Unschedulable: ")
    first.end()
    assert second.task.wait().state == "success", second.task.describe()
    wait_for(lambda: first.executor(executor) is None, "the executor to go")
