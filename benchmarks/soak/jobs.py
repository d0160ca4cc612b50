"""The soak's jobs: a real JvmOperator for each, and the orders that SoakJob.java takes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from benchmarks.soak.leaks import new_secret
from devenv.java import compile_classes, write_jar
from devenv.probe.steps import Step

LOGGER = "soak"
"""Has each result that `post_execute` was given."""

_DAG = """
import logging
from pathlib import Path

from airflow.sdk import DAG
from jvmpods import JvmOperator

def check(context, result):
    logging.getLogger({logger!r}).warning(result)
    if Path(__file__).with_name(f"reject-{{context['ti'].id}}").exists():
        raise ValueError("The soak rejects this result")

with DAG("jobs"):
    JvmOperator(jar="job.jar", retries=100, post_execute=check, **{arguments!r})
"""
_OPERANDS = ("count", "prefix", "millis", "code")


class Jobs:
    def __init__(self, folder: Path, monitor_port: int) -> None:
        source = Path(__file__).with_name("SoakJob.java").read_text()
        write_jar(folder / "job.jar", compile_classes(source), "Main-Class: SoakJob\n")
        self._folder = folder
        self._port = monitor_port

    def define(self, task_id: str, *, durable: bool, deferrable: bool) -> dict[str, Any]:
        """Return the options of `Site.start`. The job needs a connection that is named as the task."""
        arguments = {
            "task_id": task_id,
            "durable": durable,
            "deferrable": deferrable,
            "args": [
                str(self._port),
                task_id,
                f"{{{{ conn.{task_id}.password }}}}",
                f"jdbc:postgresql://db/sales?user=etl&password={new_secret()}",
                {"user": "etl", "password": new_secret()},
            ],
            "properties": {"db.password": new_secret()},
            "env": {"CLIENT_SECRET": f"{new_secret()}\n{new_secret()}"},
        }
        (self._folder / f"{task_id}.py").write_text(_DAG.format(logger=LOGGER, arguments=arguments))
        return {"dag_id": "jobs", "bundle": self._folder, "dag_rel_path": f"{task_id}.py", "queue": "default"}

    def reject(self, try_id: str) -> None:
        (self._folder / f"reject-{try_id}").touch()


def orders(script: list[Step], stage: str) -> str:
    """Return the steps from that stage to the next."""
    start = next(index for index, step in enumerate(script) if step.get("stage") == stage)
    said = []
    for step in script[start + 1 :]:
        if step["op"] == "check_in":
            break
        said.append(" ".join([step["op"], *(str(step[name]) for name in _OPERANDS if name in step)]))
    return ";".join(said)
