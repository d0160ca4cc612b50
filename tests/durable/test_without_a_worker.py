"""Tasks that end while no worker holds them, on all of Airflow, in each release that has durable tasks."""

import contextlib
import secrets

import psutil
import pytest

from devenv.airflow.deployment import Airflow
from devenv.airflow.settings import PYTHON, java_queue
from devenv.airflow.venvs import airflow_venv
from devenv.pipelines import belonging_to
from devenv.site import COORDINATOR, QUICK_JVM
from devenv.waiting import wait_for
from tests.durable.checks import assert_one_start_and_no_line_lost
from tests.durable.test_on_celery import wait_for_log
from tests.jobs.test_on_airflow import RELEASES

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

DAGS = """
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG
from jvmpods import JvmOperator

END = f"{Path(__file__).parents[1]}/{{{{ run_id }}}}"
JOB = dict(task_id="job", jar="../counter.jar", args=[END], retries=1)

with DAG("soon", schedule=None):
    JvmOperator(**JOB, retry_delay=timedelta(0))

with DAG("late", schedule=None):
    JvmOperator(**JOB, retry_delay=timedelta(hours=1))
"""


@pytest.fixture(scope="module", params=["installed", "3.3"])
def airflow(request, module_release, volume, tmp_path_factory):
    python = airflow_venv(*RELEASES[request.param]) if RELEASES[request.param] else PYTHON
    (volume / "dags").mkdir(exist_ok=True)
    (volume / "dags" / "jobs.py").write_text(DAGS)
    volumes = [{"claim_name": "jobs", "worker_path": volume}]
    config = java_queue(COORDINATOR, module_release.kwargs(jvm_args=QUICK_JVM, jar_volumes=volumes))
    options = {"bundle": volume / "dags", "config": config, "python": python}
    with Airflow(tmp_path_factory.mktemp("home"), **options) as running:
        yield running


def start(airflow, dag_id):
    run = airflow.api.trigger(dag_id, run_id=f"run_{secrets.token_hex(4)}")
    wait_for_log(run, "job", "line 5")
    return run


def shut_down_worker(run):
    """TERM to the supervisor and the task's process."""
    process = psutil.Process(run.task_instance("job")["pid"])
    for each in (process.parent(), process):
        with contextlib.suppress(psutil.NoSuchProcess):
            each.terminate()


def wait_until_stopped(release, run):
    wait_for(lambda: not belonging_to(run, release.task_pods()), "the pod to go")


def test_the_retry_joins_after_a_shutdown_and_the_pod_goes_with_its_success(airflow, module_release, volume):
    run = start(airflow, "soon")
    shut_down_worker(run)
    wait_for_log(run, "job", "Joining the JVM of try 1", try_number=2)
    (volume / run.run_id).touch()
    assert run.wait().state == "success", run.describe()
    logs = [run.events("job", "task.stdout", try_number=number) for number in (1, 2)]
    assert_one_start_and_no_line_lost(logs, run.xcom("job"))
    wait_until_stopped(module_release, run)


def test_a_clear_stops_the_job_and_the_next_try_starts_afresh(airflow, module_release, volume):
    run = start(airflow, "late")
    run.clear("job")
    wait_for_log(run, "job", "Running in Pod", try_number=2)
    assert "awaits the next try" not in str(run.records("job", try_number=1))
    (volume / run.run_id).touch()
    assert run.wait().state == "success", run.describe()
    wait_until_stopped(module_release, run)


@pytest.mark.parametrize("marked", ["task", "run"])
def test_a_mark_stops_a_job_that_no_worker_holds(airflow, module_release, marked):
    run = start(airflow, "late")
    shut_down_worker(run)
    run.wait_for_task("job", "up_for_retry")
    assert belonging_to(run, module_release.task_pods())
    if marked == "task":
        run.mark("job", "success")
    else:
        airflow.api.request("PATCH", f"dags/late/dagRuns/{run.run_id}", {"state": "failed"})
    wait_until_stopped(module_release, run)
