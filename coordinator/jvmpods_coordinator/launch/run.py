"""A JVM that this worker answers for, from the moment it is ready until its JvmTask is released."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import Self

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.models import Phase, Purpose, TaskStatus
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.launch import durable
from jvmpods_coordinator.launch.boot_output import with_boot_output
from jvmpods_coordinator.launch.client import KubeClient
from jvmpods_coordinator.launch.container_logs import with_init_output
from jvmpods_coordinator.launch.durable import Hold, StateStore, Try
from jvmpods_coordinator.launch.heartbeats import Heartbeats
from jvmpods_coordinator.launch.request import LaunchRequest
from jvmpods_coordinator.launch.task import JvmTask, diagnosis_of
from jvmpods_coordinator.launch.task_log import INCOMPLETE, TaskLog
from jvmpods_coordinator.launch.usage_report import usage_report
from jvmpods_coordinator.launch.wait import Launch, LaunchDeadline, NotReady
from jvmpods_link.protocol.constants import Cause
from jvmpods_link.proxy.values import Detached, ExitReport, LinkConfig, Lost, Outcome
from jvmpods_link.proxy.worker_link import WorkerLink

_FINAL_STATUS_TIMEOUT = 10.0
"""The kubelet's word on an OOM kill comes seconds after the JVM's end."""


def acquire(
    request: LaunchRequest,
    client: KubeClient,
    log: TaskLog,
    deadline: LaunchDeadline | None = None,
    this_try: Try | None = None,
    on_wait: Callable[[Diagnosis], object] | None = None,
) -> Run:
    """Join the JVM of an earlier try, or get a new one. A `LaunchError` leaves no new one running."""
    task_timeout = request.settings.task_timeout
    if this_try and (hold := durable.join(request, client, this_try, log.own)):
        return Run(hold.task, log, task_timeout, hold)
    task, is_task = JvmTask.named_for(request, client), request.purpose is Purpose.TASK
    deadline = deadline or LaunchDeadline(request.settings.launch_timeout)
    launch = Launch(task, request, deadline, on_wait or (lambda diagnosis: log.own.info(str(diagnosis))))
    try:
        launch.wait()
        if is_task:
            log.started(task, launch.began, launch.created_at)
    except NotReady as failure:
        with contextlib.ExitStack() as releasing:
            releasing.callback(task.release, failure.diagnosis, log.own.warning)
            if is_task and failure.diagnosis.reason is Reason.INIT_CONTAINER_FAILED:
                raise NotReady(with_init_output(failure.diagnosis, task, log), task, None) from None
            if task.status.output_held:
                quoting = with_boot_output(failure.diagnosis, task, log if is_task else None)
                raise NotReady(quoting, task, failure.relay_problem) from None
        raise
    except BaseException:
        task.release(Diagnosis(Reason.CANCELLED, "The worker was stopped while it waited."), log.own.warning)
        raise
    with contextlib.ExitStack() as on_error:
        run = on_error.enter_context(Run(task, log, task_timeout))
        if this_try:
            run.record(request, this_try)
        on_error.pop_all()
    return run


def resume(store: StateStore, client: KubeClient, log: TaskLog) -> Run:
    """Take back a deferred job, whose sidecar has its `task_timeout` already."""
    hold = durable.rejoin(store, client)
    return Run(hold.task, log, None, hold)


class Run:
    """Its owner follows the link, gives `finish` the outcome, and closes it once Airflow has that."""

    def __init__(
        self, task: JvmTask, log: TaskLog, task_timeout: float | None, hold: Hold | None = None
    ) -> None:
        self.task = task
        self.log = log
        self.hold = hold
        self.heartbeats = Heartbeats(task)
        self._task_timeout = task_timeout
        self._outcome: Outcome | None = None
        self._ending: Diagnosis | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def record(self, request: LaunchRequest, this_try: Try) -> None:
        """Let a later worker find a new JVM. `acquire` does so itself if it is given the try."""
        self.hold = durable.first_hold(self.task, request, this_try)

    def link_config(self) -> LinkConfig:
        task, relay = self.task, self.task.relay
        return LinkConfig(
            url=relay.url,
            ca=relay.ca,
            task=task.reference,
            secret=task.secret,
            reconnect_timeout=task.spec.pod.reconnect_timeout_seconds,
            worker_grace=relay.worker_grace_seconds,
            task_timeout=self._task_timeout,
            holder=self.hold.holder if self.hold else None,
        )

    def open_link(self, *abilities: str) -> WorkerLink:
        """For an owner that follows it in this process."""
        link = WorkerLink(self.link_config(), self.heartbeats.relay_changed, *abilities)
        self.heartbeats.on_sent = link.heartbeat_sent
        return link

    def finish(self, outcome: Outcome) -> None:
        self._outcome, log, pod = outcome, self.log.own, self.task.pod
        if isinstance(outcome, Detached):
            return
        self.log.flush()
        if isinstance(outcome, Lost):
            log.warning(f"{INCOMPLETE}: the link to {pod} ended before the JVM's output did.")
            return
        if not outcome.output_complete:
            log.warning(f"{INCOMPLETE}: the sidecar of {pod} could not read it to its end.")
        # One that has failed may not have got as far as its JVM.
        if outcome.options_unread and outcome.code == 0:
            log.warning(
                "No JVM of the command said that it had picked up `jvm_args` and `properties`, which it gets "
                "through JAVA_TOOL_OPTIONS. Unless it only redirects stderr, they had no effect: pass them "
                "as the command expects, such as in JAVA_OPTS."
            )
        if (spec := self.task.spec).purpose is Purpose.TASK:
            for message in usage_report(outcome, spec.pod, spec.instance):
                log.info(message)

    def explain(self, timeout: float = _FINAL_STATUS_TIMEOUT) -> Diagnosis:
        """Say why the outcome is a failure. `close` gives the operator the same reason."""
        if isinstance(self._outcome, ExitReport) and (refusal := self._outcome.refusal):
            nothing_ran = f"Nothing was run in {self.task.pod}."
            # The command's words may be secret, and only Airflow can mask them.
            unnamed = f"The command cannot start, and the task log says why. {nothing_ran}"
            self._ending = Diagnosis(Reason.COMMAND_CANNOT_START, unnamed)
            return Diagnosis(Reason.COMMAND_CANNOT_START, f"{refusal} {nothing_ran}")
        self._ending = self._ending or self._diagnose(timeout)
        return self._ending

    def leave(self) -> None:
        """Instead of `close`, for a JVM that another worker will come for."""
        self.heartbeats.stop()

    def close(self, ending: Diagnosis | None = None) -> None:
        """Release the JvmTask, unless it ends well by itself, or is detached and no `ending` is given."""
        self.heartbeats.stop()
        if isinstance(self._outcome, Detached) and ending is None:
            return
        ending, outcome = ending or self._ending, self._outcome
        if ending is None and isinstance(outcome, ExitReport) and outcome.code == 0:
            if self.hold is None:
                return
            # If the link lost its last acknowledgement, the pod would wait for another worker.
            ending = Diagnosis(Reason.COMPLETED, "The worker has the JVM's result.")
        ending = ending or Diagnosis(Reason.CANCELLED, "Airflow ended the task.")
        self.task.release(ending, self.log.own.warning)
        if self.hold and isinstance(outcome, ExitReport):
            self.hold.end()

    def _diagnose(self, timeout: float) -> Diagnosis:
        outcome, jvm = self._outcome, f"JVM in {self.task.pod}"
        if isinstance(outcome, Lost):
            status = self.task.observe(outcome.status) if outcome.status else self._final_status(0)
            if status and status.phase is Phase.FAILED:
                return diagnosis_of(status)
            known = f" {status.message}" if status and status.message else ""
            return Diagnosis(Reason.LINK_LOST, f"Lost the {jvm}: {outcome.why}.{known}")
        if not isinstance(outcome, ExitReport):
            return Diagnosis(
                Reason.LINK_LOST,
                f"The worker was told to stop, or has lost Airflow's API. The {jvm} awaits the next try.",
            )
        if outcome.clean:
            return Diagnosis(
                Reason.NO_FINAL_MESSAGE,
                f"The {jvm} exited with code 0 before it reported the task's outcome. Return from the task "
                "instead of calling System.exit.",
            )
        if (status := self._final_status(timeout)) and status.phase is Phase.FAILED:
            return diagnosis_of(status)
        if outcome.cause == Cause.TASK_TIMEOUT:
            return Diagnosis(Reason.TASK_TIMEOUT, f"The {jvm} ran past `task_timeout`.")
        how = "was killed" if outcome.code is None else f"exited with code {outcome.code}"
        return Diagnosis(Reason.JVM_EXITED, f"The {jvm} {how}. The operator gave no reason in time.")

    def _final_status(self, timeout: float) -> TaskStatus | None:
        deadline, pause, status = time.monotonic() + timeout, 0.02, None
        while True:
            with contextlib.suppress(ApiError, LaunchError):
                status = self.task.read(timeout=2)
                if status is None:
                    deleted = f"{self.task} was deleted, which stops the JVM in {self.task.pod}."
                    return TaskStatus(phase=Phase.FAILED, reason=Reason.CANCELLED, message=deleted)
                if status.phase.terminal:
                    return status
            if time.monotonic() + pause > deadline:
                return status
            time.sleep(pause)
            pause = min(pause * 1.5, 0.5)
