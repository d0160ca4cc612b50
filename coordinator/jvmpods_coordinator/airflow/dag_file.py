"""Finds and imports Dag files for the command line, as Airflow does, but with no database."""

from __future__ import annotations

import importlib
import itertools
import sys
from pathlib import Path
from typing import Any, NamedTuple

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.unknowns import Foreseen, expansions, foresee
from jvmpods_coordinator.airflow.version import airflow_series


class Imported(NamedTuple):
    tasks: list[Any]
    """As cluster policies have left them."""
    errors: list[str]
    warnings: list[str]


def dag_files(folder: Path) -> tuple[list[str], dict[str, str]]:
    """Those in Python that `.airflowignore` and safe mode leave, and the error of each unreadable one."""
    from jvmpods_coordinator.airflow.compat import conf

    safe_mode = conf.getboolean("core", "dag_discovery_safe_mode")
    if airflow_series() < (3, 4):
        found, errors = (
            importlib.import_module("airflow.utils.file").list_py_file_paths(folder, safe_mode),
            {},
        )
    else:
        bag = _empty_bag(folder)
        found, errors = (
            [repr(each) for _, each in bag._find_definitions(folder, safe_mode=safe_mode)],
            bag.import_errors,
        )
    return sorted(file for file in found if not file.lower().endswith(".jar")), errors


def import_file(file: str, root: Path, *, safe_mode: bool = True) -> Imported:
    if str(root) not in sys.path:
        sys.path.append(str(root))
    bag = _empty_bag(root)
    bag.process_file(file, safe_mode=safe_mode)
    return Imported(
        [task for dag in bag.dags.values() for task in dag.tasks],
        list(bag.import_errors.values()),
        [warning for each in bag.captured_warnings.values() for warning in each],
    )


def _empty_bag(root: Path) -> Any:
    module = "airflow.dag_processing.dagbag" if airflow_series() >= (3, 2) else "airflow.models.dagbag"
    return importlib.import_module(module).DagBag(root, collect_dags=False, bundle_path=root)


def class_of(task: Any) -> type:
    found: type = task.operator_class if task.is_mapped else type(task)
    return found


def is_ours(task: Any) -> bool:
    return hasattr(class_of(task), "launch_request")


def find_job(path: Path, root: Path, dag_id: str | None, task_id: str | None, map_index: int) -> Foreseen:
    """Without ids, the file's first. `map_index` chooses among expanded arguments that are written out."""
    tasks, errors, _ = import_file(str(path.absolute()), root.absolute(), safe_mode=False)
    for error in errors:
        raise LaunchError(Reason.INVALID_CONFIG, f"Cannot import {path}: {error}")
    jobs = {(task.dag_id, task.task_id): task for task in tasks if is_ours(task)}
    for ids, task in jobs.items():
        if dag_id in (None, ids[0]) and task_id in (None, ids[1]):
            for expanded in reversed(list(itertools.islice(expansions(task), max(map_index, 0) + 1))):
                return foresee(task, expanded)
            raise LaunchError(Reason.INVALID_CONFIG, "The task expands an empty list, so it has no pod.")
    listed = ", ".join(map(".".join, jobs)) or "none"
    raise LaunchError(Reason.INVALID_CONFIG, f"{path} has no such task of jvmpods. It has: {listed}.")
