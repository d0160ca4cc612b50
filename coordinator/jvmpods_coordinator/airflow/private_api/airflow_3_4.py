"""Airflow 3.4, with Task SDK 1.4."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk.api.datamodels._generated import BundleInfo, TaskInstance, TaskInstanceState
from airflow.sdk.coordinators import _subprocess
from airflow.sdk.coordinators.java import JavaCoordinator
from airflow.sdk.coordinators.java.coordinator import _DAG_PARSING_SCHEMA_VERSION, _find_jars, _JarMetadata
from airflow.sdk.execution_time import coordinator as base
from airflow.sdk.execution_time import supervisor
from airflow.sdk.execution_time.comms import TaskState
from structlog.typing import FilteringBoundLogger

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.jars.describe import JavaCommand, Manifest

if TYPE_CHECKING:
    from airflow.dag_processing.bundles.base import BaseDagBundle
    from airflow.sdk.api.client import Client

RUNTIME_VARIABLES = (
    "AIRFLOW__LOGGING__LOGGING_LEVEL",
    "AIRFLOW__LOGGING__NAMESPACE_LEVELS",
    "AIRFLOW__API__BASE_URL",
    "AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE",
    "AIRFLOW__TRIGGERER__QUEUES_ENABLED",
    "AIRFLOW__STATE_STORE__DEFAULT_RETENTION_DAYS",
)
REQUIRED_KWARGS: dict[str, Any] = {}
"""Those without which the stock coordinator cannot be built."""
LOOKUP_ERRORS = (OSError, ValueError, base.TaskLaunchError)
"""What finding a bundle or its JARs may raise, besides `LaunchError`."""
PROCESS_GROUP: int | None = 0
"""The supervisor signals its child's whole group, so the child must have its own."""
PROCESS_FIELDS: dict[str, Any] = {"new_process_group": True}

graceful_stop = base._warm_shutdown_signals


@contextlib.contextmanager
def as_launch_error(prefix: str) -> Iterator[None]:
    """Our own errors pass as they are, since Airflow would guess whether to retry them."""
    try:
        yield
    except LaunchError:
        raise
    except Exception:
        with _subprocess._raise_as_launch_error(prefix):
            raise


def resolve_bundle(info: BundleInfo, logger: FilteringBoundLogger) -> BaseDagBundle:
    return _subprocess._resolve_bundle(info, logger)


def is_native_dag(dag_rel_path: str, bundle: str) -> bool:
    # Asking Airflow loads every Dag importer.
    return not dag_rel_path.endswith(".py") and JavaCoordinator()._is_native_dag_file(dag_rel_path, bundle)


def stub_command(roots: list[Path], main_class: str, bundle: str | None) -> JavaCommand:
    stock = JavaCoordinator(main_class=main_class)
    with stock._set_scan_roots(roots):
        return _read(stock._build_execute_task_command(what=None), roots, bundle)  # type: ignore[arg-type]


def native_command(what: TaskInstance, bundle: BaseDagBundle, rel_path: str, main_class: str) -> JavaCommand:
    stock = JavaCoordinator(main_class=main_class)
    with stock._set_scan_roots([bundle.path]):
        built = stock._build_native_task_command(what=what, bundle=bundle, rel_path=rel_path)
    return _read(built, [bundle.path], bundle.name)


def parse_command(jar: Path, root: Path, main_class: str, bundle: str | None) -> JavaCommand:
    stock = JavaCoordinator(main_class=main_class)
    with stock._set_scan_roots([root]):
        return _read(stock._build_parse_dag_command(path=jar), [root], bundle)


def manifest_of(jar: Path) -> Manifest:
    found = _JarMetadata.from_jar(jar)
    return Manifest(found.main_class, found.schema_version) if found else Manifest(None, None)


def find_jars(roots: list[Path]) -> list[str]:
    return sorted(map(str, _find_jars(roots)))


def check_schema_version(version: str, *, parsing: bool = False) -> None:
    _subprocess._require_supported_schema_version(version)
    if parsing and version < _DAG_PARSING_SCHEMA_VERSION:
        message = f"The supervisor schema {version} cannot parse Dags. Build the JAR with a newer Java SDK."
        raise LaunchError(Reason.VERSION_SKEW, message)


def runtime_env() -> dict[str, str]:
    everything = _subprocess._build_runtime_env()
    return {name: everything[name] for name in RUNTIME_VARIABLES}


def local_parser(command: JavaCommand, jvm_args: list[str]) -> JavaCoordinator:
    """The stock coordinator, but with that classpath and main class."""
    for entry in command.classpath:
        if os.pathsep in entry:
            message = f"`parse_in: local` cannot put {entry} on a classpath. Set `parse_in` to pod."
            raise LaunchError(Reason.INVALID_CONFIG, message)

    class Parser(JavaCoordinator):
        def _build_parse_dag_command(self, *, path: Path) -> tuple[list[str], str | None]:
            classpath = os.pathsep.join(command.classpath)
            return ["java", "-classpath", classpath, *jvm_args, command.main_class], command.schema_version

    return Parser()


def _read(built: tuple[list[str], str | None], roots: list[Path], bundle: str | None) -> JavaCommand:
    (_, _, classpath, main_class), schema_version = built
    if schema_version is not None:
        check_schema_version(schema_version)
    return JavaCommand(classpath.split(os.pathsep), roots, main_class, schema_version, runtime_env(), bundle)


def bundle_being_parsed() -> str | None:
    """Airflow passes `parse_dag` only the bundle's path, so the name is read from its caller's frame.

    The path cannot tell: two bundles may share one, and the name chooses a team's namespace.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "_start_runtime_entrypoint":
        frame = frame.f_back
    return getattr(frame.f_locals.get("msg"), "bundle_name", None) if frame else None


def fail_launch(
    failure: LaunchError, what: TaskInstance, client: Client, log: FilteringBoundLogger
) -> base.BaseCoordinator.ExecutionResult:
    """End a try whose task instance has not been started."""
    error = base.TaskLaunchError(str(failure), retryable=failure.diagnosis.retryable)
    if what.try_number == 1:
        raise error from None
    # What Airflow would do with the error. An earlier try's JVM can be looked for only after that.
    exit_code = supervisor._fail_task_before_runtime(ti=what, client=client, logger=log, error=error)
    return base.BaseCoordinator.ExecutionResult(exit_code, TaskInstanceState.FAILED)


def mark_failed(process: _subprocess._PopenActivitySubprocess, reason: str) -> None:
    """Have the supervisor report a failure without retries."""
    process._pending_terminal_state_msg = TaskState(
        state=TaskInstanceState.FAILED, end_date=datetime.now(UTC), retry_reason=reason
    )
