"""What a `JvmOperator` is to run, as a value, so that nothing below the operator needs its class."""

from __future__ import annotations

from collections.abc import Container
from pathlib import Path
from typing import Any, NamedTuple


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
