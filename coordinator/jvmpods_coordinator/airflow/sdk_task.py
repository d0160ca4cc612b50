"""An SDK task's run and JVM proxy, in the steps before and after Airflow starts the task instance."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from structlog.typing import FilteringBoundLogger

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.models import Phase
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.airflow.installation import task_deadline
from jvmpods_coordinator.airflow.leftovers import UNWANTED, stop_leftover
from jvmpods_coordinator.airflow.try_state import ask_state
from jvmpods_coordinator.launch.client import KubeClient
from jvmpods_coordinator.launch.durable import Try
from jvmpods_coordinator.launch.interruption import unwinding_on_signals
from jvmpods_coordinator.launch.lifetime import NO_ANSWER, is_wanted
from jvmpods_coordinator.launch.proxy import KILLED, proxy_process
from jvmpods_coordinator.launch.request import LaunchRequest
from jvmpods_coordinator.launch.run import Run, acquire
from jvmpods_coordinator.launch.task import list_tries
from jvmpods_coordinator.launch.task_log import TaskLog
from jvmpods_link.proxy.values import Detached, Outcome

_HEARTBEAT_INTERVAL = 5.0
_STATE_RETENTION = timedelta(days=30)


class SdkTask:
    """Entering waits for the JVM, so that Airflow takes a failure for one of the launch.

    A try that may join an earlier one gets its JVM later: its state store opens only once it has started.
    """

    def __init__(
        self, request: LaunchRequest, kube: KubeClient, airflow: Any, log: TaskLog, process_group: int | None
    ) -> None:
        self.log = log
        self.has_failed = False
        """Whether the JVM has sent a final message other than a success. A retry would only get it again."""
        self._request = request
        self._kube = kube
        self._airflow = airflow
        self._process_group = process_group
        self._run: Run | None = None
        self._outcome: Outcome | None = None
        self.retry_joins = False
        self._no_run = Diagnosis(Reason.CANCELLED, "Airflow did not start the task.")
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with self._stack:
            self.proxy = self._stack.enter_context(proxy_process(self._process_group))
            if not self._may_join():
                self._run = self._acquire(None)
            closing = self._stack.pop_all()
        self._stack = closing
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def started(self, ti_id: Any, context: Any) -> None:
        """`context` is Airflow's of the try. From here on a failure is the task's, not its launch's."""
        try:
            if self._run is None:
                with self._heartbeats(ti_id, self.proxy.child.pid):
                    self._run = self._acquire(self._try(ti_id, context))
            elif self._request.durable:
                self._run.record(self._request, self._try(ti_id, context))
        except LaunchError as error:
            self._no_run = error.diagnosis
            self.proxy.dismiss()
        else:
            self.retry_joins = bool(self._run.hold and self._run.hold.holder.detach_timeout)
            self.proxy.connect(self._run, self._is_wanted)

    def leave_in_outage(self) -> bool:
        """For when Airflow's API does not answer. Return whether the JVM is left for the next try."""
        leaves = is_wanted(NO_ANSWER, retry_joins=self.retry_joins, refused=self.has_failed)
        if leaves:
            self.proxy.leave()
        return leaves

    def finish(self) -> Outcome | None:
        """For when the JVM proxy has exited. Return None if it never had a link."""
        if (outcome := self.proxy.outcome()) and self._run:
            self._outcome = outcome
            self._run.finish(outcome)
        return outcome

    @property
    def has_jvm(self) -> bool:
        return self._run is not None

    def explain(self) -> Diagnosis:
        """Say why the JVM proxy ended without the JVM's final message."""
        return self._run.explain() if self._run else self._no_run

    def _acquire(self, this_try: Try | None) -> Run:
        deadline = task_deadline(self._request.settings.launch_timeout, self._airflow)
        with unwinding_on_signals():
            run = acquire(self._request, self._kube, self.log, deadline, this_try)
            self._stack.callback(self._let_go, run)
            return run

    def _let_go(self, run: Run) -> None:
        """Airflow has had the try's outcome by now, if it could be reached."""
        if not (self._outcome in (None, KILLED) or isinstance(self._outcome, Detached)):
            run.close()
        elif self._is_wanted():
            run.leave()
        else:
            run.close(UNWANTED if isinstance(self._outcome, Detached) else None)

    def _is_wanted(self) -> bool:
        """A no is final, since a task that was cleared is soon queued again."""
        if self.retry_joins:
            state = _ask(self._airflow, self._request.instance)
            self.retry_joins &= is_wanted(state, retry_joins=True, refused=self.has_failed)
        return self.retry_joins

    def _may_join(self) -> bool:
        request = self._request
        if not (request.durable and request.instance and request.instance.try_number > 1):
            return False
        try:
            tries = list_tries(self._kube, request.settings.namespace, request.instance)
        except ApiError:
            return True
        return any(found.get("status", {}).get("phase") in (Phase.READY, Phase.RUNNING) for found in tries)

    def _try(self, ti_id: Any, context: Any) -> Try:
        assert self._request.instance is not None
        arguments = json.dumps(context.model_dump(mode="json").get("arg_bindings"), sort_keys=True).encode()
        store, number = _StateStore(self._airflow, ti_id), self._request.instance.try_number
        return Try(store, number, context.max_tries, context.should_retry, arguments)

    @contextlib.contextmanager
    def _heartbeats(self, ti_id: Any, pid: int) -> Iterator[None]:
        """The supervisor begins its own only when we return."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_HEARTBEAT_INTERVAL):
                try:
                    self._airflow.task_instances.heartbeat(ti_id, pid=pid)
                except Exception as error:
                    self.log.own.warning(
                        f"Airflow refused a heartbeat while the task waited for its pod: {error}"
                    )
                    return

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def stop_earlier_try(airflow: Any, ti: Any, log: FilteringBoundLogger) -> None:
    """For a try that has ended without a JVM."""
    if ti.try_number > 1:
        stop_leftover(_StateStore(airflow, ti.id), ti.try_number, lambda: _ask(airflow, ti), log)


def _ask(airflow: Any, ti: Any) -> str | None:
    return ask_state(lambda **ids: airflow.task_instances.get_task_states(**ids).task_states, ti)


class _StateStore:
    def __init__(self, airflow: Any, ti_id: Any) -> None:
        self._store = airflow.task_state_store
        self._ti_id = ti_id

    def get(self, key: str) -> Any:
        return getattr(self._store.get(self._ti_id, key), "value", None)

    def set(self, key: str, value: Any) -> None:
        self._store.set(self._ti_id, key, value, datetime.now(UTC) + _STATE_RETENTION)
