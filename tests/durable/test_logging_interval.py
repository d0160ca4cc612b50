"""A deferred job's output reaches the log while it runs, with Airflow's own runner for the trigger."""

import asyncio

import pytest

from devenv.waiting import wait_for
from jvmpods.triggers import JvmTrigger
from jvmpods_api import names
from tests.durable.test_lifetime import Dag, wait_until_stopped
from tests.durable.test_tries import reasons

pytestmark = pytest.mark.slow

SECRET = "properties={'db.password': 'hunter2'}"
JOB = f"JvmOperator(**JOB, deferrable=True, logging_interval=1, detach_timeout=8, {SECRET})"
NO_RETRIES = {"retries_left": False, "max_tries": 0}


@pytest.fixture
def dag(site, volume):
    return Dag(site, volume)


def resumed(site, dag, body, task, trigger=None):
    trigger = (trigger or site.worker().trigger(task.ti)).wait()
    assert trigger.fired, trigger.failure
    assert site.airflow.api.resume(task.ti, trigger.event)
    return dag.start(body, ti=task.ti, **NO_RETRIES).wait()


def test_each_line_is_logged_once_also_after_a_long_wait_for_a_slot(site, dag, volume):
    turns = [dag.start(JOB, **NO_RETRIES).wait()]
    turns.append(resumed(site, dag, JOB, turns[-1]))
    trigger = site.worker().trigger(turns[-1].ti).wait()
    # One that no trigger awaits shows when `detach_timeout` has passed.
    unawaited = Dag(site, volume).start(JOB, **NO_RETRIES).wait()
    wait_until_stopped(site, unawaited)
    turns.append(resumed(site, dag, JOB, turns[-1], trigger))
    assert turns[-1].state == "deferred", turns[-1].describe()
    assert all(task.events("task.stdout") for task in turns[1:])
    dag.end()
    while turns[-1].state == "deferred":
        turns.append(resumed(site, dag, JOB, turns[-1]))
    assert turns[-1].state == "success", turns[-1].describe()
    lines = [line for task in turns for line in task.events("task.stdout")][1:]
    assert lines == [f"line {number}" for number in range(turns[-1].xcoms["return_value"])]


def test_a_quiet_job_wakes_no_worker_and_a_clear_still_stops_it(site, dag):
    script = "['sh', '-c', 'echo early; exec sleep 600']"
    body = JOB.replace("**JOB", f"task_id='t', command={script}")
    task = dag.start(body, **NO_RETRIES).wait()
    if not task.events("task.stdout"):
        task = resumed(site, dag, body, task)
    assert task.events("task.stdout") == ["early"]
    trigger, beats = site.worker().trigger(task.ti), set()

    def has_asked_for_long():
        (found,) = site.release.tasks()
        annotations = found["metadata"]["annotations"]
        if annotations.get(names.OUTPUT_WANTED_ANNOTATION) == str(found["status"]["holder"]):
            beats.add(annotations[names.HEARTBEAT_ANNOTATION])
        return trigger.done or (len(beats) > 2 and reasons(site) == ["Detached"])

    wait_for(has_asked_for_long, "the trigger to ask for output")
    assert not trigger.done
    task.ti.state = "scheduled"
    trigger.cancel()
    wait_until_stopped(site, task)


def test_a_copy_of_the_trigger_that_ends_after_the_firing_leaves_the_job_alone(site, dag, monkeypatch):
    """As on Airflow 3.3, when the trigger has moved to another triggerer."""
    first = dag.start(JOB, **NO_RETRIES).wait()
    fired = site.worker().trigger(first.ti).wait()
    copy = JvmTrigger(**first.ti.deferral["trigger_kwargs"])
    monkeypatch.setattr(JvmTrigger, "task_instance", first.ti)
    monkeypatch.setattr("jvmpods.triggers.ask_state", lambda *_: "scheduled")
    asyncio.run(copy.on_kill())
    second = resumed(site, dag, JOB, first, fired)
    assert second.state == "deferred", second.describe()
