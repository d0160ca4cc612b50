"""Fetches the output of a JVM that ended before it had its task. No Kubernetes object holds it."""

from __future__ import annotations

import contextlib

from jvmpods_api.reasons import Diagnosis
from jvmpods_coordinator.launch.task import JvmTask
from jvmpods_coordinator.launch.task_log import INCOMPLETE, TaskLog
from jvmpods_link.protocol.messages import Channel, Data
from jvmpods_link.proxy.values import ExitReport, LinkConfig
from jvmpods_link.proxy.worker_link import WorkerLink
from jvmpods_link.sidecar.excerpt import Excerpt

_LINK_TIMEOUT = 15.0


def with_boot_output(diagnosis: Diagnosis, task: JvmTask, log: TaskLog | None) -> Diagnosis:
    """The log gets all of it. The result quotes an excerpt, so it must not go into a release."""
    reports: list[ExitReport] = []
    excerpt = Excerpt()

    def take(record: Data) -> None:
        if log:
            log.write(record)
        if record.channel in (Channel.STDOUT, Channel.STDERR):
            excerpt.add(record.payload)
        elif record.channel is Channel.EXIT:
            reports.append(ExitReport.decode(record.payload))

    config = LinkConfig(task.relay.url, task.relay.ca, task.reference, task.secret, _LINK_TIMEOUT)
    with contextlib.closing(WorkerLink(config, lambda reached: None)) as link:
        # Not `link.loss`: the task's status is final already.
        while not reports and link.driver.apart_for < _LINK_TIMEOUT:
            link.wait()
            link.driver.deliver({}, take)
    if log:
        log.flush()
        if not (reports and reports[0].output_complete):
            log.own.warning(f"{INCOMPLETE}: the pod did not deliver all that the JVM wrote as it started.")
    if not (output := excerpt.text()):
        return diagnosis
    # First, since Airflow keeps only the start of a retry's reason.
    thrown = f"`main` threw {excerpt.thrown.rstrip('.')}. " if excerpt.thrown else ""
    return Diagnosis(diagnosis.reason, f"{thrown}{diagnosis.message} Its output:\n{output}")
