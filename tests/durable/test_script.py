"""A command whose script runs `java` as a child is durable and deferrable like any job."""

import pytest

from devenv.waiting import wait_for
from tests.durable.checks import assert_one_start_and_no_line_lost
from tests.durable.test_tries import FIRST, SECOND, reasons

pytestmark = pytest.mark.slow


def test_the_next_try_joins_it_and_a_resumed_task_has_its_result(site, volume, tmp_path, monkeypatch):
    end = volume / tmp_path.name
    mount = {"name": "jobs", "mountPath": str(volume)}
    claim = {"name": "jobs", "persistentVolumeClaim": {"claimName": "jobs"}}
    template = {"spec": {"containers": [{"name": "task", "volumeMounts": [mount]}], "volumes": [claim]}}
    command = ["sh", "-c", f"java -jar {volume}/counter.jar {end}; echo after"]

    def start(deferrable, **options):
        job = f"command={command}, pod_template={template}, deferrable={deferrable}"
        return site.start_job(tmp_path, job, task_id="script", **options)

    first = start(False, **FIRST)
    first.wait_for_log("line 3")
    first.worker.close()
    second = start(True, **SECOND).wait()
    assert second.state == "deferred", second.describe()
    end.touch()
    wait_for(lambda: reasons(site) == ["OutputWaiting"], "the job to end")

    plain, resumed = (
        site.airflow.api._context,
        {"next_method": "execute_complete", "next_kwargs": {"event": {}}},
    )
    monkeypatch.setattr(site.airflow.api, "_context", lambda ti: {**plain(ti), **resumed})
    second.ti.state = "queued"
    last = start(True, ti=second.ti).wait()
    assert (last.state, last.events("task.stdout")[-1]) == ("success", "after"), last.describe()
    logs = [task.events("task.stdout") for task in (first, second, last)]
    assert_one_start_and_no_line_lost(logs, last.xcoms["return_value"])
