"""Under Airflow's supervisor: what is masked from one worker to the next, and what waits for a worker."""

import secrets
import signal
import time

import pytest

from devenv.faults import operator
from devenv.java import compile_classes, write_jar
from devenv.probe import steps
from devenv.waiting import wait_for
from jvmpods_link.protocol.constants import SILENCE_LIMIT
from tests.durable.test_tries import FIRST, SECOND, reasons

PASSWORD = "hunter2-first\nhunter2-second"


@pytest.fixture
def job(site, volume):
    """Return what starts a job with that `main`, in which `await()` waits for `job.go()`."""
    name = f"job_{secrets.token_hex(4)}"

    def start(statements, more="", **options):
        source = f"""import java.nio.file.*; class Main {{
          static void await() throws Exception {{
            while (!Files.exists(Path.of("{volume / name}"))) Thread.sleep(50);
          }}
          public static void main(String[] args) throws Exception {{ {statements} }} }}"""
        if not (jar := volume / f"{name}.jar").exists():
            write_jar(jar, compile_classes(source), "Main-Class: Main\n")
        volumes = [{"claim_name": "jobs", "worker_path": volume}]
        return site.start_job(
            volume, f"jar={jar.name!r}, {more}", task_id=name, jar_volumes=volumes, **options
        )

    start.go = (volume / name).touch
    return start


def test_the_try_that_joins_an_sdk_task_masks_what_the_jvm_had_fetched(site):
    name = f"task_{secrets.token_hex(4)}"
    site.airflow.api.connections[name] = {"password": PASSWORD}
    site.variables.update({f"{name}_api_key": "hunter2-variable", f"{name}_day": "Monday"})
    script = [
        steps.get_connection(name),
        steps.write("is ", reply_field="password"),
        steps.get_variable(f"{name}_api_key"),
        steps.write("is ", reply_field="value"),
        steps.get_variable(f"{name}_day"),
        steps.write("is ", reply_field="value"),
        steps.wait_for_variable(name),
    ]
    first = site.start(script, task_id=name, durable=True, **FIRST)
    first.wait_for_log("is Monday")
    first.worker.close()
    site.airflow.api.connections[name] = {"password": "rotated-since"}
    site.variables[name] = "go"
    second = site.start(script, task_id=name, durable=True, **SECOND).wait()
    assert second.state == "success", second.describe()
    assert (
        first.events("task.stdout")
        == second.events("task.stdout")
        == ["is ***", "***", "is ***", "is Monday"]
    )


def test_a_password_that_was_rotated_stays_masked_also_in_a_thread_dump(site, job):
    site.airflow.api.connections["rotated"] = {"password": PASSWORD}
    main = (
        "await(); Thread.currentThread().setName(args[0]); System.out.println(args[0]); Thread.sleep(99_000);"
    )
    given = "deferrable=True, args=['{{ conn.rotated.password }}'], task_timeout=4"
    first = job(main, given).wait()
    site.airflow.api.connections["rotated"] = {"password": "rotated-since"}
    job.go()
    wait_for(lambda: reasons(site) == ["OutputWaiting"], "the job to time out")
    places = [site.airflow.api.state_writes, site.release.tasks(), site.release.task_pods()]
    site.airflow.api.resume(first.ti, {})
    second = job(main, given, ti=first.ti).wait()
    assert second.events("task.stdout")[:2] == ["***", "***"], second.describe()
    assert '"***' in second.events("task.stdout")
    assert "hunter2" not in str([second.text(), second.retry_reason, places])


@pytest.mark.slow
def test_a_deferred_job_is_collected_though_its_template_can_no_longer_be_rendered(site, job):
    site.variables["short_lived"] = "given"
    main, given = (
        "await(); System.out.println(args[0]);",
        "deferrable=True, args=['{{ var.value.short_lived }}']",
    )
    first = job(main, given).wait()
    del site.variables["short_lived"]
    job.go()
    wait_for(lambda: reasons(site) == ["OutputWaiting"], "the job to end")
    site.airflow.api.resume(first.ti, {})
    second = job(main, given, ti=first.ti).wait()
    assert (second.state, second.events("task.stdout")) == ("success", ["given"]), second.describe()
    assert job(main, given, run_id="later").wait().state == "failed"


@pytest.mark.slow
def test_a_job_that_logs_outlasts_a_supervisor_that_reads_nothing(site, job):
    main = 'System.out.println("begun"); await();'
    main += 'for (int n = 0; n < 50_000; n++) System.out.println("line " + n);'
    task = job(main)
    task.wait_for_log("begun")
    task.worker.send_signal(signal.SIGSTOP)
    job.go()
    until = time.monotonic() + SILENCE_LIMIT + 10
    wait_for(lambda: reasons(site) != ["Running"] or time.monotonic() > until, "the worker's grace to pass")
    task.worker.send_signal(signal.SIGCONT)
    assert task.wait().state == "success", task.describe()
    assert task.events("task.stdout")[1:] == [f"line {number}" for number in range(50_000)]


@pytest.mark.slow
def test_a_finished_job_outlasts_an_operator_that_is_away_past_reconnect_timeout(site, job):
    main, given = 'await(); System.out.println("done");', "deferrable=True, reconnect_timeout=5"
    first = job(main, given).wait()
    job.go()
    wait_for(lambda: reasons(site) == ["OutputWaiting"], "the job to end")
    operator.stop(site.release)
    until = time.monotonic() + 10
    wait_for(lambda: time.monotonic() > until, "twice reconnect_timeout")
    operator.start(site.release)
    site.airflow.api.resume(first.ti, {})
    second = job(main, given, ti=first.ti).wait()
    assert (second.state, second.events("task.stdout")) == ("success", ["done"]), second.describe()


@pytest.mark.slow
@pytest.mark.parametrize("cleared", [None, "scheduled"])
def test_a_trigger_that_only_moves_leaves_its_job_and_one_whose_task_is_cleared_stops_it(site, job, cleared):
    first = job("await();", "deferrable=True").wait()
    triggerer = site.worker()
    for state in ("deferred", cleared):
        assert "jvmpods.dev/released" not in site.release.tasks()[0]["metadata"]["annotations"]
        trigger = triggerer.trigger(first.ti).wait_until_running()
        first.ti.state = state
        trigger.cancel()
        assert not trigger.wait().failure
    wait_for(lambda: not site.pods_of(first), "the pod to go")
