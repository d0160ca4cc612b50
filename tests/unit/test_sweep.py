"""The scheduler and the API server do not trust the state store, which tasks write."""

import json
from unittest import mock

import pytest

from jvmpods import sweep
from jvmpods_api import names
from jvmpods_coordinator.launch.durable import StoredTask
from tests.simulation.durable.airflow import Job

STORED = StoredTask("one/job/uid", "share", {}, 1, 1)


@pytest.mark.parametrize(
    ("task_id", "reason", "released"),
    [("t", "Detached", True), ("t", "Running", False), ("u", "Detached", False)],
)
def test_only_the_ended_tasks_own_jvm_is_stopped_once_no_worker_holds_it(task_id, reason, released):
    spec, status = Job().request(1).spec("0" * 64, 60).dump(), {"phase": "Running", "reason": reason}
    client = mock.Mock(
        **{"request.return_value": {"metadata": {"uid": "uid"}, "spec": spec, "status": status}}
    )
    sweep._stop(STORED, ("d", "r", task_id), [lambda: client])
    assert (names.RELEASED_ANNOTATION in str(client.request.call_args_list)) == released


@pytest.mark.parametrize("entry", [STORED._replace(reference="one/job?a=b/uid")._asdict(), {"secret": 1}, 7])
def test_an_entry_that_no_worker_has_written_is_passed_over(entry):
    assert sweep._load(json.dumps(entry)) is None
