"""Asks Airflow for the state on which a JVM's lifetime depends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jvmpods_coordinator.launch.lifetime import NO_ANSWER


def ask_state(get_task_states: Callable[..., Any], ti: Any) -> str | None:
    """`get_task_states` is that of Airflow's `RuntimeTaskInstance`, and `ti` has the task instance's ids.

    Never call this from a signal handler: the way to the supervisor has a lock.
    """
    index = None if ti.map_index is None or ti.map_index < 0 else ti.map_index
    try:
        runs = get_task_states(dag_id=ti.dag_id, run_ids=[ti.run_id], task_ids=[ti.task_id], map_index=index)
        states = runs.get(ti.run_id, {})
    except Exception:  # Each of Airflow's releases and components has its own.
        return NO_ANSWER
    state: str | None = states.get(ti.task_id if index is None else f"{ti.task_id}_{index}")
    return state
