"""What a forked worker does with Airflow's own code. Import this only in the fork server."""

from __future__ import annotations

import os
import selectors
import tempfile
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import structlog
from airflow.dag_processing.bundles import manager
from airflow.dag_processing.lang_sdk_processor import LangSDKDagFileProcessorProcess
from airflow.executors.workloads.task import TaskInstanceDTO
from airflow.sdk.api.client import Client
from airflow.sdk.api.datamodels._generated import BundleInfo
from airflow.sdk.configuration import conf
from airflow.sdk.coordinators import java  # noqa: F401
from airflow.sdk.execution_time import supervisor
from airflow.sdk.execution_time.coordinator import reset_coordinator_manager
from airflow.sdk.execution_time.schema import get_schema_version_migrator
from airflow.sdk.log import logging_processors

# The supervisor reads these when it is imported, which here is before a worker's settings are known.
_READ_AT_IMPORT = {
    "HEARTBEAT_TIMEOUT": ("scheduler", "task_instance_heartbeat_timeout"),
    "MIN_HEARTBEAT_INTERVAL": ("workers", "min_heartbeat_interval"),
    "MAX_FAILED_HEARTBEATS": ("workers", "max_failed_heartbeats"),
    "SOCKET_CLEANUP_TIMEOUT": ("workers", "socket_cleanup_timeout"),
    "TASK_OVERTIME_THRESHOLD": ("core", "task_success_overtime"),
    "KILLED_TASK_CLEANUP_TIME": ("core", "killed_task_cleanup_time"),
}


def warm_up() -> None:
    """Pay once for what a long-lived worker pays in its first task."""
    get_schema_version_migrator().resolve_version("2026-10-30")
    supervisor.ensure_secrets_backend_loaded()
    logging_processors(json_output=True)
    Client(base_url="http://127.0.0.1", token="").close()


def configure(env: Mapping[str, str]) -> None:
    os.environ.update(env)
    # The fork server has chosen its own already.
    tempfile.tempdir = None
    for name, option in _READ_AT_IMPORT.items():
        setattr(supervisor, name, conf.getfloat(*option))
    manager._load_bundle_config_snapshot.cache_clear()
    reset_coordinator_manager()


def run(job: Mapping[str, Any], report_runtime: Callable[[int], None]) -> object:
    if "deferral" in job:
        # Late, since it brings in much of Airflow's core.
        from devenv.airflow import trigger_runner

        return trigger_runner.run(job, report_runtime)
    return _supervise(job) if "ti" in job else _parse(job, report_runtime)


def _supervise(job: Mapping[str, Any]) -> int:
    return supervisor.supervise_task(
        ti=TaskInstanceDTO(**job["ti"], pool_slots=1, priority_weight=1),
        bundle_info=BundleInfo(**job["bundle"]),
        dag_rel_path=job["dag_rel_path"],
        token=job["token"],
        server=job["server"],
        log_path=job["log"],
    )


def _parse(job: Mapping[str, Any], report_runtime: Callable[[int], None]) -> dict[str, Any]:
    # As the Dag processor does it: the class's own `run` has no client, and so answers no request.
    with (
        selectors.DefaultSelector() as selector,
        Client(base_url=job["server"], token=job["token"]) as client,
        Path(job["log"]).open("ab") as log,
    ):
        process = LangSDKDagFileProcessorProcess.start(
            id=uuid.uuid4(),
            path=Path(job["bundle_path"], job["dag_rel_path"]),
            bundle_path=Path(job["bundle_path"]),
            bundle_name=job["bundle"]["name"],
            dag_file_rel_path=job["dag_rel_path"],
            selector=selector,
            client=client,
            logger=structlog.wrap_logger(
                structlog.BytesLogger(log), processors=logging_processors(json_output=True)
            ).bind(),
        )
        report_runtime(process.pid)
        while not process.is_ready:
            process._service_subprocess(max_wait_time=0.05)
        process.close()
    result = process.parsing_result
    return {
        "dags": {dag.dag_id: dag.data["dag"] for dag in result.serialized_dags},
        "import_errors": result.import_errors or {},
        "sources": {dag_id: code.source_code for dag_id, code in (result.dag_source_codes or {}).items()},
    }
