"""Runs one stored trigger in Airflow's own `TriggerRunner`. Import this only in the fork server."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from airflow.executors.workloads.task import TaskInstanceDTO
from airflow.executors.workloads.trigger import RunTrigger
from airflow.jobs.triggerer_job_runner import TriggerRunner
from airflow.sdk.api.client import Client
from airflow.sdk.execution_time import comms, task_runner

_ID = 1


def run(job: Mapping[str, Any], report_started: Callable[[int], None]) -> dict[str, Any]:
    """Return the `event` or the `failure`, or neither if SIGUSR1 has cancelled the trigger."""
    with Client(base_url=job["server"], token=job["token"]) as client:
        task_runner.SUPERVISOR_COMMS = _Supervisor(client)
        return asyncio.run(_run(job, report_started))


async def _run(job: Mapping[str, Any], report_started: Callable[[int], None]) -> dict[str, Any]:
    runner, deferral = TriggerRunner(), job["deferral"]
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, runner.to_cancel.append, _ID)
    runner.to_create.append(
        RunTrigger(
            id=_ID,
            classpath=deferral["classpath"],
            encrypted_kwargs=json.dumps(deferral["trigger_kwargs"]),
            ti=TaskInstanceDTO(**job["ti"], pool_slots=1, priority_weight=1),
        )
    )
    await runner.create_triggers()
    report_started(os.getpid())
    while runner.triggers:
        await asyncio.sleep(0.1)
        await runner.cancel_triggers()
        await runner.cleanup_finished_triggers()
    if runner.events:
        return {"event": runner.events[0].event.payload}
    if runner.failed_triggers:
        error = runner.failed_triggers[0][1]
        return {"failure": "".join(traceback.format_exception(error)) if error else "It sent no event."}
    return {}


class _Supervisor:
    """Answers a trigger's questions about tasks, as the triggerer's supervisor does."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def send(self, msg: Any) -> Any:
        if isinstance(msg, comms.GetTaskStates):
            states = self._client.task_instances.get_task_states(**msg.model_dump(exclude={"type"}))
            return comms.TaskStatesResult.from_api_response(states)
        raise NotImplementedError(f"The tests' triggerer cannot answer {type(msg).__name__}")
