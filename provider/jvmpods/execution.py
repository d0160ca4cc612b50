"""One try of a `JvmOperator`: from its rendered arguments to its XCom, or to an exception for Airflow."""

from __future__ import annotations

import contextlib
import os
import time
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NoReturn

import structlog

from jvmpods.masking import mask_secrets
from jvmpods.request import bundle_of, job_input, job_request, lower_layers, resumed_request
from jvmpods.xcom import read_xcom
from jvmpods_api.models import Purpose
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.compat import AirflowFailException, AirflowSkipException, conf
from jvmpods_coordinator.airflow.installation import task_instance
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.launch.boot_output import await_jvm
from jvmpods_coordinator.launch.client import client_for
from jvmpods_coordinator.launch.durable import Durability, Try
from jvmpods_coordinator.launch.job import Detached, JobRun
from jvmpods_coordinator.launch.launcher import Launch, LaunchDeadline
from jvmpods_coordinator.launch.proxy_run import ProxyRun
from jvmpods_coordinator.launch.request import LaunchRequest
from jvmpods_coordinator.launch.task_handle import TaskHandle
from jvmpods_coordinator.launch.task_log import TaskLog
from jvmpods_coordinator.launch.try_size import sized_for_try

if TYPE_CHECKING:
    from airflow.sdk import Context

    from jvmpods.operators import JvmOperator


class JobFailed(RuntimeError):
    """Airflow retries the task, if it has retries left."""


class Execution:
    def __init__(self, operator: JvmOperator, context: Context) -> None:
        self._operator = operator
        self._ti: Any = context["ti"]
        self._log = TaskLog(structlog.get_logger)
        self._store: Any = context.get("task_state_store")
        by_default = self._store is not None and conf.getboolean(
            "operators", "default_deferrable", fallback=False
        )
        self._defers = by_default if operator.deferrable is None else operator.deferrable
        self._launching = False
        self._job: JobRun | None = None

    def run(self, *, resumed: bool = False) -> Any:
        try:
            return self._run(resumed)
        except LaunchError as error:
            raise (JobFailed if error.diagnosis.retryable else AirflowFailException)(str(error)) from None

    def stop(self) -> None:
        """Airflow calls this from its signal handler, so an exception ends the wait for a pod."""
        if self._job is not None:
            self._job.stop()
        elif self._launching:
            raise LaunchError(Reason.CANCELLED, "Airflow ended the task before it had a JVM.")

    def cancel_deferred(self) -> None:
        """For a deferral that Airflow has failed, as at `execution_timeout`."""
        kwargs = lower_layers(self._operator).kwargs
        request = resumed_request(self._operator, kwargs, self._ti)
        if durability := self._durability(kwargs, request, b""):
            durability.cancel(request, "The deferred task failed or timed out.")

    def _run(self, resumed: bool) -> Any:
        began, operator, log = time.monotonic(), self._operator, self._log
        given = job_input(operator)
        mask_secrets(given.args, given.properties, given.env)
        kwargs = lower_layers(operator).kwargs
        if resumed:
            encoded, request = b"", resumed_request(operator, kwargs, self._ti)
        else:
            encoded, request = given.encode(), self._request(kwargs)
        durability = self._durability(kwargs, request, encoded)
        earlier = None
        if durability and (resumed or operator.durable):
            earlier = durability.resume(request) if resumed else durability.join(request)
        launch = earlier or Launch(
            TaskHandle(client_for(kwargs), request),
            kwargs.relay_url,
            LaunchDeadline(request.settings.launch_timeout),
            lambda diagnosis: log.own.info(str(diagnosis)),
        )
        with ProxyRun(launch, log.own.warning, os.getppid()) as proxy_run, contextlib.ExitStack() as closing:
            with contextlib.ExitStack() as launching:
                if earlier is None:
                    self._launching = True
                    launching.callback(setattr, self, "_launching", False)
                    launching.enter_context(launch.submitted())
                    await_jvm(launch, log)
                    log.started(launch, began)
                proxy_run.write_config(launch, durability.hold(launch) if durability else {})
                self._job = job = JobRun(proxy_run, log)
            closing.callback(job.close)
            try:
                code = job.run(encoded, request.recipe.termination_grace_seconds, defer=self._defers)
            except Detached as detached:
                if not (self._defers and durability):
                    raise
                durability.leave(detached.delivered)
                self._defer(launch, kwargs)
            if code is None or (code != 0 and not self._skips(code)):
                closing.close()
                raise self._failure(proxy_run)
            result = read_xcom(job.xcom) if code == 0 and operator.do_xcom_push else None
            if code == 0 and durability and self._detach_timeout(request):
                # Invariant `code begins once`: the pod keeps the result until Airflow has it.
                close, proxy_run.result_pending = closing.pop_all().close, True
                let_go = [lambda context: close(), lambda context: proxy_run.confirm_result()]
                operator.on_success_callback = [*operator.on_success_callback, *let_go]
        if self._skips(code):
            raise AirflowSkipException(f"The job exited with code {code}, which is in skip_on_exit_code.")
        return result

    def _request(self, kwargs: Kwargs) -> LaunchRequest:
        operator, log = self._operator, self._log.own
        bundle, instance = bundle_of(operator, self._ti), task_instance(self._ti)
        request = job_request(operator, kwargs, Purpose.TASK, log.warning, bundle, instance)
        return sized_for_try(request, client_for(kwargs), log)

    def _durability(self, kwargs: Kwargs, request: LaunchRequest, encoded: bytes) -> Durability | None:
        if self._store is None:
            if self._operator.deferrable:
                raise LaunchError(Reason.VERSION_SKEW, "deferrable=True needs Airflow 3.3 or later.")
            if self._detach_timeout(request):
                self._log.own.info(
                    "This job ends with its worker, since `durable` needs Airflow 3.3 or later."
                )
            return None
        this_try = Try(
            self._store, self._ti.try_number, self._ti.max_tries, encoded, self._detach_timeout(request)
        )
        return Durability(this_try, client_for(kwargs), kwargs.relay_url, self._log.own)

    def _detach_timeout(self, request: LaunchRequest) -> float:
        awaited = self._defers or (self._operator.durable and self._ti.try_number <= self._ti.max_tries)
        return request.settings.detach_timeout if awaited else 0

    def _defer(self, launch: Launch, kwargs: Kwargs) -> NoReturn:
        from jvmpods.triggers import JvmTrigger

        login = kwargs.kubeconfig, kwargs.kube_context, kwargs.strict_tls
        trigger = JvmTrigger(launch.task.reference, launch.task.request.settings.detach_timeout, *login)
        limit = self._operator.execution_timeout
        left = max(self._ti.start_date + limit - datetime.now(UTC), timedelta(seconds=1)) if limit else None
        self._operator.defer(trigger=trigger, method_name="execute_complete", timeout=left)

    def _skips(self, code: int) -> bool:
        return code in (self._operator.skip_on_exit_code or ())

    def _failure(self, proxy_run: ProxyRun) -> LaunchError:
        diagnosis = proxy_run.explain()
        # Only here, and not in the JvmTask: nothing but Airflow can mask it.
        stderr = f" The end of its stderr:\n{self._log.end_of_stderr}" if self._log.end_of_stderr else ""
        return LaunchError(diagnosis.reason, diagnosis.message + stderr)
