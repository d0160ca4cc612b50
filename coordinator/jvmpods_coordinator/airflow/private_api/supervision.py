"""Runs the JVM proxy under Airflow's supervisor."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import threading
import time
from datetime import UTC, datetime
from typing import Any

import structlog
from airflow.sdk.api.datamodels._generated import BundleInfo, TaskInstance, TaskInstanceState
from airflow.sdk.coordinators import _subprocess
from airflow.sdk.execution_time import supervisor
from airflow.sdk.execution_time.comms import RetryTask, StartupDetails
from airflow.sdk.execution_time.coordinator import BaseCoordinator
from airflow.sdk.execution_time.supervisor import SERVER_TERMINATED
from structlog.typing import FilteringBoundLogger

from jvmpods_coordinator.airflow.masker import AirflowMasker
from jvmpods_coordinator.airflow.private_api.selection import installed
from jvmpods_coordinator.airflow.sdk_task import SdkTask
from jvmpods_coordinator.airflow.version import LONGEST_RETRY_REASON
from jvmpods_link.proxy.values import ExitReport

_OUTAGE_STATUSES = (None, 502, 503, 504)


def supervise(
    task: SdkTask,
    schema_version: str | None,
    *,
    what: TaskInstance,
    dag_rel_path: str | os.PathLike[str],
    bundle_info: BundleInfo,
    sentry_integration: str,
    logger: FilteringBoundLogger | None,
    **fields: Any,
) -> BaseCoordinator.ExecutionResult:
    proxy = task.proxy
    _, _, comm, logs = proxy.sockets
    with contextlib.ExitStack() as running:
        # Airflow's own start would wait for a child to connect over TCP, and search /proc to see who did.
        process = _ProxySubprocess(
            task,
            running,
            id=what.id,
            pid=proxy.child.pid,
            process=_subprocess.PopenTracker(proxy.child),
            process_log=logger or structlog.get_logger(logger_name="task").bind(),
            start_time=time.monotonic(),
            stdin=comm,
            subprocess_schema_version=schema_version,
            # Airflow only closes these.
            comm_server=comm,
            logs_server=logs,
            **installed.PROCESS_FIELDS,
            **fields,
        )
        process._register_pipe_readers(*proxy.sockets, data={})
        # Airflow starts the task instance in here.
        process._on_child_started(
            ti=what, dag_rel_path=dag_rel_path, bundle_info=bundle_info, sentry_integration=sentry_integration
        )
        exit_code = process.wait()
    return BaseCoordinator.ExecutionResult(exit_code, process.final_state)


def _is_outage(error: Any) -> bool:
    """Whether a reply says that the supervisor has not reached the API, even with its own retries."""
    return error is not None and (error.detail or {}).get("status_code", 0) in _OUTAGE_STATUSES


class _ProxySubprocess(_subprocess._PopenActivitySubprocess):
    def __init__(self, task: SdkTask, running: contextlib.ExitStack, **fields: Any) -> None:
        super().__init__(**fields)
        self._task = task
        self._running = running

    def send_msg(self, msg: Any, *args: Any, **kwargs: Any) -> None:
        AirflowMasker().add_lines()  # A secret of several lines is printed line by line.
        if isinstance(msg, StartupDetails):
            self._task.started(msg.ti.id, msg.ti_context)
            # Now that it has a JVM, a graceful stop treats the task as it would a Python one.
            if threading.current_thread() is threading.main_thread():
                self._running.enter_context(installed.graceful_stop())
        # Airflow 3.3 keeps a final message pending until its API has taken it.
        state = getattr(self._pending_terminal_state_msg, "state", self._terminal_state)
        if state not in (None, SERVER_TERMINATED, TaskInstanceState.SUCCESS):
            self._task.has_failed = True
        if not (_is_outage(kwargs.get("error")) and self._task.leave_in_outage()):
            super().send_msg(msg, *args, **kwargs)

    def kill(self, *args: Any, **kwargs: Any) -> None:
        if self.failed_heartbeats >= supervisor.MAX_FAILED_HEARTBEATS:
            # A question to the API would outlast the 5 s after which the JVM proxy is killed.
            self._task.leave_in_outage()
        super().kill(*args, **kwargs)

    def update_task_state_if_needed(self) -> None:
        """Runs after the JVM proxy has exited, and before the log is uploaded."""
        outcome = self._task.finish()
        exit_seen = isinstance(outcome, ExitReport) and outcome.code is not None
        if self._terminal_state is None and self._pending_terminal_state_msg is None:
            diagnosis = self._task.explain()
            self._task.log.own.error(str(diagnosis))
            reason = str(diagnosis)[:LONGEST_RETRY_REASON]
            if self._should_retry and diagnosis.retryable:
                self._pending_terminal_state_msg = RetryTask(end_date=datetime.now(UTC), retry_reason=reason)
            else:
                installed.mark_failed(self, reason)
        elif self._terminal_state not in (None, SERVER_TERMINATED) and not exit_seen:
            # Losing a pod after the JVM's final message must not overturn that message.
            self._exit_code = 0
        super().update_task_state_if_needed()  # type: ignore[no-untyped-call]

    def _create_log_forwarder(self, *args: Any, **kwargs: Any) -> Any:
        forwarder: Any = super()._create_log_forwarder(*args, **kwargs)
        read, on_close = forwarder

        def read_whole_lines(stream: socket.socket) -> bool:
            # At its end Airflow would log half a line, and half a secret is not masked.
            ended = self._task.retry_joins and not stream.recv(1, socket.MSG_PEEK)
            if ended and not isinstance(self._task.proxy.outcome(), ExitReport):
                return False
            return bool(read(stream))

        return read_whole_lines, on_close

    def _service_subprocess(
        self, max_wait_time: float, raise_on_timeout: bool = False, expect_signal: int | None = None
    ) -> Any:
        if not self._open_sockets:
            # Sockets close just before a process can be reaped. Airflow would then sleep for the whole time.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(max_wait_time)
            return self._check_subprocess_exit(raise_on_timeout, expect_signal)
        return super()._service_subprocess(max_wait_time, raise_on_timeout, expect_signal)
