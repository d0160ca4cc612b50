"""Applications on two executor pods, in a namespace that enforces `restricted`."""

import json
import zipfile

import psutil
import pytest

from devenv.jar_server import JarServer, serving
from devenv.java import compile_classes, write_jar
from devenv.spark import add_image
from jvmpods.spark.submission import DRIVER_PORTS
from tests.spark.jobs import FIRST, PATIENCE, assert_state

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
PASSWORD = "hunter2$$(HOME)"
WORDS = ["$(HOME)", "$$", "two words", "--conf", "grün"]


@pytest.mark.parametrize("major", [4, 3])
def test_a_jvm_application_shuffles_and_outlasts_its_worker(job, cluster, major):
    write_jar(job.bundle / "the lib/bonus.jar", compile_classes("class Bonus { static int amount = 1000; }"))
    (job.bundle / "factor.txt").write_text("10")
    job.site.airflow.api.connections["lake"] = {"password": PASSWORD}
    job.define(
        image=(image := cluster.spark_image(major)),
        application_args=[job.gate, "sum", *WORDS],
        jars="the lib/bonus.jar",
        files=["*.txt"],
        num_executors=2,
        driver_memory="600m",
        conf={"spark.lake.login": "{{ conn.lake.password }}", "spark.ui.enabled": True},
        verbose=True,
    )
    first = job.start_to_the_gate(**FIRST)
    driver, executors = job.driver(first), job.executors()

    assert driver["spec"]["containers"][0]["resources"]["limits"]["memory"] == "984Mi"
    assert len(executors) == 2
    for pod in executors:
        spec, (container,) = pod["spec"], pod["spec"]["containers"]
        assert [owner["uid"] for owner in pod["metadata"]["ownerReferences"]] == [driver["metadata"]["uid"]]
        assert (container["image"], spec["imagePullSecrets"]) == (image, [{"name": "pull-chart"}])
        assert spec["serviceAccountName"] == driver["spec"]["serviceAccountName"] == "jvmpods-spark"
        assert spec["securityContext"]["runAsUser"] == driver["spec"]["securityContext"]["runAsUser"]
        assert "serviceAccountToken" not in json.dumps(spec["volumes"])
        assert "-Dspark.authenticate=true" in [entry.get("value") for entry in container["env"]]
    kinds = ("Pod", "ConfigMap", "Secret", "Service", "Event", "jvmtasks.jvmpods.dev")
    assert "hunter2" not in json.dumps([cluster.list(kind, job.namespace) for kind in kinds])
    (pid,) = cluster.node.pids(job.namespace, driver["metadata"]["name"], "task", process="java")
    sockets = [each.laddr for each in psutil.Process(pid).net_connections() if each.status == "LISTEN"]
    reachable = {port for ip, port in sockets if ip.removeprefix("::ffff:") != "127.0.0.1"}
    assert reachable == set(DRIVER_PORTS.values())
    assert len(sockets) == len(reachable) + 1, "the UI"

    first.worker.close()
    second = job.start(**FIRST, try_number=2)
    second.wait_for_log("Joining the JVM of try 1", PATIENCE)
    job.open_gate()
    assert_state(second, "success")
    extra = 3 * (1000 + len(PASSWORD))
    assert second.xcoms["return_value"] == {"even": 120 + extra, "odd": 90 + extra, "executors": [1, 2]}
    assert {f"arguments [{', '.join(WORDS)}]", "password ***"} <= set(first.events("task.stdout"))
    for unwanted in ("hunter2", "forbidden", "is not sent to the pod"):
        assert unwanted not in (first.text() + second.text()).lower()
    assert not [record for record in first.records() if record["level"] == "error"]
    job.wait_until_no_executor()


@pytest.mark.parametrize("major", [4, 3])
def test_a_deferred_pyspark_application_gets_files_from_everywhere(job, cluster, major):
    (job.bundle / "bundled.py").write_text("WORD = 'bundle'")
    with zipfile.ZipFile(job.bundle / "words.zip", "w") as archive:
        archive.writestr("word.txt", "archive")
    container = {"name": "main", "env": [{"name": "COLOUR", "value": "green"}]}
    template = {"kind": "Pod", "metadata": {"labels": {"tier": 1}}, "spec": {"containers": [container]}}
    (job.bundle / "executor.yaml").write_text(json.dumps(template, indent=1), "utf-8-sig", newline="\r\n")
    with serving(JarServer()) as server, cluster.watch("Pod", job.namespace) as events:
        job.define(
            image=add_image(cluster.node, major, {"/opt/app/in_image.py": "WORD = 'image'"}),
            application="words.py",
            java_class=None,
            py_files="bundled.py, local:///opt/app/in_image.py",
            files=server.publish("/remote.txt", b"remote"),
            archives="words.zip#unpacked",
            env_vars={"DAY": "{{ 'mon' ~ 'day' }}"},
            num_executors=2,
            executor_pod_template="executor.yaml",
            service_account="lake",
            deferrable=True,
            logging_interval=None,
        )
        first = job.start()
        assert_state(first, "deferred")
        worker = job.site.worker(bundle=job.bundle)
        trigger = worker.trigger(first.ti).wait(PATIENCE)
        (job.bundle / "words.zip").unlink()  # A deploy meanwhile must not cost the result.
        assert job.site.airflow.api.resume(first.ti, trigger.event)
        assert_state(second := job.start(ti=first.ti), "success")
        executor = next(
            event["object"] for event in events if "-exec-" in event["object"]["metadata"]["name"]
        )

    everywhere = dict.fromkeys(("bundle", "image", "remote", "archive", "green"), 2)
    assert second.xcoms["return_value"] == {**everywhere, "exec-1": 1, "exec-2": 1, "day": "monday"}
    assert (executor["metadata"]["labels"]["tier"], executor["spec"]["serviceAccountName"]) == ("1", "lake")
    job.wait_until_no_executor()


def test_a_namespace_without_spark_runs_only_a_local_master(job):
    plain = {"namespace": job.site.namespace, "pod_template": None, "application_args": ["/", "end"]}
    assert_state(refused := job.define(**plain).start(**FIRST), "failed")
    assert "taskNamespaces.NAME.spark" in refused.text()
    assert not job.site.release.task_pods()

    assert_state(job.define(**plain, master="local[*]").start(run_id="second"), "success")
