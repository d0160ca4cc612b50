"""From a ready JVM to the end of its task: the JVM proxy's folder, and why a task ended without a word."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable
from typing import Any, Self

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.models import Phase, TaskStatus
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.launch.launcher import Launch, diagnosis_of
from jvmpods_coordinator.launch.proxy_process import ProxyProcess, start_proxy
from jvmpods_coordinator.launch.task_log import INCOMPLETE
from jvmpods_coordinator.launch.usage_report import usage_report
from jvmpods_coordinator.temp_folder import private_folder
from jvmpods_link.proxy import proxy_dir

_FINAL_STATUS_TIMEOUT = 10.0
"""The kubelet's word on an OOM kill comes seconds after the JVM's end."""
_CHECK_INTERVAL = 1.0
_HEARTBEAT_INTERVAL = 5.0


class ProxyRun:
    """A context in which the JVM proxy may run. Leaving it releases the JvmTask, unless all went well."""

    def __init__(self, launch: Launch, warn: Callable[[str], object], parent: int) -> None:
        self.proxy_dir = proxy_dir.ProxyDir(private_folder("jvmpods-"))
        self.result_pending = False
        """Set by a caller that calls `confirm_result` itself, once Airflow has stored the result."""
        self._launch = launch
        self._warn = warn
        self._parent = parent
        self._configured = self._in_charge = False
        self._ending: Diagnosis | None = None
        self._left = threading.Event()
        self._assistant = threading.Thread(target=self._assist_proxy, daemon=True)
        self._config_pending = contextlib.ExitStack()

    def start_process(self, process_group: int | None) -> ProxyProcess:
        """For a JVM proxy that is a process of its own. It dials the relay while the JVM boots."""
        process, launch = start_proxy(self.proxy_dir.folder, process_group), self._launch
        self._config_pending.callback(process.proceed)
        launch.on_jvm_near = lambda: process.dial_early(launch.relay.url, launch.relay.ca)
        return process

    def take_charge(self) -> None:
        """Answer for the JvmTask from here on, as the launch has so far. `write_config` implies it."""
        self._in_charge = True

    def write_config(self, launch: Launch | None = None, durable: dict[str, Any] | None = None) -> None:
        """Let the JVM proxy connect to the JVM, which must be ready. `launch` replaces the first one."""
        self._launch = launch = launch or self._launch
        task = launch.task
        self.proxy_dir.set_ca(launch.relay.ca)
        self.proxy_dir.write_config(
            {
                "url": launch.relay.url,
                "secret": task.secret,
                "task": task.reference,
                "parent": self._parent,
                "reconnectTimeout": task.request.settings.reconnect_timeout,
                "workerGrace": launch.relay.worker_grace_seconds,
                "durable": durable or {},
                "taskTimeout": task.request.settings.task_timeout,
            }
        )
        self._configured = self._in_charge = True
        self._config_pending.close()
        self.keep_alive()

    def keep_alive(self) -> None:
        """Send heartbeats whenever the JVM proxy cannot, as while a durable task waits for Airflow's API."""
        if self._assistant.ident is None:
            self._assistant.start()

    def give_up(self, diagnosis: Diagnosis) -> None:
        """Have the JVM proxy exit, for a launch that failed after Airflow had started the task."""
        self._ending = diagnosis
        self._config_pending.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._left.set()
        outcome = self.proxy_dir.outcome() or {}
        clean = outcome.get("detached") or outcome.get("exit", {}).get("code") == 0
        self.proxy_dir.discard()
        self._config_pending.close()
        if not self._in_charge:
            return
        if self._ending or not clean:
            self._release(self._ending or Diagnosis(Reason.CANCELLED, "Airflow ended the task."))
        elif not (outcome.get("detached") or self.result_pending):
            self.confirm_result()

    def confirm_result(self) -> None:
        """If the link lost its last acknowledgement, a durable task's pod would wait for another worker."""
        if self._launch.task.holder is not None:
            self._release(Diagnosis(Reason.COMPLETED, "The worker has the JVM's result."))

    def _release(self, diagnosis: Diagnosis) -> None:
        try:
            self._launch.task.release(diagnosis)
        except (ApiError, LaunchError) as error:
            self._warn(f"Cannot release {self._launch.task}: {error}. The operator removes it by itself.")

    @property
    def jvm_exit_seen(self) -> bool:
        return isinstance((self.proxy_dir.outcome() or {}).get("exit", {}).get("code"), int)

    @property
    def _pod(self) -> str:
        return f"Pod {self._launch.task.namespace}/{self._launch.status.pod_name}"

    def warn_if_output_is_incomplete(self) -> None:
        outcome = self.proxy_dir.outcome() or {}
        if not self._configured or outcome.get("detached"):
            return
        if (report := outcome.get("exit")) is None:
            self._warn(f"{INCOMPLETE}: the link to {self._pod} ended before the JVM's output did.")
        elif report.get("outputComplete") is False:
            self._warn(f"{INCOMPLETE}: the sidecar of {self._pod} could not read it to its end.")

    def log_usage(self, write: Callable[[str], object]) -> None:
        report, request = (self.proxy_dir.outcome() or {}).get("exit", {}), self._launch.task.request
        for message in usage_report(report, request.recipe, request.instance):
            write(message)

    def explain(self, timeout: float = _FINAL_STATUS_TIMEOUT) -> Diagnosis:
        """Say why the JVM proxy ended without the JVM's final message."""
        self._ending = self._ending or self._diagnose(timeout)
        return self._ending

    def _diagnose(self, timeout: float) -> Diagnosis:
        outcome = self.proxy_dir.outcome()
        if outcome is None:
            return Diagnosis(Reason.LINK_LOST, f"The worker's JVM proxy process for {self._pod} was killed.")
        report = outcome.get("exit")
        if report and report["code"] == 0 and not report["cause"]:
            return Diagnosis(
                Reason.NO_FINAL_MESSAGE,
                f"The JVM in {self._pod} exited with code 0 before it reported the task's outcome. Return "
                "from the task instead of calling System.exit.",
            )
        told = TaskStatus.model_validate(outcome["status"]) if outcome.get("status") else None
        status = told or self._await_final_status(timeout if report else 0)
        if status and status.phase is Phase.FAILED:
            return diagnosis_of(status)
        if report is None:
            known = f" {status.message}" if status and status.message else ""
            return Diagnosis(Reason.LINK_LOST, f"Lost the JVM in {self._pod}: {outcome['lost']}.{known}")
        if report["cause"] == "task-timeout":
            return Diagnosis(Reason.TASK_TIMEOUT, f"The JVM in {self._pod} ran past `task_timeout`.")
        how = "was killed" if report["code"] is None else f"exited with code {report['code']}"
        return Diagnosis(
            Reason.JVM_EXITED, f"The JVM in {self._pod} {how}. The operator gave no reason in time."
        )

    def _await_final_status(self, timeout: float) -> TaskStatus | None:
        deadline, pause, status = time.monotonic() + timeout, 0.02, None
        while True:
            with contextlib.suppress(ApiError, LaunchError):
                status = self._launch.task.read(timeout=2)
                if status is None:
                    deleted = f"{self._launch.task} was deleted, which stops the JVM in {self._pod}."
                    return TaskStatus(phase=Phase.FAILED, reason=Reason.CANCELLED, message=deleted)
                if status.phase.terminal:
                    return status
            if time.monotonic() + pause > deadline:
                return status
            time.sleep(pause)
            pause = min(pause * 1.5, 0.5)

    def _assist_proxy(self) -> None:
        """It has no Kubernetes client, which is the other way to the operator when the relay fails it."""
        interval = min(_HEARTBEAT_INTERVAL, (self._launch.relay.worker_grace_seconds or math.inf) / 4)
        beat_at = 0.0
        while not self._left.wait(_CHECK_INTERVAL):
            # What fails here is tried again a second later, and the JVM proxy logs the link's state.
            with contextlib.suppress(ApiError, LaunchError, OSError):
                unlinked = not self._configured or self.proxy_dir.flag(proxy_dir.RELAY_DOWN)
                if unlinked and time.monotonic() >= beat_at:
                    beat_at = time.monotonic() + interval
                    self.proxy_dir.set_flag(proxy_dir.HEARTBEAT_FAILING, not self._send_heartbeat())
                if (
                    self.proxy_dir.take_ca_refresh_request()
                    and (status := self._launch.task.read())
                    and status.relay
                ):
                    self.proxy_dir.set_ca(status.relay.ca)

    def _send_heartbeat(self) -> bool:
        try:
            self._launch.task.heartbeat()
        except (ApiError, LaunchError):
            return False
        return True
