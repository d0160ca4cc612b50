"""A job's outcome when its try is deferred, joined or rescheduled, and under another operator."""

import os
import secrets
import signal

import pytest

from devenv.site import start_record
from devenv.waiting import wait_for

pytestmark = pytest.mark.slow

VALUES = {"workerGraceSeconds": 6}
METADATA = 'outlets:{"orders": {"rows": 12}}'
WITH_OUTPUTS = "outlets=[Asset('orders')], links={'Logs': 'https://logs.example/{pod}'}"
FIRST = {"retries_left": True, "max_tries": 2}


@pytest.fixture
def site(module_site):
    return module_site


@pytest.fixture(scope="module")
def volume(module_release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("volume")
    module_release.cluster.claim(module_release.namespace, "jobs", folder)
    return folder


@pytest.fixture
def end(volume):
    """The file for which a job waits."""
    return volume / secrets.token_hex(4)


@pytest.fixture
def job(job, volume):
    return lambda *steps, **options: job(
        *steps, jar_volumes=[{"claim_name": "jobs", "worker_path": volume}], **options
    )


def assert_has_outputs(task, pod):
    assert task.wait().state == "success", task.describe()
    assert [event["extra"] for event in task.ti.reports[-1]["outlet_events"]] == [{"rows": 12}]
    links = [value for key, value in task.xcoms.items() if key.startswith("_link")]
    assert (task.xcoms["pod_name"], links) == (pod, [f"https://logs.example/{pod}"])


def test_a_deferred_job_keeps_its_metadata_and_links(site, job, end):
    steps, more = (f"await:{end}", METADATA), f"{WITH_OUTPUTS}, deferrable=True"
    first = job(*steps, more=more).wait()
    assert first.state == "deferred", first.describe()
    end.touch()
    wait_for(lambda: site.jvm_tasks_of(first)[0]["status"]["reason"] == "OutputWaiting", "the job to end")
    site.airflow.api.resume(first.ti)
    assert_has_outputs(job(*steps, more=more, ti=first.ti), start_record(first)["pod"])


def test_a_try_that_joins_gets_the_metadata_and_pushes_the_pod_again(job, end):
    steps = (f"await:{end}", METADATA)
    first = job(*steps, more=WITH_OUTPUTS, task_id="joined", **FIRST)
    first.wait_for_log("waiting")
    first.worker.kill()
    end.touch()
    second = job(*steps, more=WITH_OUTPUTS, task_id="joined", try_number=2, **FIRST)
    assert_has_outputs(second, start_record(first)["pod"])


def again(job, task, *steps, **options):
    """As the scheduler does with a try that has been rescheduled."""
    assert task.wait().state == "up_for_reschedule", task.describe()
    task.ti.state = "queued"
    return job(*steps, ti=task.ti, **options)


def test_a_rescheduled_try_waits_for_its_last_jvm(site, job, end):
    steps = (f"slow-stop:{end}", "await:/never")
    more = "retry_policy=rescheduling(jvmpods.JobError)"
    first = job(*steps, more=more)
    first.wait_for_log("waiting")
    pod = start_record(first)["pod"]
    site.cluster.node.kill(site.namespace, pod, "sidecar")
    second = again(job, first, "x", more=more)
    assert pod in second.wait_for_log("EarlierTryRunning")["event"]
    end.touch()
    assert second.wait().state == "success", second.describe()


def test_a_rescheduled_try_joins_the_jvm_that_it_has_left(site, job, end):
    steps, more = (f"await:{end}", "xcom:1"), "retry_policy=rescheduling(jvmpods.PodLost)"
    first = job(*steps, more=more, **FIRST)
    first.wait_for_log("waiting")
    os.kill(first.ti.pid, signal.SIGTERM)
    second = again(job, first, *steps, more=more)
    second.wait_for_log("Joining")
    end.touch()
    assert (second.wait().state, second.xcoms["pod_name"]) == ("success", start_record(first)["pod"])


def test_a_rescheduled_try_gets_more_memory(job):
    more = """retry_policy=rescheduling(jvmpods.OutOfMemory), oom_retry_memory='1Gi',
        resources={'limits': {'memory': '200Mi'}}"""
    second = again(job, job("allocate", more=more), "x", more=more).wait()
    assert "gets 400Mi instead of 200Mi" in second.text(), second.describe()


def test_a_task_of_kubernetes_pod_operator_ends_in_the_same_way(site, job):
    script = "echo 7 > /airflow/xcom/return.json; exit 4"
    more = f"""image={site.cluster.java_image()!r}, cmds=['sh', '-c', {script!r}], do_xcom_push=True,
        fail_on_exit_code=4, {WITH_OUTPUTS}"""
    task = job(more=more, operator="JvmPodOperator", retries_left=True).wait()
    assert (task.state, task.xcoms.get("caught")) == ("failed", ["JobFailed", "JvmExited", 4]), (
        task.describe()
    )
    assert task.xcoms["return_value"] == 7
    assert f"https://logs.example/{task.xcoms['pod_name']}" in task.xcoms.values()
    (detail,) = task.wait_for_log("Task failed")["error_detail"]
    assert [frame for frame in detail["frames"] if "/airflow/" not in frame["filename"]] == []
