"""What a job asks of the cluster, and what it sends to its JVM."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from jvmpods import arguments
from jvmpods.job import Job
from jvmpods_api.models import Instance, Purpose
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.entries import find_entry
from jvmpods_coordinator.airflow.installation import installation_id
from jvmpods_coordinator.config.kwargs import Kwargs, PodKwargs, validate
from jvmpods_coordinator.config.layering import DagBundle, MatchContext, ResolvedConfig, resolve_config
from jvmpods_coordinator.jars.entries import classpath_command, configured_classpath, jar_command
from jvmpods_coordinator.launch.job import JobInput
from jvmpods_coordinator.launch.request import LaunchRequest, build_request


def coordinator_kwargs(job: Job, only: Collection[str] | None = None) -> Kwargs:
    source = find_entry(job.coordinator, None, "the argument `coordinator`", only)
    return source.kwargs if source else Kwargs()


def bundle_of(dag: Any, ti: Any) -> DagBundle:
    if bundle := getattr(ti, "bundle_instance", None):
        return DagBundle(bundle.name, Path(bundle.path))
    # `airflow dags test` gives its tasks no bundle.
    file = Path(dag.fileloc).absolute()
    depth = len(Path(dag.relative_fileloc or file.name).parts)
    return DagBundle(getattr(dag, "bundle_name", None), file.parents[min(depth, len(file.parents)) - 1])


def job_config(job: Job, kwargs: Kwargs, bundle: DagBundle) -> ResolvedConfig:
    top = validate(PodKwargs, job.pod_kwargs, f"The arguments of {job.task_id}")
    context = MatchContext(bundle.name, job.dag_id, job.task_id, job.queue)
    config = resolve_config(kwargs, context, top, bundle_root=bundle.root)
    # Operators that differ in these must not take each other's pools for older deploys of their own.
    own = [job.jar, job.classpath, top.model_dump(mode="json", exclude_unset=True)]
    return config._replace(matches=[*config.matches, {"job": own}])


def job_request(
    job: Job,
    kwargs: Kwargs,
    config: ResolvedConfig,
    purpose: Purpose,
    warn: Callable[[str], object],
    instance: Instance | None = None,
    *,
    deferrable: bool = False,
) -> LaunchRequest:
    if job.jar is not None:
        command = jar_command(job.jar, job.dag_folder, warn)
    else:
        command = classpath_command(_classpath(job, kwargs, config), job.dag_folder, job.main_class or "")
    return build_request(
        purpose,
        job.task_id,
        config,
        command,
        warn,
        installation=installation_id(),
        instance=instance,
        deferrable=deferrable,
    )


def _classpath(job: Job, kwargs: Kwargs, config: ResolvedConfig) -> list[str]:
    if job.classpath is not None:
        return job.classpath if isinstance(job.classpath, list) else [job.classpath]
    if not config.settings.classpath:
        message = "main_class needs a `classpath`. Give it as an argument, or in the bundle's jvmpods.yaml."
        raise LaunchError(Reason.INVALID_CONFIG, message)
    return configured_classpath(config, list(map(Path, kwargs.jars_root)))


def job_input(job: Job) -> JobInput:
    try:
        arguments.check_rendered({**job._asdict(), **job.pod_kwargs})
    except ValueError as error:
        raise LaunchError(Reason.INVALID_CONFIG, f"The rendered arguments are not valid: {error}") from None
    properties, env = (
        {name: arguments.as_text(value) for name, value in (given or {}).items()}
        for given in (job.properties, job.env)
    )
    return JobInput(list(map(arguments.as_text, job.args or ())), properties, env)
