"""Hears of each way in which a try ends, so that no JVM waits for a worker that will not come.

A task's process knows the outcome only after `execute`, and may fail before it. The scheduler and the API
server end tasks that have no process. Each process of Airflow imports this, so the rest is imported late.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from airflow.listeners import hookimpl

_actions: dict[object, list[Callable[[object], object]]] = {}
"""By task instance, since `airflow dags test` runs all of them in one process."""


def at_end_of_try(ti: Any, action: Callable[[object], object]) -> None:
    """The action is given the try's error, if there is one."""
    # Late, since Airflow 3.1 has neither a durable job nor this module.
    from airflow.sdk.listener import get_listener_manager

    _actions.setdefault(ti.id, []).append(action)
    get_listener_manager().add_listener(sys.modules[__name__])
    # Listeners come after the task's own callbacks, by which time the next try may have begun.
    ti.task.on_retry_callback = [_before_retry, *(ti.task.on_retry_callback or ())]


def run_actions(ti: Any, error: object = None) -> bool:
    """Return whether there were any."""
    actions = _actions.pop(ti.id, [])
    for action in actions:
        action(error)
    return bool(actions)


@hookimpl
def on_task_instance_success(task_instance: Any) -> None:
    _try_ended(task_instance, None)


@hookimpl
def on_task_instance_skipped(task_instance: Any) -> None:
    _try_ended(task_instance, None)


@hookimpl
def on_task_instance_failed(task_instance: Any, error: object) -> None:
    _try_ended(task_instance, error)


@hookimpl
def before_stopping() -> None:
    """A deferral has no hook of its own."""
    while _actions:
        for action in _actions.popitem()[1]:
            action(None)


@hookimpl
def on_dag_run_success(dag_run: Any) -> None:
    _sweep(dag_run)


@hookimpl
def on_dag_run_failed(dag_run: Any) -> None:
    _sweep(dag_run)


def _before_retry(context: Any) -> None:
    run_actions(context["ti"], context.get("exception"))


def _try_ended(ti: Any, error: object) -> None:
    if hasattr(ti, "__table__"):
        _sweep(ti)
    elif not run_actions(ti, error) and _may_have_left_a_jvm(ti):
        _stop_leftover(ti)


def _may_have_left_a_jvm(ti: Any) -> bool:
    """Any task may run a job, but only if its Dag has imported one of our operators."""
    return "jvmpods.base" in sys.modules and (ti.try_number > 1 or ti.state != "success")


def _stop_leftover(ti: Any) -> None:
    import structlog

    from jvmpods.cluster import clients_of
    from jvmpods_coordinator.airflow.leftovers import stop_leftover
    from jvmpods_coordinator.airflow.try_state import ask_state

    def state() -> str | None:
        # Airflow refuses the retry of a task that has been marked meanwhile.
        return ask_state(ti.get_task_states, ti) if ti.state == "up_for_retry" else str(ti.state.value)

    if (store := ti.get_template_context().get("task_state_store")) is not None:
        durable, log = getattr(ti.task, "durable", True), structlog.get_logger("jvmpods")
        stop_leftover(
            store, ti.try_number, state, log, retry_joins=durable, clients=lambda: clients_of(ti.task)
        )


def _sweep(row: Any) -> None:
    try:
        if find_spec("airflow.models.task_state_store"):  # From Airflow 3.3 on.
            from jvmpods.state_store import entries_of

            if entries := entries_of(row):
                from jvmpods.sweep import sweep

                sweep(entries)
    except Exception:  # It would keep the listeners of other plugins from being called.
        logging.getLogger("jvmpods").exception("Cannot look for JVMs that the task has left")
