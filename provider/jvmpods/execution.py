"""One worker's part in a job: from its rendered arguments to its XCom, a trigger, or an exception."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import structlog

from jvmpods.job import Job
from jvmpods.masking import mask_secrets
from jvmpods.request import coordinator_kwargs, job_config, job_input, job_request
from jvmpods.triggers import JvmTrigger
from jvmpods.xcom import read_xcom
from jvmpods_api.models import Purpose
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.airflow.compat import (
    AirflowFailException,
    AirflowSkipException,
    AirflowTaskTimeout,
    conf,
)
from jvmpods_coordinator.airflow.installation import task_instance
from jvmpods_coordinator.config.layering import DagBundle
from jvmpods_coordinator.launch.client import ClusterAccess, KubeClient, client_for
from jvmpods_coordinator.launch.durable import Try, stored_access, stored_task
from jvmpods_coordinator.launch.job import JobLink, own_exit_code
from jvmpods_coordinator.launch.run import Run, acquire, resume
from jvmpods_coordinator.launch.task import JvmTask
from jvmpods_coordinator.launch.task_log import TaskLog
from jvmpods_coordinator.launch.try_size import log_size, sized_for_try
from jvmpods_link.proxy.values import Detached

if TYPE_CHECKING:
    from airflow.sdk import Context


class JobFailed(RuntimeError):
    """Airflow retries the task, if it has retries left."""


class Execution:
    """`start` and `resume` return the job's XCom, or the `JvmTrigger` with which to defer."""

    def __init__(self, job: Job, context: Context) -> None:
        self._job = job
        self._ti: Any = context["ti"]
        self._store: Any = context.get("task_state_store")
        self._log = TaskLog(structlog.get_logger)
        self._acquiring = False
        self._link: JobLink | None = None
        mask_secrets(job.args, job.properties, job.env)

    def start(self, bundle: DagBundle) -> Any:
        job, ti, log = self._job, self._ti, self._log.own
        with _as_task_failure():
            given = job_input(job)
            encoded, kwargs, defers = given.encode(), coordinator_kwargs(job), self._defers()
            config, instance, client = job_config(job, kwargs, bundle), task_instance(ti), client_for(kwargs)
            config = sized_for_try(config, instance, client, log)
            request = job_request(job, kwargs, config, Purpose.TASK, log.warning, instance, deferrable=defers)
            log_size(request, log, given.env)
            this_try, retries_left = None, ti.try_number <= ti.max_tries
            if self._store is not None:
                this_try = Try(self._store, ti.try_number, ti.max_tries, retries_left, encoded)
            elif request.detach_timeout(retries_left=retries_left):
                log.info("This job ends with its worker, since `durable` needs Airflow 3.3 or later.")
            return self._follow(lambda: acquire(request, client, self._log, None, this_try), encoded, defers)

    def resume(self) -> Any:
        with _as_task_failure():
            return self._follow(lambda: resume(self._store, self._stored_client(), self._log), b"", True)

    def cancel_deferred(self) -> None:
        """For a deferral that Airflow has failed, as at `execution_timeout`."""
        if stored := stored_task(self._store):
            why = Diagnosis(Reason.CANCELLED, "The deferred task failed or timed out.")
            JvmTask(self._stored_client(), stored.reference).release(why, self._log.own.warning)

    def stop(self) -> None:
        """Airflow calls this from its signal handler, so an exception ends the wait for a pod."""
        if self._link is not None:
            self._link.stop()
        elif self._acquiring:
            raise LaunchError(Reason.CANCELLED, "Airflow ended the task before it had a JVM.")

    def _follow(self, get_run: Callable[[], Run], encoded: bytes, defers: bool) -> Any:
        with contextlib.ExitStack() as releasing, contextlib.ExitStack() as hanging_up:
            try:
                self._acquiring = True
                run = releasing.enter_context(get_run())
                self._link = link = hanging_up.enter_context(contextlib.closing(JobLink(run)))
            finally:
                self._acquiring = False
            outcome = link.follow(encoded, AirflowTaskTimeout, defer=defers)
            if isinstance(outcome, Detached) and defers and run.hold:
                run.hold.defer(outcome.delivered)
                return JvmTrigger.of(run.task, run.hold.holder.detach_timeout)
            code = own_exit_code(outcome)
            if code is not None and code in (self._job.skip_on_exit_code or ()):
                raise AirflowSkipException(f"The job exited with code {code}, which is in skip_on_exit_code.")
            if code != 0:
                hanging_up.close()  # The operator gives its reason once the pod has let go.
                raise self._failure(run)
            result = read_xcom(link.xcom) if self._job.do_xcom_push else None
            if run.hold and run.hold.holder.detach_timeout:
                # Late, since Airflow 3.1 has neither a hold nor this module's imports.
                from jvmpods.listener import after_success

                # Invariant `code begins once`: the pod keeps the result until Airflow has it.
                releasing.push(hanging_up.pop_all())
                after_success(self._ti, releasing.pop_all().close)
            return result

    def _defers(self) -> bool:
        if self._job.deferrable is None:
            by_default = conf.getboolean("operators", "default_deferrable", fallback=False)
            return by_default and self._store is not None
        if self._job.deferrable and self._store is None:
            raise LaunchError(Reason.VERSION_SKEW, "deferrable=True needs Airflow 3.3 or later.")
        return self._job.deferrable

    def _stored_client(self) -> KubeClient:
        return client_for(stored_access(self._store) or coordinator_kwargs(self._job, ClusterAccess._fields))

    def _failure(self, run: Run) -> LaunchError:
        diagnosis = run.explain()
        # Only here, and not in the JvmTask: nothing but Airflow can mask it.
        stderr = f" The end of its stderr:\n{self._log.end_of_stderr}" if self._log.end_of_stderr else ""
        return LaunchError(diagnosis.reason, diagnosis.message + stderr)


@contextlib.contextmanager
def _as_task_failure() -> Iterator[None]:
    try:
        yield
    except LaunchError as error:
        raise (JobFailed if error.diagnosis.retryable else AirflowFailException)(str(error)) from None
