"""The scheduler and the API server do not trust the state store, which tasks write."""

import json
from types import SimpleNamespace
from unittest import mock

import pytest

from jvmpods import sweep
from jvmpods_api import names
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.launch.client import ClusterAccess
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


@pytest.mark.parametrize(
    ("task", "refusal"),
    [
        (SimpleNamespace(config_file="/dags/kubeconfig"), "reads no `config_file`"),
        (SimpleNamespace(partial_kwargs={"kubernetes_conn_id": "prod"}), "runs no plugin"),
    ],
)
def test_neither_a_dag_nor_a_connection_gets_a_command_run(monkeypatch, task, refusal):
    extra = {"kube_config": {"users": [{"name": "user", "user": {"exec": {"command": "true"}}}]}}
    monkeypatch.setenv("AIRFLOW_CONN_PROD", json.dumps({"conn_type": "kubernetes", "extra": extra}))
    monkeypatch.setattr(sweep, "_serialized_task", lambda *_: task)
    with pytest.raises(LaunchError, match=refusal):
        sweep._client_of_dag(None, "t", ClusterAccess())
