"""One parse, in the Dag processor's child process, which itself plays the JVM proxy.

Airflow parses each JAR every 30 s and stops scheduling a Dag whose file has an import error. So the last
good result is kept: it saves pods while it is fresh, and stands in when the cluster is at fault.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import structlog
from airflow.sdk.coordinators.java import JavaCoordinator

from jvmpods_api.models import Purpose, digest
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator import disk_cache
from jvmpods_coordinator.airflow.commands import changes_native_command, parse_command
from jvmpods_coordinator.airflow.installation import parse_deadline
from jvmpods_coordinator.airflow.parsing.runtime import Addresses, Runtime, result_frame
from jvmpods_coordinator.airflow.parsing.sdk_check import require_sdk_program
from jvmpods_coordinator.airflow.private_api import installed
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import MatchContext, resolve_config
from jvmpods_coordinator.launch.client import client_for
from jvmpods_coordinator.launch.request import LaunchRequest, build_request
from jvmpods_coordinator.launch.run import Run, acquire
from jvmpods_coordinator.launch.task_log import TaskLog
from jvmpods_coordinator.launch.try_size import log_size
from jvmpods_link.protocol.messages import Data
from jvmpods_link.proxy.jvm_proxy import JvmProxy

log = structlog.get_logger(logger_name="jvmpods")

_FAULTS_OF_THE_JAR = (
    Reason.HEAP_EXHAUSTED,
    Reason.JVM_EXITED,
    Reason.JVM_FAILED_TO_START,
    Reason.NO_FINAL_MESSAGE,
)
_REUSABLE, _FOR_OUTAGES = b"R", b"O"
_FINAL_STATUS_TIMEOUT = 3.0


def parse_jar(
    kwargs: Kwargs,
    jar: Path,
    root: Path,
    addresses: Addresses,
    report_schema_version: Callable[[str | None], None],
) -> NoReturn:
    runtime = Runtime(addresses)
    if kwargs.parse_in == "off":
        report_schema_version(None)
        runtime.answer(result_frame(str(jar)), request_unread=True)
        os._exit(0)
    match_context = MatchContext(bundle=installed.bundle_being_parsed(), jar=os.path.relpath(jar, root))
    config = resolve_config(kwargs, match_context, bundle_root=root)
    settings = config.settings
    command = parse_command(config, jar, root, log.warning)
    require_sdk_program(jar, command)
    if kwargs.parse_in == "local":
        parser = (
            installed.local_parser(command, settings.jvm_args)
            if changes_native_command(settings, jar)
            else JavaCoordinator(jvm_args=settings.jvm_args)
        )
        parser.parse_dag(
            path=jar,
            bundle_path=root,
            comm_address=addresses.comm,
            logs_address=addresses.logs,
            report_schema_version=report_schema_version,
        )
    request = build_request(Purpose.PARSE, jar.stem, config, command, log.warning)
    report_schema_version(command.schema_version)
    _Parse(kwargs, request, jar, root, runtime).run()
    os._exit(0)


class _Parse:
    def __init__(
        self, kwargs: Kwargs, request: LaunchRequest, jar: Path, root: Path, runtime: Runtime
    ) -> None:
        self._kwargs = kwargs
        self._request = request
        self._jar = jar
        self._root = root
        self._runtime = runtime
        self._key = f"parse-{digest(request.recipe.key, str(jar), str(root))}"
        self._kept = disk_cache.recall(self._key)

    def run(self) -> None:
        if (
            self._kept
            and self._kept[0].startswith(_REUSABLE)
            and self._kept[1] < self._kwargs.parse_cache_ttl
        ):
            log.info(f"{self._jar.name} is unchanged: reusing its parse from {self._kept[1]:.0f} s ago")
            self._runtime.answer(self._kept[0][1:], request_unread=True)
            return
        deadline = parse_deadline(self._request.settings.launch_timeout)
        try:
            run = acquire(self._request, client_for(self._kwargs), TaskLog(lambda name: log), deadline)
        except LaunchError as failure:
            self._runtime.answer(self._without_a_jvm(failure.diagnosis), request_unread=True)
            return
        with run:
            log.info(f"Parsing {self._jar.name} in {run.task.pod}", start=run.task.status.start)
            log_size(self._request, log)
            self._relay(run)

    def _relay(self, run: Run) -> None:
        runtime = self._runtime
        comm, logs = runtime.sockets
        run.finish(JvmProxy(run.open_link(), comm.fileno(), logs.fileno(), self._observe).run())
        if runtime.result is None and not runtime.mid_frame:
            diagnosis = run.explain(_FINAL_STATUS_TIMEOUT)
            if output := runtime.stderr.text():
                diagnosis = Diagnosis(diagnosis.reason, f"{diagnosis.message} Its stderr:\n{output}")
            runtime.answer(self._without_a_jvm(diagnosis), request_unread=False)

    def _observe(self, record: Data) -> None:
        runtime = self._runtime
        answered = runtime.result is not None
        runtime.observe(record)
        # At once, since Airflow kills a parse that lingers after its result.
        if not answered and runtime.result is not None and runtime.good:
            disk_cache.keep(
                self._key, (_FOR_OUTAGES if runtime.asked_airflow else _REUSABLE) + runtime.result
            )

    def _without_a_jvm(self, diagnosis: Diagnosis) -> bytes:
        if self._kept and diagnosis.reason not in _FAULTS_OF_THE_JAR:
            log.warning(
                f"Replaying the parse of {self._jar.name} from {self._kept[1]:.0f} s ago. {diagnosis}"
            )
            return self._kept[0][1:]
        return result_frame(str(self._jar), {str(self._jar.relative_to(self._root)): str(diagnosis)})
