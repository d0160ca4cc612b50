"""A JVM lives as long as Airflow wants its try, or will send another to join it, and no longer."""

import secrets
import signal
import textwrap

import psutil
import pytest

from devenv.java import compile_classes, write_jar
from devenv.probe import steps
from devenv.waiting import wait_for
from tests.durable.test_tries import FIRST, SECOND, job, running, task  # noqa: F401

HEAD = """
import time
from pathlib import Path
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from jvmpods import JvmOperator

def raising(error):
    def hook(*_):
        raise error
    return hook

def wait_until(file):
    while not Path(file).exists():
        time.sleep(0.05)

with DAG("lifetime"):
    JOB = dict(task_id="t", jar="counter.jar", args=[END])
"""
NESTED = """
@task
def t(**context):
    {before}
    JvmOperator(**JOB | dict(task_id="inner"), dag=context["dag"]).execute(context)
t()"""
FAILING = """
class Failing {
  public static void main(String[] args) throws Exception {
    System.out.println("line 5");
    while (!new java.io.File(args[0]).exists()) Thread.sleep(50);
    System.out.println("last words");
    System.exit(1);
  }
}"""
LAST = {"try_number": 2, "max_tries": 1}
HURRIED = {"workers.max_failed_heartbeats": 1}


class Dag:
    """The tries of one task, each of which may have another definition."""

    def __init__(self, site, volume):
        self._site, self._volume, self._name = site, volume, f"dag_{secrets.token_hex(4)}"
        self.end = (volume / self._name).touch

    def start(self, body="JvmOperator(**JOB)", **options):
        file = self._volume / f"{self._name}_{secrets.token_hex(4)}.py"
        end = f"END = {str(self._volume / self._name)!r}"
        file.write_text(end + HEAD + textwrap.indent(body, "    "))
        where = {"bundle": self._volume, "dag_rel_path": file.name, "queue": "default"}
        volumes = [{"claim_name": "jobs", "worker_path": self._volume}]
        ids = {"dag_id": "lifetime", "task_id": "t", "run_id": self._name}
        return self._site.start(None, jar_volumes=volumes, **where, **ids, **{**FIRST, **options})


@pytest.fixture
def dag(site, volume):
    return Dag(site, volume)


def begun(started):
    return started.wait_for_log("begun")["event"]


def wait_until_stopped(site, started):
    wait_for(lambda: not site.pods_of(started), "the pod to go")


def has_exited(started):
    """The task's process. After a kill, its supervisor may sleep for a minute before it notices."""
    try:
        return psutil.Process(started.ti.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def jvms_of(jar):
    processes = (found.info for found in psutil.process_iter(["name", "cmdline"]))
    return [found for found in processes if found["name"] == "java" and str(jar) in str(found["cmdline"])]


def slow(*values, id=None):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


def test_a_retry_runs_the_job_again_when_its_result_was_refused(dag):
    """Though the retry begins while the first try's callback still runs."""
    dag.end()
    callback = "lambda _: (print('calling back', flush=True), wait_until('/absent'))"
    first = dag.start(f"JvmOperator(**JOB, post_execute=raising(ValueError()), on_retry_callback={callback})")
    first.wait_for_log("calling back")
    second = dag.start(try_number=2).wait()
    assert second.state == "success", second.describe()
    assert begun(second) != begun(first)


@pytest.mark.slow
def test_so_it_does_when_airflow_has_refused_its_xcom(site, dag, monkeypatch):
    dag.end()
    with monkeypatch.context() as patch:
        answer = site.airflow.api.answer
        patch.setattr(
            site.airflow.api, "answer", lambda m, path, *rest: answer(m, path.replace("xcoms", "x"), *rest)
        )
        first = dag.start().wait()
    assert first.state == "up_for_retry", first.describe()
    assert begun(dag.start(try_number=2)) != begun(first)


@pytest.mark.slow
@pytest.mark.parametrize("pushes", [True, False], ids=["at the XCom", "at the success"])
def test_a_result_that_an_absent_airflow_could_not_take_is_kept_for_the_retry(site, dag, pushes):
    body = f"JvmOperator(**JOB, do_xcom_push={pushes})"
    first = dag.start(body)
    first.wait_for_log("line 5")
    with site.airflow.api.absent(first.ti):
        dag.end()
        first.wait(300)
    second = dag.start(body, try_number=2).wait()
    assert second.state == "success", second.describe()
    assert "Joining the JVM of try 1" in second.text()


@pytest.mark.parametrize(
    ("body", "state"),
    [
        pytest.param(NESTED.format(before=""), "success", id="nested"),
        slow("JvmOperator(**JOB, post_execute=raising(AirflowSkipException()))", "skipped", id="skipped"),
        slow("JvmOperator(**JOB, post_execute=raising(AirflowFailException()))", "failed", id="failed"),
    ],
)
def test_the_pod_goes_with_any_final_state(site, dag, body, state):
    dag.end()
    first = dag.start(body).wait()
    assert first.state == state, first.describe()
    site.wait_until_gone(first)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("JvmOperator(**JOB, pre_execute=lambda _: pause())", id="operator"),
        slow(NESTED.format(before="pause()"), id="nested"),
    ],
)
def test_a_job_whose_task_is_marked_before_the_launch_never_begins(site, dag, body):
    pause = """
def pause():
    import signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    print("pausing", flush=True)
    signal.getsignal(signal.SIGTERM)(signal.sigwait([signal.SIGTERM]), None)
"""
    first = dag.start(pause + body)
    first.wait_for_log("pausing")
    first.mark("failed")
    wait_for(lambda: "before its job began" in str(first.records()), "the task to fail")
    assert not site.jvm_tasks_of(first)


@pytest.mark.slow
def test_a_nested_job_is_stopped_when_its_task_is_cleared(site, dag):
    first = dag.start(NESTED.format(before=""))
    first.wait_for_log("line 5")
    first.clear()
    wait_for(lambda: has_exited(first) and not site.pods_of(first), "the job to be stopped", 40)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        pytest.param("properties={'a': '{{ absent }}'}", {**LAST, "retries_left": False}, id="templating"),
        slow("pre_execute=raising(AirflowSkipException())", SECOND, id="pre_execute"),
        slow("", {**SECOND, "imag": "typo"}, id="settings"),
    ],
)
def test_a_later_try_that_ends_for_good_before_it_joins_stops_the_jvm(site, dag, arguments, options):
    first = running(dag)
    first.worker.close()
    second = dag.start(f"JvmOperator(**JOB, {arguments})", **options).wait()
    assert second.state in ("failed", "skipped"), second.describe()
    wait_until_stopped(site, first)


@pytest.mark.slow
def test_one_that_has_a_retry_left_leaves_it_for_that(dag):
    first = running(dag)
    first.worker.close()
    assert (
        dag.start("JvmOperator(**JOB, pre_execute=raising(ValueError()))", **SECOND).wait().state
        == "up_for_retry"
    )
    dag.start(try_number=3).wait_for_log("Joining the JVM of try 1")


def test_an_sdk_task_whose_later_try_has_wrong_settings_is_stopped(site):
    first = site.start_blocked(task_id="wrong", durable=True, **FIRST)
    first.worker.close()
    second = site.start(None, task_id="wrong", durable=True, imag="typo", **SECOND).wait()
    assert second.state == "failed", second.describe()
    wait_until_stopped(site, first)


def test_the_next_try_joins_after_a_shutdown_of_the_worker(task):  # noqa: F811
    first = running(task)
    first.worker.terminate_all()
    assert first.wait().state == "up_for_retry", first.describe()
    second = task.start(**SECOND)
    second.wait_for_log("Joining the JVM of try 1")
    task.end()
    task.check(first, second)


@pytest.mark.slow
@pytest.mark.parametrize("config", [HURRIED, {}], ids=["until a signal", "until a call fails"])
def test_and_after_an_outage_of_airflows_api(site, task, config):  # noqa: F811
    first = running(task, config=config)
    with site.airflow.api.absent(first.ti):
        if not config and first.ti.key.dag_id == "jobs":
            task.end()
        first.wait(400)
    assert "may be incomplete" not in first.text()
    second = task.start(**SECOND)
    second.wait_for_log("Joining the JVM of try 1")
    task.end()
    task.check(first, second)


@pytest.mark.slow
def test_without_a_retry_a_shutdown_stops_the_jvm(site, task):  # noqa: F811
    first = running(task, retries_left=False, max_tries=0)
    first.worker.terminate_all()
    assert first.wait().state == "failed", first.describe()
    wait_until_stopped(site, first)


@pytest.mark.slow
@pytest.mark.parametrize("state", ["restarting", "failed", "success"])
def test_a_clear_or_a_mark_stops_a_durable_task_in_good_order(site, task, state):  # noqa: F811
    first = running(task)
    first.mark(state)
    wait_for(lambda: has_exited(first) and not site.pods_of(first), "the JVM to be stopped", 40)
    first.wait_for_log("Usage: ")
    assert "may be incomplete" not in first.text()


@pytest.mark.slow
def test_half_a_line_is_left_to_the_try_that_gets_all_of_it(site):
    first = site.start_blocked(steps.write("whole\nhalf", newline=False), durable=True, **FIRST)
    first.wait_for_log("whole")
    first.worker.terminate_all()
    assert first.wait().events("task.stdout") == ["whole"]


@pytest.mark.slow
def test_an_sdk_task_that_has_reported_a_failure_is_not_joined(site):
    """Its JVM lingers, until the supervisor signals it while Airflow still has the try as running."""
    options = {"task_id": "lingers", "durable": True, "config": {"core.task_success_overtime": 1}}
    first = site.start([steps.retry(), steps.block()], **options, **FIRST).wait()
    assert first.state == "up_for_retry", first.describe()
    assert "Joining" not in site.run([], **options, **SECOND).text()


@pytest.mark.slow
def test_the_output_of_a_failed_job_outlasts_a_supervisor_that_has_not_read_it(site, dag, volume):
    write_jar(volume / "failing.jar", compile_classes(FAILING), "Main-Class: Failing\n")
    body = "JvmOperator(**JOB | dict(jar='failing.jar'))"
    first = running(dag, body=body)
    assert jvms_of(volume / "failing.jar")
    first.worker.send_signal(signal.SIGSTOP)
    dag.end()
    wait_for(lambda: not jvms_of(volume / "failing.jar"), "the job to end")
    second = dag.start(body, **SECOND)
    second.wait_for_log("Joining the JVM of try 1")
    second.wait_for_log("last words")


def test_a_deferred_job_that_times_out_is_stopped_with_its_output(site, dag):
    first = dag.start("JvmOperator(**JOB, deferrable=True)").wait()
    assert site.airflow.api.resume(first.ti, error="Trigger timeout"), first.describe()
    second = dag.start("JvmOperator(**JOB, deferrable=True)", ti=first.ti).wait()
    assert second.state == "up_for_retry", second.describe()
    lines = [
        line for each in (first, second) for line in each.events("task.stdout") if line.startswith("line")
    ]
    assert lines == [f"line {number}" for number in range(len(lines))]
    assert second.events("task.stdout")
    wait_until_stopped(site, first)


@pytest.mark.slow
def test_a_job_whose_trigger_has_failed_goes_on_to_its_result(site, dag):
    first = dag.start("JvmOperator(**JOB, deferrable=True)").wait()
    assert site.airflow.api.resume(first.ti, error="Trigger failure"), first.describe()
    second = dag.start("JvmOperator(**JOB, deferrable=True)", ti=first.ti)
    second.wait_for_log("line 60")
    dag.end()
    assert second.wait().state == "success", second.describe()


@pytest.mark.slow
def test_a_job_whose_deferral_airflow_refuses_is_stopped(site, dag, monkeypatch):
    api, answer = site.airflow.api, site.airflow.api.answer

    def marking(method, target, token, body):
        if isinstance(body, dict) and body.get("state") == "deferred":
            api.task_instances[target.split("/")[-2]].state = "failed"
        return answer(method, target, token, body)

    monkeypatch.setattr(api, "answer", marking)
    first = dag.start("JvmOperator(**JOB, deferrable=True)").wait()
    assert "Running in Pod" in first.text()
    wait_until_stopped(site, first)


def test_an_operator_that_has_run_can_be_copied(dag):
    dag.end()
    copies = """
def copies(context):
    import copy, pickle
    operator = copy.deepcopy(context["task"])
    operator.on_success_callback = []
    print("copied", pickle.loads(pickle.dumps(operator)).task_id)
JvmOperator(**JOB, on_success_callback=copies)"""
    assert "copied t" in dag.start(copies).wait().text()
