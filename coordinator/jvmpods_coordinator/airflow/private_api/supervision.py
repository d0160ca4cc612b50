"""Runs the JVM proxy under Airflow's supervisor."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import structlog
from airflow.sdk.api.datamodels._generated import BundleInfo, TaskInstance
from airflow.sdk.coordinators import _subprocess
from airflow.sdk.execution_time.comms import RetryTask, StartupDetails
from airflow.sdk.execution_time.coordinator import BaseCoordinator
from airflow.sdk.execution_time.schema import get_schema_version_migrator
from airflow.sdk.execution_time.supervisor import SERVER_TERMINATED
from structlog.typing import FilteringBoundLogger

from jvmpods_api.models import digest
from jvmpods_coordinator import disk_cache
from jvmpods_coordinator.airflow.private_api.selection import installed
from jvmpods_coordinator.airflow.task_start import TaskStart
from jvmpods_coordinator.airflow.version import LONGEST_RETRY_REASON
from jvmpods_coordinator.launch.proxy_process import start_spare
from jvmpods_coordinator.launch.proxy_run import ProxyRun


def supervise(
    start: TaskStart,
    schema_version: str | None,
    log: FilteringBoundLogger,
    *,
    what: TaskInstance,
    dag_rel_path: str | os.PathLike[str],
    bundle_info: BundleInfo,
    sentry_integration: str,
    logger: FilteringBoundLogger | None,
    **fields: Any,
) -> BaseCoordinator.ExecutionResult:
    """Once the JVM proxy has a JVM, a graceful stop treats the task as it would a Python one."""

    def after_start(details: StartupDetails, pid: int) -> None:
        start.after_start(details.ti.id, details.ti_context, pid)
        if threading.current_thread() is threading.main_thread():
            running.enter_context(installed.graceful_stop())

    with contextlib.ExitStack() as running:
        with contextlib.ExitStack() as on_error:
            # Airflow's own start would wait for a child to connect over TCP, and search /proc to see who did.
            proxy = start.proxy_run.start_process(installed.PROCESS_GROUP)
            on_error.callback(proxy.kill)
            _, _, comm, logs = proxy.sockets
            start.before_start()
            process = _ProxyProcess(
                start.proxy_run,
                after_start,
                log,
                id=what.id,
                pid=proxy.child.pid,
                process=_subprocess.PopenTracker(proxy.child),
                process_log=logger or structlog.get_logger(logger_name="task").bind(),
                start_time=time.monotonic(),
                stdin=comm,
                subprocess_schema_version=None if schema_version == _newest_schema() else schema_version,
                # Airflow only closes these.
                comm_server=comm,
                logs_server=logs,
                **installed.PROCESS_FIELDS,
                **fields,
            )
            process._register_pipe_readers(*proxy.sockets, data={})
            # Airflow starts the task instance in here.
            process._on_child_started(
                ti=what,
                dag_rel_path=dag_rel_path,
                bundle_info=bundle_info,
                sentry_integration=sentry_integration,
            )
            on_error.pop_all()
        exit_code = process.wait()
    start_spare(installed.PROCESS_GROUP)
    return BaseCoordinator.ExecutionResult(exit_code, process.final_state)


def _newest_schema() -> str:
    """Its messages need no migration, whose imports would take longer than a whole warm start."""
    key = f"schema-{digest(_subprocess.__file__, os.stat(_subprocess.__file__).st_ctime_ns)}"
    if kept := disk_cache.recall(key):
        return kept[0].decode()
    version = get_schema_version_migrator()._supervisor_version
    disk_cache.keep(key, version.encode())
    return version


class _ProxyProcess(_subprocess._PopenActivitySubprocess):
    """Not an attrs class, for which each new worker process would compile all of Airflow's fields again."""

    def __init__(
        self,
        proxy_run: ProxyRun,
        after_start: Callable[[StartupDetails, int], None],
        log: FilteringBoundLogger,
        **fields: Any,
    ) -> None:
        super().__init__(**fields)
        self._proxy_run = proxy_run
        self._after_start = after_start
        self._own_log = log
        self._started = False

    def send_msg(self, msg: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(msg, StartupDetails):
            self._started = True
            self._after_start(msg, self.pid)
        super().send_msg(msg, *args, **kwargs)

    def update_task_state_if_needed(self) -> None:
        """Runs after the JVM proxy has exited, and before the log is uploaded."""
        if self._started:
            self._proxy_run.warn_if_output_is_incomplete()
            self._proxy_run.log_usage(self._own_log.info)
        if self._terminal_state is None and self._pending_terminal_state_msg is None:
            diagnosis = self._proxy_run.explain()
            self._own_log.error(str(diagnosis))
            reason = str(diagnosis)[:LONGEST_RETRY_REASON]
            if self._should_retry and diagnosis.retryable:
                self._pending_terminal_state_msg = RetryTask(end_date=datetime.now(UTC), retry_reason=reason)
            else:
                installed.mark_failed(self, reason)
        elif self._terminal_state not in (None, SERVER_TERMINATED) and not self._proxy_run.jvm_exit_seen:
            # Losing a pod after the JVM's final message must not overturn that message.
            self._exit_code = 0
        super().update_task_state_if_needed()  # type: ignore[no-untyped-call]

    def _service_subprocess(
        self, max_wait_time: float, raise_on_timeout: bool = False, expect_signal: int | None = None
    ) -> Any:
        if not self._open_sockets:
            # Sockets close just before a process can be reaped. Airflow would then sleep for the whole time.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(max_wait_time)
            return self._check_subprocess_exit(raise_on_timeout, expect_signal)
        return super()._service_subprocess(max_wait_time, raise_on_timeout, expect_signal)
