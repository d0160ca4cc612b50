"""`jvmpods render`."""

from __future__ import annotations

import re
import textwrap
import uuid
from typing import Any

import click
import yaml

from jvmpods_api import names
from jvmpods_api.models import Instance, Purpose, digest
from jvmpods_api.pod.build import PodSettings, build_pod, busy_metadata
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.cli.command import Result, command, task_options, warn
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
    dry_run = DryRun.of(kwargs_file, coordinator, **task)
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
    name = names.cold_pod_name(names.object_name(instance.task_id, instance.key[:12]), 0)
    where = {"name": name, "namespace": request.settings.namespace}
    pod = build_pod(request.recipe, PodSettings(), {**where, **busy_metadata(request.recipe, instance)})
    text = yaml.dump(pod, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120).rstrip()
    return Result(pod, f"{textwrap.indent(describe_size(request), '# ')}\n{text}")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Kubernetes reads `y` as a boolean and `1e3` as a number, where PyYAML would see no need for quotes.
        doubtful = data.lower() in ("y", "n") or re.fullmatch(r"[-+.]*\d[\w.+-]*", data)
        style = "|" if "\n" in data else "'" if doubtful else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)
