"""Works out what a task would ask for, from a command's options instead of from a task."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import structlog

from jvmpods_api.models import Jar, Purpose
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.airflow.dag_file import find_job
from jvmpods_coordinator.airflow.entries import Source
from jvmpods_coordinator.airflow.unknowns import ANY_ARGUMENT, OnlyARunCanTell
from jvmpods_coordinator.airflow.version import require_coordinators
from jvmpods_coordinator.cli.command import warn
from jvmpods_coordinator.cli.source import first_bundle, has_airflow, load
from jvmpods_coordinator.config import bundle_file
from jvmpods_coordinator.config.kwargs import PodKwargs
from jvmpods_coordinator.config.layering import DagBundle, MatchContext, ResolvedConfig, resolve_config
from jvmpods_coordinator.jars.describe import IMAGE_PREFIX, JarSet, JavaCommand, jar_volumes
from jvmpods_coordinator.launch.client import KubeClient, client_for
from jvmpods_coordinator.launch.request import LaunchRequest, build_request
from jvmpods_coordinator.launch.run import acquire
from jvmpods_coordinator.launch.task import JvmTask
from jvmpods_coordinator.launch.task_log import TaskLog
from jvmpods_coordinator.launch.wait import LaunchDeadline

_OF_THE_POD = {
    *(PodKwargs.model_fields.keys() - {"env"}),
    *(ANY_ARGUMENT, "jar", "working_dir", "container_resources", "coordinator", "kubernetes_conn_id"),
    *("env_from", "node_selector", "pod_template_dict", "pod_template_file", "service_account_name"),
    *("volume_mounts", "volumes", "cluster_context", "config_file", "labels", "annotations"),
    *("application", "archives", "driver_memory", "jars", "master", "py_files"),
}


class NoBundle(LaunchError):
    """Nothing says where the JARs are, or Airflow is not here to read them."""


@dataclass(frozen=True)
class DryRun:
    source: Source
    dag_id: str | None = None
    task_id: str | None = None
    queue: str | None = None
    bundle_dir: Path | None = None
    bundle_name: str | None = None
    jar: str | None = None
    job: Any = None
    """The operator, if the task is one of ours."""
    unknown: Sequence[str] = ()
    """Its arguments that shape its pod, and that only a run can tell."""

    @classmethod
    def of(
        cls,
        kwargs_file: str | None,
        coordinator: str | None,
        dag_file: Path | None,
        map_index: int = -1,
        **task: Any,
    ) -> Self:
        if dag_file is None:
            return cls(load(kwargs_file, coordinator, task["queue"]), **task)
        if not has_airflow():
            raise LaunchError(Reason.INVALID_CONFIG, "--dag-file takes Airflow, which is not installed here.")
        if task["jar"] or task["queue"]:
            message = "A task of --dag-file names its own JARs and queue: leave out --jar and --queue."
            raise LaunchError(Reason.INVALID_CONFIG, message)
        holding = (folder for folder in dag_file.absolute().parents if (folder / bundle_file.NAME).exists())
        task["bundle_dir"] = task["bundle_dir"] or next(holding, dag_file.parent)
        found = find_job(dag_file, task["bundle_dir"], task["dag_id"], task["task_id"], map_index)
        job, unknown = found.operator, sorted(found.unknown & _OF_THE_POD)
        source = load(kwargs_file, coordinator or job.coordinator, job.queue, required=False)
        return cls(source, **task, job=job, unknown=unknown)

    def connect(self) -> KubeClient:
        """Call it before making a request, which then has the namespace of the job's connection."""
        found: KubeClient = (
            self.job.cluster_client(self.source.kwargs, warn) if self.job else client_for(self.source.kwargs)
        )
        return found

    def require_known_pod(self) -> None:
        if self.unknown:
            message = f"Only a run can tell {' and '.join(self.unknown)}, and so the task's pod."
            raise OnlyARunCanTell(message)

    @property
    def match_context(self) -> MatchContext:
        queue = self.queue or next(iter(self.source.queues), "java")
        return MatchContext(
            self.bundle_name or self._first_bundle(), self.dag_id, self.task_id, queue, self.jar
        )

    @cached_property
    def bundle(self) -> DagBundle:
        name = self.match_context.bundle
        if self.bundle_dir or self.source.key is None:
            return DagBundle(name, self.bundle_dir and self.bundle_dir.absolute())
        try:
            return DagBundle(name, _bundle_folder(name))
        except LaunchError as failure:
            warn(f"No {bundle_file.NAME} is read. {failure.diagnosis.message}")
            return DagBundle(name, None)

    def request(self, purpose: Purpose, on_warning: Callable[[str], object] = warn) -> LaunchRequest:
        if self.job:
            request: LaunchRequest = self.job.launch_request(
                self.source.kwargs, purpose, on_warning, self.bundle
            )
            return request
        config = resolve_config(self.source.kwargs, self.match_context, bundle_root=self.bundle.root)
        command = self._command(config, on_warning)
        from jvmpods_coordinator.airflow.installation import installation_id

        hint = self.task_id or "cli"
        return build_request(purpose, hint, config, command, on_warning, installation=installation_id())

    def request_without_jars(
        self, purpose: Purpose, on_warning: Callable[[str], object] = warn
    ) -> LaunchRequest:
        """With one made-up JAR in the bundle's place."""
        kwargs = self.source.kwargs
        config = (
            self.job.resolve_config(kwargs, self.bundle)
            if self.job
            else resolve_config(kwargs, self.match_context, bundle_root=self.bundle.root)
        )
        volumes = jar_volumes(config.settings.jar_volumes)
        jar = Jar(
            path="bundle.jar",
            fingerprint="unknown",
            size=0,
            volume=0 if volumes else None,
            sha256=None if volumes else "0" * 64,
        )
        command = JavaCommand([], [], config.settings.main_class or "MAIN_CLASS", None, {})
        jars = JarSet([jar], volumes, {})
        return build_request(purpose, self.task_id or "cli", config, command, on_warning, jars=jars)

    def _command(self, config: ResolvedConfig, on_warning: Callable[[str], object]) -> JavaCommand:
        kwargs, name, entries = self.source.kwargs, self.bundle.name, config.settings.classpath
        in_image = entries and not self.jar and all(entry.startswith(IMAGE_PREFIX) for entry in entries)
        if not (self.bundle_dir or kwargs.jars_root or self.source.key or in_image):
            raise NoBundle(Reason.JAR_UNAVAILABLE, "Nothing says where the JARs are: pass --bundle DIR.")
        if not has_airflow():
            raise NoBundle(Reason.JAR_UNAVAILABLE, "Finding JARs takes Airflow, which is not installed here.")
        with _finding_jars():
            from jvmpods_coordinator.airflow import commands

            if self.jar:
                root = self.bundle.root or _bundle_folder(name)
                return commands.parse_command(config, root / self.jar, root, on_warning)
            name = None if kwargs.jars_root else kwargs.task_handler_bundle_name or name
            # --bundle stands for the JARs' folder too, unless it is a Dag bundle that leaves them elsewhere.
            if self.bundle_dir and not entries and any(self.bundle_dir.rglob("*.jar")):
                roots = [self.bundle_dir]
            elif kwargs.jars_root:
                roots = list(map(Path, kwargs.jars_root))
            elif kwargs.task_handler_bundle_name and self.source.key:
                roots = [_bundle_folder(name)]
            else:
                roots = [self.bundle.root] if self.bundle.root else [] if in_image else [_bundle_folder(name)]
            return commands.stub_command(config, roots, name, on_warning)

    def launch(
        self, request: LaunchRequest, deadline: LaunchDeadline, on_wait: Callable[[Diagnosis], object] = print
    ) -> JvmTask:
        """Carry a request out, and let its JvmTask go."""
        log = TaskLog(lambda name: structlog.wrap_logger(structlog.PrintLogger(sys.stderr)))
        run = acquire(request, self.connect(), log, deadline, on_wait=on_wait)
        run.close(Diagnosis(Reason.COMPLETED, "The command has its answer."))
        return run.task

    def _first_bundle(self) -> str | None:
        return first_bundle() if self.source.key or self.job else None


@contextlib.contextmanager
def _finding_jars() -> Iterator[None]:
    require_coordinators()
    from jvmpods_coordinator.airflow.private_api import installed

    try:
        yield
    except installed.LOOKUP_ERRORS as error:
        hint = "Check the bundle and its JARs' manifests, or name another with --bundle-name or --bundle."
        raise LaunchError(Reason.JAR_UNAVAILABLE, f"{str(error).rstrip('.')}. {hint}") from None


def _bundle_folder(name: str | None) -> Path:
    with _finding_jars():
        from jvmpods_coordinator.airflow.private_api import bundle_folder

        return bundle_folder(name or "", structlog.get_logger())
