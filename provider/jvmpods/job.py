"""What one of our operators is to run, as a value, so that nothing below the operator needs its class."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class ClusterChoice(NamedTuple):
    """A task's own word on its cluster. What it leaves open is the coordinator's."""

    conn_id: str | None = None
    conn_is_optional: bool = False
    """A connection that does not exist then names no cluster."""
    in_cluster: bool | None = None
    config_file: str | None = None
    context: str | None = None


class Job(NamedTuple):
    dag_id: str
    task_id: str
    queue: str
    dag_folder: Path
    """Relative paths start here."""
    coordinator: str | None
    jar: str | None
    classpath: str | list[str] | None
    main_class: str | None
    command: Any
    args: Any
    properties: Any
    env: Any
    file_contents: Any
    working_dir: str | None
    jar_conn_id: str | None
    registry_conn_id: str | None
    pod_kwargs: dict[str, Any]
    deferrable: bool | None
    skip_on_exit_code: Container[int] | None
    do_xcom_push: bool
    cluster: ClusterChoice = ClusterChoice()
    fail_on_exit_code: Container[int] | None = None
    logging_interval: float | None = 300
    """Seconds between the resumes that log a deferred job's new output. With None there are none."""
    links: Any = None
    expands_variables: bool = False
    """Whether `$(NAME)` and `$$` in `command`, `args` and `env` mean what they do in a container's."""
    try_env: Mapping[str, str] = {}
    """Variables of a command that differ from try to try, and so do not keep a later one from joining."""
    pod_metadata: Mapping[str, Mapping[str, str]] = {}
    """The `labels` and `annotations` that the pod gains with its task. They split no pool."""
    keep_pod: str | None = None
    """One of `KeepPod`."""
    container_logs: Sequence[str] = ()
    """The pod's other containers, of either kind, whose output goes to the task log."""
    spark_driver: bool = False
    as_written: bool = False
    """Whether the pod is the operator's alone: no other layer of kwargs, default request or heap applies."""
    name_hint: str | None = None
    """What the names of its JvmTask and a cold pod begin with, instead of the task's id."""
    format_output: Callable[[str], str | None] | None = None
    """Makes the text of a record from the job's masked output. With None from it, the output is not shown."""
    awaited_containers: Sequence[str] = ()
    """The pod's other containers that must also end, and succeed."""
    final_kwargs: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None
    """Given the pod template that all layers make, returns kwargs of a pod to lay over those."""
