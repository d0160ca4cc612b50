"""What a sidecar says of its pod: to the operator at each change, and to the worker at the end."""

from __future__ import annotations

from typing import TypedDict

from jvmpods_link.protocol.constants import NEVER_STARTED, Cause, Stage


class SidecarReport(TypedDict, total=False):
    stage: Stage
    used: bool
    """Whether a worker has been paired with it."""
    placesFiles: bool
    """Absent if it is too old for trees, contents, a working folder or a command."""
    bootSeconds: float | None
    classArchive: bool
    # Of a durable task.
    holder: int | None
    detachTimeout: float
    outputWaiting: bool
    hasOutput: bool
    """Whether any waits while no worker is there."""
    # Once the JVM has ended.
    code: int | None
    cause: Cause | None
    detail: str
    """The sidecar's words on the cause, or else an excerpt of what a JVM without a task has printed."""
    heapExhausted: bool
    drained: bool
    outputComplete: bool
    outputHeld: bool
    # To the worker alone.
    usage: dict[str, float]
    refusal: str
    """As `detail`, but it names the command's program."""
    optionsUnread: bool
    outlets: str
    """A job's `outlets.json`, in Base64."""


def without_output(report: SidecarReport) -> SidecarReport:
    """For the termination message, which anyone who can read the pod can read."""
    own_words = report["used"] or report.get("cause") in NEVER_STARTED
    return report if own_words else {**report, "detail": ""}
