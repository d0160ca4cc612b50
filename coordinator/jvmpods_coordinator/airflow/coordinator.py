"""The class that Airflow is configured with."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import structlog
from airflow.sdk.coordinators.java import JavaCoordinator
from airflow.sdk.execution_time.coordinator import BaseCoordinator
from structlog.typing import FilteringBoundLogger

from jvmpods_api.models import Purpose
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.airflow import private_api
from jvmpods_coordinator.airflow.commands import prepared_task
from jvmpods_coordinator.airflow.installation import installation_id, task_instance, warn_if_untested
from jvmpods_coordinator.airflow.sdk_task import SdkTask, stop_earlier_try
from jvmpods_coordinator.config.kwargs import Kwargs, validate
from jvmpods_coordinator.launch.client import client_for
from jvmpods_coordinator.launch.request import build_request
from jvmpods_coordinator.launch.task_log import TaskLog
from jvmpods_coordinator.launch.try_size import log_size, sized_for_try

if TYPE_CHECKING:
    from airflow.sdk.api.client import Client


class KubernetesJavaCoordinator(JavaCoordinator):
    """Runs each Java task, and each parse of a native Java Dag, in a pod of its own."""

    def __init__(self, **kwargs: Any) -> None:
        # Airflow hides a constructor's error, so the kwargs are checked where a task log can say why.
        self._given = kwargs
        main_class = kwargs.get("main_class")
        super().__init__(
            main_class=main_class if isinstance(main_class, str) else "",
            **private_api.installed.REQUIRED_KWARGS,
        )

    @cached_property
    def kwargs(self) -> Kwargs:
        return validate(Kwargs, self._given)

    def execute_task(
        self,
        *,
        what: private_api.TaskInstance,
        dag_rel_path: str | os.PathLike[str],
        bundle_info: private_api.BundleInfo,
        client: Client,
        logger: FilteringBoundLogger | None = None,
        sentry_integration: str = "",
        subprocess_logs_to_stdout: bool,
        **kwargs: Any,
    ) -> BaseCoordinator.ExecutionResult:
        log = (logger or structlog.get_logger()).bind(logger="jvmpods")
        task_log = TaskLog(lambda name: log.bind(logger=name))
        warn_if_untested(log.warning)
        try:
            with prepared_task(self.kwargs, what, os.fspath(dag_rel_path), bundle_info, log) as prepared:
                config, command = prepared
                kube, instance = client_for(self.kwargs), task_instance(what)
                request = build_request(
                    Purpose.TASK,
                    what.task_id,
                    sized_for_try(config, instance, kube, log),
                    command,
                    log.warning,
                    installation=installation_id(),
                    instance=instance,
                )
                log_size(request, log)
                with SdkTask(request, kube, client, task_log, private_api.installed.PROCESS_GROUP) as task:
                    result = private_api.supervise(
                        task,
                        command.schema_version,
                        what=what,
                        dag_rel_path=dag_rel_path,
                        bundle_info=bundle_info,
                        client=client,
                        logger=logger,
                        sentry_integration=sentry_integration,
                        subprocess_logs_to_stdout=subprocess_logs_to_stdout,
                    )
                if task.has_jvm:
                    return result
        except LaunchError as failure:
            result = private_api.installed.fail_launch(failure, what, client, log)
        stop_earlier_try(client, what, log)
        return result

    def parse_dag(
        self,
        *,
        path: Path,
        bundle_path: Path,
        comm_address: tuple[str, int],
        logs_address: tuple[str, int],
        report_schema_version: Callable[[str | None], None],
    ) -> NoReturn:
        # Late, since a worker never parses.
        from jvmpods_coordinator.airflow.parsing.parse import parse_jar
        from jvmpods_coordinator.airflow.parsing.runtime import Addresses

        addresses = Addresses(comm_address, logs_address)
        parse_jar(self.kwargs, path, bundle_path, addresses, report_schema_version)
