"""A worker dies in mid-task, and the next try joins the JVM or does not."""

import secrets
import signal

import psutil
import pytest

from devenv.faults import operator
from devenv.probe import steps
from devenv.waiting import wait_for
from jvmpods_api import names
from tests.durable.checks import assert_one_start_and_no_line_lost

FIRST = {"retries_left": True, "max_tries": 2}
SECOND = {**FIRST, "try_number": 2}


class Job:
    def __init__(self, site, volume):
        self._site, self._volume = site, volume
        self._name = f"job_{secrets.token_hex(4)}"

    def start(self, more="", **options):
        volumes = [{"claim_name": "jobs", "worker_path": self._volume}]
        arguments = f"jar='counter.jar', args=[{str(self._volume / self._name)!r}, {more}]"
        return self._site.start_job(
            self._volume, arguments, task_id=self._name, jar_volumes=volumes, **options
        )

    def end(self):
        (self._volume / self._name).touch()

    def check(self, *tries):
        assert tries[-1].wait().state == "success", tries[-1].describe()
        logs = [task.events("task.stdout") for task in tries]
        assert_one_start_and_no_line_lost(logs, tries[-1].xcoms["return_value"])


class SdkTask:
    def __init__(self, site, volume):
        self._site, self._name = site, f"task_{secrets.token_hex(4)}"
        site.variables[self._name] = "no"

    def start(self, **options):
        script = [
            steps.set_xcom("early", "overwritten"),
            steps.push_large("large", 1),
            steps.report("pid"),
            steps.set_xcom("early", "pushed before"),
            steps.spawn(["sh", "-c", "echo begun $(cat /proc/sys/kernel/random/uuid)"]),
            steps.loop_until(self._name, "yes", to=("stdout",), pause=0.05),
        ]
        return self._site.start(script, task_id=self._name, durable=True, **options)

    def end(self):
        self._site.variables[self._name] = "yes"

    def check(self, *tries):
        last = tries[-1].wait()
        assert last.state == "success", last.describe()
        assert_one_start_and_no_line_lost([task.events("task.stdout") for task in tries], last.xcoms["lines"])
        assert (last.xcoms["early"], len(last.xcoms["large"])) == ("pushed before", 2**20)


@pytest.fixture(params=[Job, SdkTask])
def task(request, site, volume):
    return request.param(site, volume)


@pytest.fixture
def job(site, volume):
    return Job(site, volume)


def running(task, **options):
    started = task.start(**{**FIRST, **options})
    started.wait_for_log("line 5")
    return started


def reasons(site):
    return [found.get("status", {}).get("reason") for found in site.release.tasks()]


def test_the_next_try_joins_the_jvm_of_a_killed_worker(site, task):
    first = running(task)
    first.worker.close()
    wait_for(lambda: reasons(site) == ["Detached"], "the task to be detached")
    assert site.release.metrics()["jvmpods_detached_tasks"] == 1
    second = task.start(**SECOND)
    assert "may repeat lines" in second.wait_for_log("Joining the JVM of try 1")["event"]
    task.end()
    task.check(first, second)
    site.wait_until_gone(first)


@pytest.mark.slow
def test_only_the_supervisor_dies_twice_and_the_operator_restarts_meanwhile(site, task):
    first = running(task)
    first.worker.kill()
    operator.kill_and_replace(site.release)
    second = task.start(**SECOND)
    second.wait_for_log("line ")
    second.worker.kill()
    third = task.start(max_tries=2, try_number=3)
    third.wait_for_log("Joining the JVM of try 2")
    task.end()
    task.check(first, second, third)


def test_a_job_that_ended_meanwhile_gives_its_result_and_nothing_starts(site, job):
    first = running(job)
    first.worker.close()
    job.end()
    wait_for(lambda: reasons(site) == ["OutputWaiting"], "the job to end")
    second = job.start(**SECOND)
    job.check(first, second)
    assert "Running in Pod" not in second.text()


@pytest.mark.slow
def test_lines_that_a_worker_has_long_had_are_not_repeated(job):
    first = running(job)
    first.wait_for_log("line 200")
    first.worker.close()
    job.end()
    second = job.start(**SECOND)
    job.check(first, second)
    assert "line 20" not in second.events("task.stdout")


def test_the_old_worker_is_refused_when_it_comes_back(task):
    first = running(task)
    frozen = [psutil.Process(first.pid), *psutil.Process(first.pid).children(recursive=True)]
    for process in frozen:
        process.send_signal(signal.SIGSTOP)
    second = task.start(**SECOND)
    second.wait_for_log("line ")
    for process in frozen:
        process.send_signal(signal.SIGCONT)
    assert "a later try has taken the task over" in first.wait().text()
    lines = len(second.events("task.stdout"))
    wait_for(lambda: len(second.events("task.stdout")) > lines + 40, "the second try to go on")
    task.end()
    task.check(first, second)


@pytest.mark.slow
def test_a_try_that_drops_a_finished_jobs_result_says_so(site, job):
    first = running(job, more="'one'")
    first.worker.close()
    job.end()
    wait_for(lambda: reasons(site) == ["OutputWaiting"], "the job to end")
    assert "may have finished its work" in job.start(more="'two'", **SECOND).wait().text()


def test_a_try_with_other_arguments_stops_the_old_jvm_and_starts_afresh(job):
    first = running(job, more="'{{ ti.try_number }}'")
    first.worker.close()
    second = job.start(more="'{{ ti.try_number }}'", **SECOND)
    assert "try number" in second.wait_for_log("differs in its arguments")["event"]
    assert second.wait_for_log("begun")["event"] not in first.events("task.stdout")


def test_a_try_that_cannot_join_and_has_a_wrong_image_is_not_retried(task):
    running(task).worker.close()
    second = task.start(image="Not An Image", **SECOND)
    second.wait_for_log("differs in its image")
    assert second.wait().state == "failed", second.describe()
    assert "ImageUnavailable" in second.describe()


@pytest.mark.slow
def test_a_task_that_was_cleared_while_detached_starts_afresh(task):
    first = running(task)
    first.worker.close()
    second = task.start(retries_left=True, try_number=2, max_tries=3)
    second.wait_for_log("the task has been cleared since")
    task.end()
    assert second.wait().state == "success", second.describe()
    assert second.wait_for_log("begun")["event"] not in first.events("task.stdout")


@pytest.mark.slow
def test_without_the_secret_nobody_joins_and_the_detached_jvm_is_stopped(site, task):
    first = running(task)
    first.worker.close()
    site.airflow.api.state_store[first.ti.key].clear()
    second = task.start(**SECOND)
    assert second.wait_for_log("begun")["event"] not in first.events("task.stdout")
    assert "Joining" not in second.text()


@pytest.mark.parametrize("options", [{"detach_timeout": 6}, {"retries_left": False, "max_tries": 0}], ids=str)
@pytest.mark.slow
def test_a_job_that_nobody_comes_for_is_stopped_and_its_pod_goes(site, job, options):
    running(job, **options).worker.close()
    wait_for(lambda: reasons(site) == ["Abandoned"] and not site.release.task_pods(), "the pod to go")


@pytest.mark.slow
def test_the_pod_of_a_worker_that_dies_just_after_the_success_goes_at_the_timeout(new_site):
    """There is no scheduler here, which would have it stopped at the Dag run's end."""
    site = new_site(workerGraceSeconds=6, keepResultSeconds=12)
    task = site.start([steps.slow_shutdown(3)], durable=True, detach_timeout=12, **FIRST)
    wait_for(lambda: task.state == "success", "Airflow to have the success")
    task.worker.close()
    wait_for(lambda: reasons(site) == ["OutputWaiting"], "the JVM to end")
    wait_for(lambda: not (site.release.tasks() or site.release.task_pods()), "the pod to go")


@pytest.mark.slow
def test_a_cleared_try_whose_worker_lives_logs_its_jvm_to_the_end(site):
    options = {"task_id": "cleared", "durable": True, "retries_left": True}
    first = site.start_blocked(steps.slow_shutdown(12), max_tries=2, **options)
    first.clear()
    second = site.start([], try_number=2, max_tries=3, **options)
    assert "may be incomplete" not in first.wait().text()
    assert second.wait().state == "success", second.describe()


@pytest.mark.slow
def test_a_task_outlasts_an_airflow_that_is_slow_to_start_it(site, volume, monkeypatch):
    answer, beats = site.airflow.api.answer, set()

    def beats_past_the_grace():
        found = (task["metadata"].get("annotations", {}) for task in site.release.tasks())
        beats.update(filter(None, (annotations.get(names.HEARTBEAT_ANNOTATION) for annotations in found)))
        return len(beats) > 5

    def slowly(method, target, *rest):
        if "/store/" in target:
            wait_for(beats_past_the_grace, "heartbeats")
        return answer(method, target, *rest)

    monkeypatch.setattr(site.airflow.api, "answer", slowly)
    task = SdkTask(site, volume)
    first = running(task)
    task.end()
    task.check(first)


@pytest.mark.slow
def test_a_jvm_that_airflow_has_stopped_does_not_wait_for_another_worker(site):
    task = site.start_blocked(steps.ignore_term(), durable=True, **FIRST)
    task.clear()
    task.wait_for_log("ignoring TERM")
    task.worker.close()
    wait_for(lambda: "Detached" not in reasons(site) and not site.release.task_pods(), "the pod to go", 90)
