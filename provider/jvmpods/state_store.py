"""Reads our entries in Airflow's database. It stays light, since the scheduler asks at each Dag run's end."""

from __future__ import annotations

from typing import Any

from airflow.models import DagRun
from airflow.models.task_state_store import TaskStateStoreModel
from sqlalchemy import select
from sqlalchemy.orm import object_session

_PLACE = ("task_id", "region_id", "region_index")
if not hasattr(TaskStateStoreModel, "region_id"):  # Airflow 3.3
    _PLACE = ("task_id", "map_index")  # type: ignore[assignment]


def entries_of(ended: Any) -> list[tuple[Any, TaskStateStoreModel]]:
    """Takes a task instance or a Dag run, in Airflow's transaction. Pairs each row with its task."""
    if (session := object_session(ended)) is None:
        return []
    is_run = isinstance(ended, DagRun)
    where = {name: getattr(ended, name) for name in ("dag_id", "run_id", *(() if is_run else _PLACE))}
    ours = select(TaskStateStoreModel).filter_by(**where).where(TaskStateStoreModel.key.like("jvmpods.%"))
    if not (rows := list(session.scalars(ours))):
        return []
    instances = {_place(ti): ti for ti in (ended.get_task_instances(session=session) if is_run else [ended])}
    return [(instances[_place(row)], row) for row in rows if _place(row) in instances]


def _place(row: Any) -> tuple[object, ...]:
    return tuple(getattr(row, name) for name in _PLACE)
