"""A job gives its worker back, and a later worker goes on from what was stored."""

import asyncio
import secrets

import pytest

from devenv.airflow.settings import java_queue
from devenv.site import COORDINATOR
from devenv.waiting import wait_for
from jvmpods.triggers import JvmTrigger
from tests.durable.test_tries import FIRST, SECOND, reasons


class DeferrableJob:
    def __init__(self, site, volume, bundle, monkeypatch):
        self._site, self._volume, self.bundle = site, volume, bundle
        self._name, self._resumes = f"job_{secrets.token_hex(4)}", {}
        self.arguments = "deferrable=True"
        plain = site.airflow.api._context
        monkeypatch.setattr(
            site.airflow.api, "_context", lambda ti: {**plain(ti), **self._resumes.get(ti.id, {})}
        )

    def start(self, **options):
        jar, end = str(self._volume / "counter.jar"), str(self._volume / self._name)
        volumes = [{"claim_name": "jobs", "worker_path": self._volume}]
        arguments = f"jar={jar!r}, args=[{end!r}], {self.arguments}"
        return self._site.start_job(
            self.bundle, arguments, task_id=self._name, jar_volumes=volumes, **options
        )

    def defer(self, **options):
        task = self.start(**options).wait()
        assert task.state == "deferred", task.describe()
        return task

    def resume(self, task, method="execute_complete", kwargs=None, **options):
        """As the scheduler does once the trigger has fired or timed out."""
        self._resumes[task.ti.id] = {"next_method": method, "next_kwargs": kwargs or {"event": {}}}
        task.ti.state = "queued"
        return self.start(ti=task.ti, **options).wait()

    def end(self):
        (self._volume / self._name).touch()
        wait_for(lambda: reasons(self._site) == ["OutputWaiting"], "the job to end")

    def stored(self, task):
        return self._site.airflow.api.state_store[task.ti.key]


@pytest.fixture
def job(site, volume, tmp_path, monkeypatch):
    return DeferrableJob(site, volume, tmp_path, monkeypatch)


def spoil_settings(job):
    """Return the options of a worker whose every source of settings is wrong."""
    (job.bundle / "jvmpods.yaml").write_text("resourcs: {}")
    return {"config_file": "/absent.yaml", "imag": "typo"}


def test_no_change_of_settings_fails_a_deferred_job(site, job):
    first = job.defer()
    job.end()
    spoil_settings(job)
    second = job.resume(first, config=java_queue(COORDINATOR, {"kubeconfig": "/absent", "imag": "typo"}))
    assert second.state == "success", second.describe()
    lines = [line for task in (first, second) for line in task.events("task.stdout")][1:]
    assert lines == [f"line {number}" for number in range(second.xcoms["return_value"])]
    site.wait_until_gone(first)


def test_nor_keeps_it_from_being_stopped(site, job):
    first = job.defer()
    second = job.resume(first, "__fail__", {"error": "Trigger timeout"}, **spoil_settings(job))
    assert second.state == "failed", second.describe()
    wait_for(lambda: not site.pods_of(first), "the pod to go")


def test_what_an_older_or_a_newer_worker_stored_opens(job):
    first = job.defer()
    stored = job.stored(first)
    # A worker of 0.1.0 fails on any other field, and stores no other entry.
    fields = {"reference", "secret", "digests", "try_number", "max_tries", "holder", "delivered"}
    assert stored["jvmpods.task"].keys() == fields
    del stored["jvmpods.cluster"]
    stored["jvmpods.task"]["of_a_later_release"] = 1
    job.end()
    second = job.resume(first, **spoil_settings(job))
    assert second.state == "success", second.describe()


def test_a_job_that_is_not_durable_starts_afresh_when_its_worker_has_died(job):
    job.arguments += ", durable=False"
    first = job.defer(**FIRST)
    second = job.defer(launch_timeout=60, **SECOND)
    assert "the task is not durable" in second.text()
    assert second.wait_for_log("begun")["event"] not in first.events("task.stdout")


def test_the_trigger_fires_when_the_job_ends(site, job):
    first = job.defer()
    reference = job.stored(first)["jvmpods.task"]["reference"]
    trigger = JvmTrigger(reference, 3600, str(site.release.kubeconfig), None, True)

    async def fire():
        event, _ = await asyncio.gather(anext(trigger.run()), asyncio.to_thread(job.end))
        return event.payload

    assert asyncio.run(fire()) == {"reason": "OutputWaiting"}
