"""A connection on all of Airflow, with its real triggerer. The coordinator's own user has no rights."""

import contextlib
import json
import sqlite3

import pytest

from devenv.airflow.deployment import Airflow
from devenv.airflow.settings import PYTHON, java_queue
from devenv.airflow.venvs import airflow_venv
from devenv.faults.api_proxy import ApiProxy
from devenv.pipelines import belonging_to
from devenv.processes import Process
from devenv.site import COORDINATOR, QUICK_JVM
from devenv.tools import ROOT
from devenv.waiting import wait_for
from tests.durable.test_clusters import extra_for, token_of, without_rights
from tests.durable.test_on_celery import wait_for_log
from tests.durable.test_without_a_worker import shut_down_worker, start, wait_until_stopped
from tests.jobs.test_on_airflow import RELEASES

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

DAGS = """
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG
from jvmpods import JvmOperator

END = f"{Path(__file__).parents[1]}/{{{{ run_id }}}}"
JOB = dict(task_id="job", jar="../counter.jar", args=[END], kubernetes_conn_id="prod")

with DAG("logging", schedule=None):
    JvmOperator(**JOB, deferrable=True, logging_interval=2)

with DAG("limited", schedule=None):
    JvmOperator(**JOB, deferrable=True, logging_interval=1, execution_timeout=timedelta(seconds=30))

with DAG("silent", schedule=None):
    JvmOperator(**JOB, deferrable=True)

with DAG("late", schedule=None, default_args={"kubernetes_conn_id": JOB.pop("kubernetes_conn_id")}):
    JvmOperator(**JOB, retries=1, retry_delay=timedelta(hours=1))
"""


@pytest.fixture(scope="module", params=["installed", "3.3"])
def python(request):
    return airflow_venv(*RELEASES[request.param]) if RELEASES[request.param] else PYTHON


@pytest.fixture(scope="module")
def running(python, module_release, volume, tmp_path_factory):
    (volume / "dags").mkdir(exist_ok=True)
    (volume / "dags" / "jobs.py").write_text(DAGS)
    kwargs = module_release.kwargs(
        jvm_args=QUICK_JVM,
        jar_volumes=[{"claim_name": "jobs", "worker_path": volume}],
        kubeconfig=str(without_rights(module_release)),
    )
    options = {"bundle": volume / "dags", "config": java_queue(COORDINATOR, kwargs), "python": python}
    with Airflow(tmp_path_factory.mktemp("home"), **options) as started:
        yield started


@pytest.fixture
def airflow(running, module_release):
    define(running, module_release)
    return running


@pytest.fixture
def triggerer(running, python):
    command = [python, "-m", "airflow", "triggerer", "--skip-serve-logs"]
    return lambda: Process(command, log=running.folder / "triggerer.log", env=running.env, cwd=ROOT)


def define(airflow, release, kubeconfig=None):
    airflow.api.set_connection("prod", "kubernetes", extra=json.dumps(extra_for(release, kubeconfig)))


def deferred(airflow, dag_id):
    run = airflow.api.trigger(dag_id, run_id=f"{dag_id}_{airflow.pid}")
    run.wait_for_task("job", "deferred")
    return run


def test_deferred_jobs_log_while_they_run_and_time_out_all_the_same(
    airflow, triggerer, module_release, volume
):
    run = deferred(airflow, "logging")
    with sqlite3.connect(airflow.folder / "airflow.db") as database:
        assert database.execute("select * from task_state_store where value like '%\"prod\"%'").fetchall()
    with triggerer():
        limited = deferred(airflow, "limited")
        for _ in range(2):
            wait_for_log(run, "job", f"line {len(run.events('job', 'task.stdout')) + 20}")
        (volume / run.run_id).touch()
        assert run.wait().state == "success", run.describe()
        assert limited.wait().state == "failed", limited.describe()
    assert run.task_instance("job")["try_number"] == 1
    assert run.events("job", "task.stdout")[1:] == [f"line {number}" for number in range(run.xcom("job"))]
    assert "this worker waits for it" not in str(run.records("job"))
    assert "timeout" in str(limited.records("job")).lower()
    wait_until_stopped(module_release, limited)
    token = token_of(module_release.kubeconfig).encode()
    assert not [path for path in airflow.folder.rglob("*") if path.is_file() and token in path.read_bytes()]


def test_the_triggerer_is_the_connections_user_also_after_a_rotation(airflow, triggerer, module_release):
    run = deferred(airflow, "silent")
    with contextlib.closing(ApiProxy(module_release.cluster)) as proxy, contextlib.ExitStack() as stack:
        define(airflow, module_release, without_rights(module_release, proxy.url))
        stack.enter_context(triggerer())
        wait_for(lambda: proxy.calls, "the trigger's first request", 180)
        define(airflow, module_release)
        wait_for(lambda: "worker-heartbeat" in str(belonging_to(run, module_release.tasks())), "a heartbeat")
        assert run.task_instance("job")["state"] == "deferred"
        run.mark("job", "failed")
        wait_until_stopped(module_release, run)
        logs = airflow.folder / "logs" / "dag_id=silent"
        refusal = "account of the connection prod"
        wait_for(lambda: any(refusal in log.read_text() for log in logs.rglob("*.log")), "the trigger's log")


def test_a_mark_stops_a_job_that_no_worker_holds(airflow, module_release):
    run = start(airflow, "late")
    shut_down_worker(run)
    run.wait_for_task("job", "up_for_retry")
    assert belonging_to(run, module_release.task_pods())
    run.mark("job", "success")
    wait_until_stopped(module_release, run)
