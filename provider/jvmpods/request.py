"""What a `JvmOperator` asks of the cluster, and what it sends to its JVM."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jvmpods import arguments
from jvmpods_api.models import Instance, JobKind, Purpose
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.entries import Source, find_entry
from jvmpods_coordinator.airflow.installation import installation_id
from jvmpods_coordinator.config.kwargs import Kwargs, PodKwargs, validate
from jvmpods_coordinator.config.layering import DagBundle, MatchContext, ResolvedConfig, resolve_config
from jvmpods_coordinator.jars.describe import IMAGE_PREFIX, JavaCommand
from jvmpods_coordinator.jars.entries import classpath_command, configured_classpath, jar_command
from jvmpods_coordinator.launch.job import JobInput
from jvmpods_coordinator.launch.request import LaunchRequest, build_request

if TYPE_CHECKING:
    from jvmpods.operators import JvmOperator


def lower_layers(operator: JvmOperator) -> Source:
    return find_entry(operator.coordinator, None, "the argument `coordinator`") or Source(Kwargs())


def bundle_of(operator: JvmOperator, ti: Any) -> DagBundle:
    if bundle := getattr(ti, "bundle_instance", None):
        return DagBundle(bundle.name, Path(bundle.path))
    # `airflow dags test` gives its tasks no bundle.
    dag, file = operator.dag, Path(operator.dag.fileloc).absolute()
    depth = len(Path(dag.relative_fileloc or file.name).parts)
    return DagBundle(getattr(dag, "bundle_name", None), file.parents[min(depth, len(file.parents)) - 1])


def job_config(operator: JvmOperator, kwargs: Kwargs, bundle: DagBundle) -> ResolvedConfig:
    given = {**operator.pod_kwargs, "image": operator.image, "durable": operator.durable}
    top = validate(PodKwargs, given, f"The arguments of {operator.task_id}")
    context = MatchContext(bundle.name, operator.dag_id, operator.task_id, operator.queue)
    config = resolve_config(kwargs, context, top, bundle_root=bundle.root)
    # Operators that differ in these must not take each other's pools for older deploys of their own.
    own = [operator.jar, operator.classpath, top.model_dump(mode="json", exclude_unset=True)]
    return config._replace(matches=[*config.matches, {"job": own}])


def job_request(
    operator: JvmOperator,
    kwargs: Kwargs,
    purpose: Purpose,
    warn: Callable[[str], object],
    bundle: DagBundle,
    instance: Instance | None = None,
) -> LaunchRequest:
    config = job_config(operator, kwargs, bundle)
    folder = Path(operator.dag.fileloc).parent
    if operator.jar is not None:
        command = jar_command(operator.jar, folder, warn)
    else:
        command = classpath_command(_classpath(operator, kwargs, config), folder, operator.main_class or "")
    return build_request(
        purpose, operator.task_id, config, command, warn, installation=installation_id(), instance=instance
    )


def _classpath(operator: JvmOperator, kwargs: Kwargs, config: ResolvedConfig) -> list[str]:
    if operator.classpath is not None:
        return operator.classpath if isinstance(operator.classpath, list) else [operator.classpath]
    if not config.settings.classpath:
        message = "main_class needs a `classpath`. Give it as an argument, or in the bundle's jvmpods.yaml."
        raise LaunchError(Reason.INVALID_CONFIG, message)
    return configured_classpath(config, list(map(Path, kwargs.jars_root)))


def resumed_request(operator: JvmOperator, kwargs: Kwargs, ti: Any) -> LaunchRequest:
    """For a job that runs already, whose JARs a deploy may have replaced since."""
    config = job_config(operator, kwargs, bundle_of(operator, ti))
    command = JavaCommand([f"{IMAGE_PREFIX}/running.jar"], [], "", None, {}, job=JobKind.JAR)
    return build_request(Purpose.TASK, operator.task_id, config, command, lambda warning: None)


def job_input(operator: JvmOperator) -> JobInput:
    try:
        arguments.check_rendered(operator)
    except ValueError as error:
        raise LaunchError(Reason.INVALID_CONFIG, f"The rendered arguments are not valid: {error}") from None
    properties, env = (
        {name: arguments.as_text(value) for name, value in (given or {}).items()}
        for given in (operator.properties, operator.env)
    )
    return JobInput(list(map(arguments.as_text, operator.args or ())), properties, env)
