"""Tells a job when Airflow has recorded its success, which is after `execute` has returned."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk.listener import get_listener_manager


def after_success(ti: Any, action: Callable[[], object]) -> None:
    get_listener_manager().add_listener(_AfterSuccess(ti.id, action))


class _AfterSuccess:
    def __init__(self, ti_id: object, action: Callable[[], object]) -> None:
        self._ti_id = ti_id
        self._action = action

    @hookimpl
    def on_task_instance_success(self, task_instance: Any) -> None:
        # `airflow dags test` runs all tasks in one process.
        if task_instance.id == self._ti_id:
            self._action()
