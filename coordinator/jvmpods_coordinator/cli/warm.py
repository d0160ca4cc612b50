"""`jvmpods warm`."""

from __future__ import annotations

from typing import Any

import click

from jvmpods_api import names
from jvmpods_api.models import Purpose
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.cli.command import Result, command, task_options
from jvmpods_coordinator.cli.dry_run import DryRun
from jvmpods_coordinator.launch.wait import LaunchDeadline


@command()
@task_options()
@click.option("--timeout", type=click.FloatRange(1, 86400), default=300, show_default=True, help="Seconds.")
def warm(kwargs_file: str | None, coordinator: str | None, timeout: float, **task: Any) -> Result:
    """Fill a pool ahead of its first task, and wait until its pods are ready.

    Run it where a worker runs: a pool serves only tasks with the same JARs, files and Airflow settings.
    """
    dry_run = DryRun.of(kwargs_file, coordinator, **task)
    dry_run.require_known_pod()
    dry_run.connect()
    request = dry_run.request(Purpose.WARM)
    if request.warm is None:
        hint = "Set it, or name a task whose override does with --dag-id and --task-id."
        raise LaunchError(Reason.INVALID_CONFIG, f"`warm_pods` is 0, so tasks would not use a pool. {hint}")
    filled = dry_run.launch(request, LaunchDeadline(timeout, origin="--timeout"))
    data = {
        "namespace": filled.namespace,
        "pool": names.pool_name(request.recipe.key),
        "ready": request.warm.pods,
    }
    return Result(data, filled.status.message or "")
