"""`jvmpods render`."""

from __future__ import annotations

import textwrap
import uuid
from typing import Any

import click

from jvmpods_api import names
from jvmpods_api.models import Instance, Purpose, digest
from jvmpods_api.pod.build import PodSettings, build_pod, busy_metadata
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.unknowns import UNKNOWN
from jvmpods_coordinator.cli.command import Result, as_yaml, command, task_options, warn
from jvmpods_coordinator.cli.dry_run import DryRun, NoBundle
from jvmpods_coordinator.launch.try_size import describe_size


@command(plain="yaml")
@task_options(ids_required=True)
@click.option("--run-id", default="manual", show_default=True)
@click.option("--map-index", type=click.IntRange(min=-1), default=-1)
def render(
    kwargs_file: str | None, coordinator: str | None, run_id: str, map_index: int, **task: Any
) -> Result:
    """Print the Pod that the operator would create for a task. Needs no cluster.

    The sidecar is shown with the chart's default values.
    """
    dry_run = DryRun.of(kwargs_file, coordinator, map_index=map_index, **task)
    if dry_run.unknown:
        warn(f"Only a run can tell {' and '.join(dry_run.unknown)}. It is left out, or is {UNKNOWN}.")
    try:
        request = dry_run.request(Purpose.TASK)
    except LaunchError as failure:
        named = (dry_run.job or task["bundle_dir"] or task["jar"]) and not isinstance(failure, NoBundle)
        if failure.diagnosis.reason is not Reason.JAR_UNAVAILABLE or named:
            raise
        warn(f"{failure.diagnosis.message} The pod is shown with a made-up JAR.")
        request = dry_run.request_without_jars(Purpose.TASK)
    ids = {"dag_id": task["dag_id"], "task_id": task["task_id"], "run_id": run_id, "map_index": map_index}
    instance = Instance(id=str(uuid.UUID(int=0)), key=digest(ids), **ids)
    name = names.cold_pod_name(names.object_name(request.name_hint, instance.key[:12]), 0)
    where = {"name": name, "namespace": request.settings.namespace}
    busy = busy_metadata(request.recipe, instance, request.pod_metadata)
    pod = build_pod(request.recipe, PodSettings(), {**where, **busy})
    return Result(pod, f"{textwrap.indent(describe_size(request), '# ')}\n{as_yaml(pod)}")
