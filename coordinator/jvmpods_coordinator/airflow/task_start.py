"""Gets an SDK task its JVM, in the steps before and after Airflow starts the task instance."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.airflow.installation import task_deadline
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.launch.boot_output import await_jvm
from jvmpods_coordinator.launch.client import client_for
from jvmpods_coordinator.launch.interruption import unwinding_on_signals
from jvmpods_coordinator.launch.launcher import Launch
from jvmpods_coordinator.launch.proxy_run import ProxyRun
from jvmpods_coordinator.launch.request import LaunchRequest
from jvmpods_coordinator.launch.task_handle import TaskHandle
from jvmpods_coordinator.launch.task_log import TaskLog

_HEARTBEAT_INTERVAL = 5.0
_STATE_RETENTION = timedelta(days=30)


class TaskStart:
    """Entering submits the JvmTask, so that the JVM proxy can load while the pod starts.

    A try that may join an earlier one submits nothing yet: its state store opens only once it has started.
    """

    def __init__(
        self, kwargs: Kwargs, request: LaunchRequest, airflow: Any, log: TaskLog, began: float
    ) -> None:
        self._kwargs = kwargs
        self._request = request
        self._airflow = airflow
        self._log = log
        self._began = began
        self._launch = self._new_launch()
        self._launching = contextlib.ExitStack()
        self._submitted = self._started = False
        self.proxy_run = ProxyRun(self._launch, log.own.warning, os.getpid())

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.push(self._launching)
            stack.enter_context(self.proxy_run)
            self._launching.enter_context(unwinding_on_signals())
            if not self._may_join():
                self._submit()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> bool | None:
        if self._submitted and self._request.settings.durable and not self._started and error[0] is None:
            self._launch.withdraw(Diagnosis(Reason.CANCELLED, "Airflow did not start the task."))
        return self._stack.__exit__(*error)

    def before_start(self) -> None:
        if not self._request.settings.durable:
            self._start_during_the_write()
        elif self._submitted:
            await_jvm(self._launch, self._log)
            self._log.started(self._launch, self._began)
            self.proxy_run.keep_alive()

    def after_start(self, ti_id: Any, context: Any, pid: int) -> None:
        """`context` is Airflow's of the try. From here on a failure is the task's, not its launch's."""
        request, settings, self._started = self._request, self._request.settings, True
        if not settings.durable or request.instance is None:
            return
        # Late, so that other tasks do not pay for the import.
        from jvmpods_coordinator.launch.durable import Durability, Try

        arguments = json.dumps(context.model_dump(mode="json").get("arg_bindings"), sort_keys=True).encode()
        detach_timeout = settings.detach_timeout if context.should_retry else 0
        this_try = Try(
            _StateStore(self._airflow, ti_id),
            request.instance.try_number,
            context.max_tries,
            arguments,
            detach_timeout,
        )
        durability = Durability(this_try, self._launch.task.client, self._kwargs.relay_url, self._log.own)
        try:
            with self._launching, self._heartbeats(ti_id, pid):
                launch = self._launch if self._submitted else durability.join(request) or self._launch_late()
                self.proxy_run.write_config(launch, durability.hold(launch))
        except LaunchError as error:
            self.proxy_run.give_up(error.diagnosis)

    def _start_during_the_write(self) -> None:
        """Airflow starts the task instance while the operator writes Ready. The JVM proxy waits for both."""
        launch, ended = self._launch, threading.Event()
        ready = await_jvm(launch, self._log, lambda: launch.jvm_ready)

        def connect() -> None:
            try:
                if ready or await_jvm(launch, self._log, ended.is_set):
                    self._log.started(launch, self._began)
                    self.proxy_run.write_config()
            except LaunchError as error:
                self.proxy_run.give_up(error.diagnosis)
            except Exception as error:
                message = (
                    f"The worker cannot connect its JVM proxy: {error!r}. Check the worker's disk and load."
                )
                self.proxy_run.give_up(Diagnosis(Reason.LINK_LOST, message))

        self.proxy_run.take_charge()
        self._launching.close()
        thread = threading.Thread(target=connect, daemon=True)
        thread.start()
        for step in (launch.hang_up, thread.join, ended.set):
            self._stack.callback(step)

    def _may_join(self) -> bool:
        instance = self._request.instance
        if not (self._request.settings.durable and instance and instance.try_number > 1):
            return False
        try:
            return self._launch.task.has_running_try()
        except ApiError:
            return True

    def _new_launch(self) -> Launch:
        return Launch(
            TaskHandle(client_for(self._kwargs), self._request),
            self._kwargs.relay_url,
            task_deadline(self._request.settings.launch_timeout, self._airflow),
            lambda diagnosis: self._log.own.info(str(diagnosis)),
        )

    def _submit(self) -> None:
        self._launching.enter_context(self._launch.submitted())
        self._submitted = True

    def _launch_late(self) -> Launch:
        self._launch = self._new_launch()
        self._submit()
        await_jvm(self._launch, self._log)
        self._log.started(self._launch, self._began)
        return self._launch

    @contextlib.contextmanager
    def _heartbeats(self, ti_id: Any, pid: int) -> Iterator[None]:
        """The supervisor begins its own only when we return."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_HEARTBEAT_INTERVAL):
                try:
                    self._airflow.task_instances.heartbeat(ti_id, pid=pid)
                except Exception as error:
                    self._log.own.warning(
                        f"Airflow refused a heartbeat while the task waited for its pod: {error}"
                    )
                    return

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()


class _StateStore:
    def __init__(self, airflow: Any, ti_id: Any) -> None:
        self._store = airflow.task_state_store
        self._ti_id = ti_id

    def get(self, key: str) -> Any:
        return getattr(self._store.get(self._ti_id, key), "value", None)

    def set(self, key: str, value: Any) -> None:
        self._store.set(self._ti_id, key, value, datetime.now(UTC) + _STATE_RETENTION)
