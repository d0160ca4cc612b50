"""Finds a `JvmOperator` in a Dag file, for the command line."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import Any

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.version import airflow_series


def find_job(path: Path, dag_id: str | None, task_id: str | None) -> Any:
    """Without ids, the file's first. A mapped task is taken without the arguments that it expands."""
    if airflow_series() >= (3, 2):
        from airflow.dag_processing.dagbag import DagBag

        bag = DagBag(dag_folder=path.absolute(), safe_mode=False)
    else:
        from airflow.models import dagbag

        bag = vars(dagbag)["DagBag"](path.absolute(), include_examples=False, safe_mode=False)
    for error in bag.import_errors.values():
        raise LaunchError(Reason.INVALID_CONFIG, f"Cannot import {path}: {error}")
    jobs: dict[tuple[str, str], Any] = {
        (dag.dag_id, task.task_id): task
        for dag in bag.dags.values()
        for task in dag.tasks
        if hasattr(getattr(task, "operator_class", task), "launch_request")
    }
    for ids, task in jobs.items():
        if dag_id in (None, ids[0]) and task_id in (None, ids[1]):
            return _unmapped(task) if task.is_mapped else task
    listed = ", ".join(map(".".join, jobs)) or "none"
    raise LaunchError(Reason.INVALID_CONFIG, f"{path} has no such JvmOperator. It has: {listed}.")


def _unmapped(task: Any) -> Any:
    expanded = _expanded_names(task)
    if unknown := sorted(expanded & {"jar", "classpath", "main_class"}):
        message = f"The task expands {' and '.join(unknown)}, so only a run knows its pod."
        raise LaunchError(Reason.INVALID_CONFIG, message)
    # Every command has the same pod. Without one, the task would be taken to run its image's own.
    given: dict[str, Any] = {"command": ["expanded"]} if "command" in expanded else {}
    if hasattr(task, "op_kwargs_expand_input"):
        # The function is not called, but Airflow checks that it could be.
        parameters = inspect.signature(task.python_callable).parameters.values()
        named = (
            found.name for found in parameters if found.kind not in (found.VAR_POSITIONAL, found.VAR_KEYWORD)
        )
        given["op_kwargs"] = {name: None for name in named if name not in task.partial_kwargs["op_kwargs"]}
    try:
        return task.unmap(given)
    except ValueError as error:
        message = f"The task needs arguments that it expands, which only a run knows. {error}"
        raise LaunchError(Reason.INVALID_CONFIG, message) from None


def _expanded_names(task: Any) -> set[str]:
    """Those of `expand`, or of an `expand_kwargs` that is written out."""
    value = task.expand_input.value
    maps = value if isinstance(value, list) else [value]
    return {name for each in maps if isinstance(each, dict) for name in each}
