"""Takes a task through the steps of its launch, going on after a fault wherever that is possible."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import structlog
from structlog.testing import capture_logs

from jvmpods import remote
from jvmpods.arguments import MAY_HOLD_SECRETS
from jvmpods.check import spark
from jvmpods.check.pod_fields import field_faults, mount_faults, size_faults
from jvmpods.check.program_files import command_faults, lacks_class
from jvmpods.job import Job
from jvmpods.masking import mask_secrets
from jvmpods.program import Program, find_program, runs_own_command
from jvmpods.request import check_rendered, job_config, job_input, job_request
from jvmpods.spark.operator import SparkOperator
from jvmpods_api.models import Purpose
from jvmpods_api.pod.build import PodSettings, build_pod
from jvmpods_api.pod.merge import merge
from jvmpods_api.pod.template import check_pod_metadata, task_container, with_task_container
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.airflow.findings import Findings
from jvmpods_coordinator.airflow.unknowns import (
    ANY_ARGUMENT,
    UNKNOWN,
    UNKNOWN_IMAGE,
    UNKNOWN_JAR,
    Foreseen,
    OnlyARunCanTell,
)
from jvmpods_coordinator.airflow.version import COORDINATORS_SINCE, airflow_series
from jvmpods_coordinator.config.documents import as_json, read_map
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import DagBundle, ResolvedConfig
from jvmpods_coordinator.launch.request import LaunchRequest

_WHOLE_PODS = {ANY_ARGUMENT, "pod_template", "pod_template_dict", "pod_template_file", "full_pod_spec"}
_ANY_DIGEST = f"sha256:{'0' * 64}"


@contextlib.contextmanager
def attempt(found: Findings, unless: str | None = None, *, with_unknowns: bool = False) -> Iterator[None]:
    """Turn an error into a finding."""
    try:
        yield
    except OnlyARunCanTell as error:
        found.unknown.append(error.diagnosis.message)
    except Exception as error:
        if isinstance(error, LaunchError):
            message = error.diagnosis.message
        else:
            mask_secrets(message := f"{type(error).__name__}: {error}")
        if UNKNOWN in message or (with_unknowns and not isinstance(error, LaunchError | ValueError)):
            found.unknown.append(f"A step cannot be checked without a run: {message}")
        else:
            _add_fault(found, message, unless)


def _add_fault(found: Findings, message: str, unless: str | None) -> None:
    if unless:
        found.warnings.append(f"{unless}: {message}")
    else:
        found.faults.append(message)


class Rehearsal:
    def __init__(self, instance: Foreseen, found: Findings, unless: str | None) -> None:
        """`unless` names what may yet supply whatever the task lacks."""
        self._instance, self._found, self._unless = instance, found, unless
        self._is_partial = bool(unless or instance.blank & _WHOLE_PODS)

    def run(self, kwargs_of: Callable[[str | None], Kwargs], bundle: DagBundle) -> None:
        # A team's own code may read the context, of which there is little here.
        is_subclass = not type(self._instance.operator).__module__.startswith("jvmpods.")
        with attempt(self._found, with_unknowns=bool(self._instance.unknown) or is_subclass):
            job = self._job()
            kwargs = kwargs_of(job.coordinator)
            config = job_config(job, kwargs, bundle)
            self._found.faults += field_faults(config.template)
            for volume in config.settings.jar_volumes:
                self._found.faults += field_faults(volume.source, "V1Volume", "jar_volumes.source")
            request = self._request(job, self._program(job, kwargs, config))
            self._check_pod(job, request)

    def _job(self) -> Job:
        operator = self._instance.operator
        if self._is_partial and not operator.image:
            operator.image = UNKNOWN_IMAGE
        if getattr(operator, "pod_template_file", None) or getattr(operator, "pod_template_dict", None):
            self._found.warnings += _ignored_by_kpo(operator)
        with capture_logs() as logged:
            job: Job = (
                self._spark_job(operator) if isinstance(operator, SparkOperator) else operator._job(None)
            )
        self._found.warnings += [str(each["event"]) for each in logged if each["log_level"] == "warning"]
        mask_secrets(*(getattr(job, name) for name in MAY_HOLD_SECRETS))
        check_rendered(job)
        if job.deferrable and not job.as_written and airflow_series() < COORDINATORS_SINCE:
            self._found.faults.append("deferrable=True needs Airflow 3.3 or later.")
        return job

    def _spark_job(self, operator: SparkOperator) -> Job:
        with attempt(self._found, self._unless):
            job = operator._job(None)
            self._found.faults += spark.executor_faults(job)
            for fault in spark.class_faults(self._instance, job):
                _add_fault(self._found, fault, self._unless)
            return job
        spark.leave_out_files(operator)
        return operator._job(None)

    def _program(self, job: Job, kwargs: Kwargs, config: ResolvedConfig) -> Program:
        log, warn = structlog.get_logger(), self._found.warnings.append
        without_jars = job._replace(command=[UNKNOWN], jar_conn_id=None, registry_conn_id=None)
        if runs_own_command(job, config):
            if not self._is_partial:
                self._found.unknown.append(
                    "Its command is the image's own, which only the registry can tell."
                )
            return find_program(without_jars, kwargs, _pinned(config), warn, log)
        with attempt(self._found, self._unless):
            program = find_program(self._without_addresses(job), kwargs, config, warn, log)
            job_input(job, program).encode()
            self._check_main_class(program)
            return program
        stand_in = without_jars._replace(command=None, jar=UNKNOWN_JAR, classpath=None, main_class=None)
        return find_program(stand_in, kwargs, config, warn, log)

    def _without_addresses(self, job: Job) -> Job:
        given = job.jar or job.classpath or []
        entries = given if isinstance(given, list) else [given]
        if not any(map(remote.is_address, entries)):
            return job
        self._found.unknown.append("A JAR has an address, which is not asked.")
        entries = [UNKNOWN_JAR if remote.is_address(entry) else entry for entry in entries]
        job = job._replace(jar_conn_id=None)
        return job._replace(jar=UNKNOWN_JAR) if job.jar else job._replace(classpath=entries)

    def _check_main_class(self, program: Program) -> None:
        java = program.java
        if program.command or UNKNOWN in str([java.main_class, java.classpath]):
            return
        lacks = lacks_class(java.main_class, java.classpath, program.config.settings.jvm_args)
        if lacks:
            _add_fault(
                self._found, f"The main class {java.main_class} is not on its classpath.", self._unless
            )
        elif lacks is None:
            self._found.unknown.append("Only the pod can look for its main class.")

    def _request(self, job: Job, program: Program) -> LaunchRequest:
        warn, config = self._found.warnings.append, program.config
        with attempt(self._found, self._unless):
            request = job_request(job, program, Purpose.TASK, warn, deferrable=bool(job.deferrable))
            words = program.command and [*program.command, *program.args]
            for fault in command_faults(words, request.files):
                _add_fault(self._found, fault, self._unless)
            return request
        # The policy does not depend on files.
        config = config._replace(settings=config.settings.model_copy(update={"files": []}))
        java = program.java._replace(classpath=[UNKNOWN_JAR] if program.java.classpath else [])
        return job_request(job, program._replace(config=config, java=java), Purpose.TASK, lambda _: None)

    def _check_pod(self, job: Job, request: LaunchRequest) -> None:
        namespace = request.settings.namespace
        if not namespace and job.cluster.conn_id and not job.cluster.conn_is_optional:
            self._found.unknown.append(f"Its namespace is that of the connection {job.cluster.conn_id}.")
            namespace = UNKNOWN
        self._found.pods.append((namespace, request.recipe))
        pod = build_pod(request.recipe, PodSettings(), {})
        if not (self._is_partial or "volumes" in self._instance.blank):
            self._found.faults += mount_faults(pod)
        with contextlib.suppress(ValueError):  # What is no quantity has been named.
            self._found.faults += size_faults(pod)
        if request.pod_metadata:
            check_pod_metadata(request.pod_metadata)


def _ignored_by_kpo(operator: Any) -> Iterator[str]:
    """It passes over a template that is missing, and over a field that it does not know."""
    path = operator.pod_template_file
    try:
        manifest = as_json(read_map(path, "pod_template_file")) if path else operator.pod_template_dict
    except LaunchError as error:
        yield error.diagnosis.message
    else:
        yield from (f"In its pod's template: {fault}" for fault in field_faults(manifest))


def _pinned(config: ResolvedConfig) -> ResolvedConfig:
    """A launch adds the digest that it has read, which the policy's `images` must then admit."""
    image = task_container(config.template)["image"]
    pinned = with_task_container(image=image if "@" in image else f"{image}@{_ANY_DIGEST}")
    return config._replace(template=merge(config.template, pinned, keep_nulls=True))
