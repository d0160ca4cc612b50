"""A pod's other containers: copies their output to the task log, and waits for their end."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Collection
from urllib.parse import urlencode

from jvmpods_api.pod.template import containers
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_coordinator.launch.task import JvmTask
from jvmpods_coordinator.launch.task_log import TaskLog
from jvmpods_link.protocol.constants import CONTAINER_LOG_PATH, Role
from jvmpods_link.transport.http_client import Client
from jvmpods_link.transport.relay_address import Refused

_QUOTED_LINES, _LONGEST_QUOTED_LINE = 5, 600
_LONGEST_PAUSE = 1.0
_LARGEST_LOG = 16 * 1024 * 1024
"""More than a kubelet keeps by default."""


def with_init_output(diagnosis: Diagnosis, task: JvmTask, log: TaskLog) -> Diagnosis:
    """The result quotes the failed container, so it must not go into a release."""
    last = [line for line in _copy(task, log, None) if line.strip()][-_QUOTED_LINES:]
    # Never cut, since half a secret would not be masked.
    quoted = "\n".join(line if len(line) <= _LONGEST_QUOTED_LINE else "[...]" for line in last)
    return (
        Diagnosis(diagnosis.reason, f"{diagnosis.message} Its output ends:\n{quoted}") if last else diagnosis
    )


def log_containers(task: JvmTask, log: TaskLog, names: Collection[str], *, init: bool) -> None:
    """Either those that end before the job starts, or those that run beside it."""
    if not names:
        return
    template = task.spec.pod.template
    initial = template["spec"].get("initContainers") or []
    for container in containers(template):
        ends_first = container in initial and container.get("restartPolicy") != "Always"
        if container["name"] in names and ends_first == init:
            _copy(task, log, container["name"])


def await_containers(
    task: JvmTask, log: TaskLog, names: Collection[str], is_cancelled: Callable[[], bool]
) -> Diagnosis | None:
    """Wait until each has ended, and say what is wrong if one has not ended well."""
    problems = [_await(task, log, name, is_cancelled) for name in names]
    return next(filter(None, problems), None)


def _await(task: JvmTask, log: TaskLog, name: str, is_cancelled: Callable[[], bool]) -> Diagnosis | None:
    what, path = f"container {name} of {task.pod}", f"{CONTAINER_LOG_PATH}/exit-code?container={name}"
    log.own.info(f"The job has ended. Waiting for the {what} to end too.")
    heard_at, pause = time.monotonic(), 0.05
    with Client(task.address(Role.LAUNCHER)) as relay:
        while not is_cancelled():
            try:
                code, heard_at = json.loads(relay.request("GET", path).read()), time.monotonic()
            except OSError as error:
                if isinstance(error, Refused) and error.status in (409, 410):
                    return Diagnosis(Reason.POD_LOST, f"The {what} was lost before it ended: {error}.")
                if time.monotonic() - heard_at > task.spec.pod.reconnect_timeout_seconds:
                    return Diagnosis(Reason.LINK_LOST, f"Cannot learn how the {what} ends: {error}.")
            else:
                if code is not None:
                    failure = Diagnosis(Reason.CONTAINER_FAILED, f"The {what} exited with code {code}.")
                    return failure if code else None
            time.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
    return Diagnosis(Reason.CANCELLED, f"Airflow ended the task before the {what} had ended.")


def _copy(task: JvmTask, log: TaskLog, name: str | None) -> list[str]:
    """Return the lines. A failure is only a warning."""
    output, problem = bytearray(), ""
    try:
        with Client(task.address(Role.LAUNCHER)) as relay:
            response = relay.request("GET", f"{CONTAINER_LOG_PATH}?{urlencode({'container': name or ''})}")
            name = response.headers["Container"]
            for block in response.blocks():
                output += block
                if len(output) > _LARGEST_LOG:
                    problem = f"it is past the limit of {_LARGEST_LOG // 2**20} MiB"
                    break
    except OSError as error:
        problem = str(error)
    *lines, rest = bytes(output).split(b"\n")
    # A line that was cut could end in the first half of a secret.
    whole = [*lines, rest] if rest and not problem else lines
    logged = [log.other_container(str(name), line) for line in whole]
    if problem:
        what = f"the container {name}" if name else "the init container"
        log.own.warning(f"The output of {what} of {task.pod} is missing or incomplete: {problem}.")
    return logged
