"""Durable and deferred tasks on real Celery workers and a real triggerer, with Redis and Postgres."""

import contextlib
import secrets
import socket

import psutil
import pytest

from devenv import probe
from devenv.airflow.settings import java_queue
from devenv.celery_stack import celery_airflow, start_postgres, start_redis, start_triggerer, start_worker
from devenv.faults import operator
from devenv.pipelines import belonging_to
from devenv.probe import steps
from devenv.site import COORDINATOR, QUICK_JVM
from devenv.waiting import wait_for
from tests.durable.checks import assert_one_start_and_no_line_lost

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

DAGS = """
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, task
from jvmpods import JvmOperator

VOLUME = Path(__file__).parents[1]
DEFAULTS = {"retries": 1, "retry_delay": timedelta(0)}


def counter(task_id, **more):
    end = f"{VOLUME}/{{{{ run_id }}}}.{task_id}"
    return JvmOperator(task_id=task_id, jar="../counter.jar", args=[end], **more)


with DAG("long", schedule=None, default_args=DEFAULTS):
    counter("job")
    counter("short_job")

    @task.stub(queue="java")
    def sdk(): ...

    @task.stub(queue="java")
    def short_sdk(): ...

    sdk()
    short_sdk()

with DAG("deferred", schedule=None):
    counter("job", deferrable=True)
    counter("marked", deferrable=True)
    counter("limited", deferrable=True, execution_timeout=timedelta(seconds=45))
"""
BEGUN = steps.run(["sh", "-c", "echo begun $(cat /proc/sys/kernel/random/uuid)"])
COUNT = 'n=0; until [ -e "$0" ]; do echo line $n; n=$((n + 1)); sleep 0.05; done; echo $n'


@pytest.fixture(scope="module")
def module_values():
    """The chart's defaults, in place of this folder's short grace."""
    return {}


@pytest.fixture(scope="module")
def airflow(module_release, volume, tmp_path_factory):
    folder = tmp_path_factory.mktemp("celery")
    for name in ("dags", "sdk"):
        (volume / name).mkdir()
    (volume / "dags" / "long.py").write_text(DAGS)
    probe.write_jar(volume / "sdk" / "probe.jar")
    volumes = [{"claim_name": "jobs", "worker_path": volume}]
    kwargs = module_release.kwargs(
        jvm_args=QUICK_JVM, jar_volumes=volumes, jars_root=volume / "sdk", durable=True
    )
    config = {
        **java_queue(COORDINATOR, kwargs),
        "scheduler.task_instance_heartbeat_timeout": 30,
        "scheduler.task_instance_heartbeat_timeout_detection_interval": 2,
        "scheduler.trigger_timeout_check_interval": 2,
        "dag_processor.min_file_process_interval": 600,
    }
    with (
        start_postgres(folder / "postgres.log") as postgres,
        start_redis(folder / "redis.log") as redis,
        celery_airflow(folder / "home", postgres, redis, bundle=volume / "dags", config=config) as running,
    ):
        yield running


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        yield server


def kill(worker):
    """As when its node goes: no process of it has time for anything."""
    processes = [psutil.Process(worker.pid), *psutil.Process(worker.pid).children(recursive=True)]
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                act(process)


def wait_for_log(run, task_id, text, try_number=1):
    def logged():
        assert run.task_instance(task_id)["state"] != "failed", run.describe()
        return any(text in event for event in run.events(task_id, try_number=try_number))

    wait_for(logged, f"{text!r} in try {try_number} of {task_id}", 300)


def reasons(release, run):
    return sorted(task.get("status", {}).get("reason", "") for task in belonging_to(run, release.tasks()))


@pytest.mark.parametrize("restart_operator", [False, True])
def test_another_worker_finishes_the_tasks_of_a_killed_one(
    airflow, module_release, volume, listener, restart_operator
):
    run_id = f"run_{secrets.token_hex(4)}"
    port = listener.getsockname()[1]
    early = steps.set_xcom("early", "pushed before")
    airflow.api.set_variable(run_id, "no")
    loop = steps.loop_until(run_id, "yes", to=("stdout",), pause=0.5, key="return_value")
    airflow.api.set_script("long", "sdk", [early, BEGUN, loop])
    count = steps.run(["sh", "-c", COUNT, f"{volume}/{run_id}.short_sdk"])
    airflow.api.set_script("long", "short_sdk", [early, BEGUN, count, steps.check_in(port, "ended")])
    run = airflow.api.trigger("long", run_id=run_id)
    tasks = ("job", "short_job", "sdk", "short_sdk")

    with start_worker(airflow, f"first_{run_id}", "default,java", slots=4) as worker:
        for task_id in tasks:
            wait_for_log(run, task_id, "line 5")
        kill(worker)
    for task_id in ("short_job", "short_sdk"):
        (volume / f"{run_id}.{task_id}").touch()
    wait_for(lambda: "OutputWaiting" in reasons(module_release, run), "the short job to end")
    with listener.accept()[0] as check_in, check_in.makefile() as lines:
        assert lines.readline().endswith(" short_sdk ended\n")
    if restart_operator:
        operator.kill_and_replace(module_release)

    with start_worker(airflow, f"second_{run_id}", "default,java", slots=4):
        for task_id in tasks:
            wait_for_log(run, task_id, "Joining the JVM of try 1", try_number=2)
        (volume / f"{run_id}.job").touch()
        airflow.api.set_variable(run_id, "yes")
        assert run.wait().state == "success", run.describe()

    for task_id in tasks:
        logs = [run.events(task_id, "task.stdout", try_number=number) for number in (1, 2)]
        lines = int(logs[-1][-1]) if task_id == "short_sdk" else run.xcom(task_id)
        assert_one_start_and_no_line_lost(logs, lines)
    assert run.xcom("sdk", "early") == run.xcom("short_sdk", "early") == "pushed before"
    wait_for(lambda: not belonging_to(run, module_release.task_pods()), "the pods to go")


def test_deferred_jobs_share_one_slot_and_outlast_their_worker_and_triggerer(airflow, module_release, volume):
    run = airflow.api.trigger("deferred", run_id=f"run_{secrets.token_hex(4)}")
    with start_triggerer(airflow), start_worker(airflow, "deferring", "default,java", slots=1):
        for task_id in ("job", "marked"):
            run.wait_for_task(task_id, "deferred", timeout=300)
        wait_for_log(run, "limited", "Pausing task as DEFERRED")

    with start_triggerer(airflow), start_worker(airflow, "resuming", "default,java", slots=1):
        run.wait_for_task("limited", "failed", timeout=300)
        run.mark("marked", "failed")
        wait_for(
            lambda: len(belonging_to(run, module_release.task_pods())) == 1, "the two JVMs to be stopped"
        )
        wait_for(lambda: "Detached" in reasons(module_release, run), "the third to be detached")
        (volume / f"{run.run_id}.job").touch()
        assert run.wait_for_task("job", "success", "failed")["state"] == "success", run.describe()

    assert run.task_instance("job")["try_number"] == 1
    assert_one_start_and_no_line_lost([run.events("job", "task.stdout")], run.xcom("job"))
    wait_for(lambda: not belonging_to(run, module_release.task_pods()), "the pods to go")
