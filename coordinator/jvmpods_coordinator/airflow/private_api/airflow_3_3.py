"""Airflow 3.3, with Task SDK 1.3. It has stub tasks only, and no way for a coordinator to fail a launch."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.api.datamodels._generated import (
    BundleInfo,
    TaskInstance,
    TaskInstanceState,
    TerminalStateNonSuccess,
)
from airflow.sdk.configuration import conf
from airflow.sdk.coordinators import _subprocess
from airflow.sdk.coordinators.java import coordinator as java
from airflow.sdk.execution_time import supervisor
from airflow.sdk.execution_time.coordinator import BaseCoordinator
from airflow.sdk.execution_time.schema import get_schema_version_migrator
from airflow.sdk.log import upload_to_remote
from structlog.typing import FilteringBoundLogger

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.version import LONGEST_RETRY_REASON
from jvmpods_coordinator.jars.describe import JavaCommand, Manifest

if TYPE_CHECKING:
    from airflow.dag_processing.bundles.base import BaseDagBundle
    from airflow.sdk.api.client import Client

REQUIRED_KWARGS: dict[str, Any] = {"jars_root": ["unused"]}
LOOKUP_ERRORS = (OSError, ValueError)
PROCESS_GROUP: int | None = None
PROCESS_FIELDS: dict[str, Any] = {}

# This release passes a worker's TERM on to every task, Python's too.
graceful_stop = contextlib.nullcontext


@contextlib.contextmanager
def as_launch_error(prefix: str) -> Iterator[None]:
    try:
        yield
    except LOOKUP_ERRORS as error:
        raise LaunchError(Reason.JAR_UNAVAILABLE, f"{prefix}: {error}") from None


def resolve_bundle(info: BundleInfo, logger: FilteringBoundLogger) -> BaseDagBundle:
    # Late, since it brings in SQLAlchemy, which only a task needs.
    from airflow.dag_processing.bundles.manager import DagBundlesManager

    try:
        bundle = DagBundlesManager().get_bundle(info.name, info.version)
        bundle.initialize()
    except Exception as error:
        message = f"Cannot read the Dag bundle {info.name!r}: {error}."
        raise LaunchError(Reason.JAR_UNAVAILABLE, message) from None
    return bundle


def is_native_dag(dag_rel_path: str, bundle: str) -> bool:
    return False


def stub_command(roots: list[Path], main_class: str, bundle: str | None) -> JavaCommand:
    try:
        found = java._JarInfo.find(roots, main_class)
    except ValueError as error:
        raise _version_skew(f"the Java SDK in {', '.join(map(str, roots))}", error) from None
    return JavaCommand(find_jars(roots), roots, found.main_class, found.schema_version, runtime_env(), bundle)


def manifest_of(jar: Path) -> Manifest:
    found = java._JarMetadata.from_jar(jar)
    return Manifest(found.main_class, found.schema_version) if found else Manifest(None, None)


def find_jars(roots: list[Path]) -> list[str]:
    return sorted(map(str, java._find_jars(roots)))


def check_schema_version(version: str, *, parsing: bool = False) -> None:
    try:
        get_schema_version_migrator().resolve_version(version)
    except ValueError as error:
        raise _version_skew("this Java SDK", error) from None


def runtime_env() -> dict[str, str]:
    return {
        "AIRFLOW__LOGGING__LOGGING_LEVEL": conf.get("logging", "logging_level", fallback="INFO"),
        "AIRFLOW__LOGGING__NAMESPACE_LEVELS": conf.get("logging", "namespace_levels", fallback=""),
    }


def _version_skew(sdk: str, error: ValueError) -> LaunchError:
    hint = "Build the JARs with SDK 1.0.0-beta1, or upgrade Airflow to 3.4."
    return LaunchError(Reason.VERSION_SKEW, f"Airflow 3.3 cannot talk to {sdk}: {error}. {hint}")


def _no_native_dags(*_: object) -> NoReturn:
    raise LaunchError(Reason.VERSION_SKEW, "Native Java Dags need Airflow 3.4, and this is 3.3.")


native_command = parse_command = local_parser = bundle_being_parsed = _no_native_dags


def fail_launch(
    failure: LaunchError, what: TaskInstance, client: Client, log: FilteringBoundLogger
) -> BaseCoordinator.ExecutionResult:
    """Only a task instance that has been started can be given an outcome."""
    reason = str(redact(str(failure)))
    log.error(reason)
    instances = client.task_instances
    retries_left = instances.start(what.id, os.getpid(), datetime.now(UTC)).should_retry
    try:
        if retries_left and failure.diagnosis.retryable:
            instances.retry(what.id, datetime.now(UTC), None, retry_reason=reason[:LONGEST_RETRY_REASON])
            return BaseCoordinator.ExecutionResult(1, TaskInstanceState.UP_FOR_RETRY)
        instances.finish(what.id, TerminalStateNonSuccess.FAILED, datetime.now(UTC), None)
        return BaseCoordinator.ExecutionResult(1, TaskInstanceState.FAILED)
    finally:
        with supervisor._remote_logging_conn(client):
            upload_to_remote(log, what)  # type: ignore[arg-type]


def mark_failed(process: _subprocess._PopenActivitySubprocess, reason: str) -> None:
    """This release stores no reason with a failure, so the task log alone has it."""
    process._terminal_state = TaskInstanceState.FAILED
