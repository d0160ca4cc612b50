"""A deferred job whose task is resumed long after it has ended, as in a Dag that was paused."""

import pytest

from devenv.faults import operator
from devenv.waiting import wait_for
from tests.durable.test_deferral import DeferrableJob

DETACH_TIMEOUT = RECONNECT_TIMEOUT = 8


@pytest.mark.slow
def test_its_result_waits_without_its_cpu_and_memory_and_through_an_outage(
    site, volume, tmp_path, monkeypatch
):
    job = DeferrableJob(site, volume, tmp_path, monkeypatch)
    job.arguments += f", detach_timeout={DETACH_TIMEOUT}, resources={{'limits': {{'memory': '1Gi'}}}}"
    first = job.defer(reconnect_timeout=RECONNECT_TIMEOUT)
    job.end()

    def resources():
        return site.pods_of(first)[0]["spec"]["containers"][0]["resources"]

    # That comes later than detach_timeout.
    wait_for(lambda: resources()["limits"] == {"memory": "64Mi"}, "the pod to shrink")
    assert (resources()["requests"]["cpu"], resources()["requests"]["memory"]) == ("10m", "64Mi")
    running = site.start_blocked(reconnect_timeout=RECONNECT_TIMEOUT + 2)
    operator.stop(site.release)
    wait_for(lambda: site.pods_of(running)[0]["status"]["phase"] == "Failed", "reconnect_timeout to pass")
    operator.start(site.release)

    second = job.resume(first)
    assert second.state == "success", second.describe()
    lines = [line for task in (first, second) for line in task.events("task.stdout")][1:]
    assert lines == [f"line {number}" for number in range(second.xcoms["return_value"])]
    site.wait_until_gone(first)
