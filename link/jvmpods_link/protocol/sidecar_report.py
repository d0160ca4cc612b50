"""What a sidecar says of its pod: to the operator at each change, and to the worker at the end."""

from __future__ import annotations

from typing import TypedDict

from jvmpods_link.protocol.constants import Cause, Stage


class SidecarReport(TypedDict, total=False):
    stage: Stage
    used: bool
    """Whether a worker has been paired with it."""
    bootSeconds: float | None
    classArchive: bool
    # Of a durable task.
    holder: int | None
    detachTimeout: float
    outputWaiting: bool
    # Once the JVM has ended.
    code: int | None
    cause: Cause | None
    detail: str
    heapExhausted: bool
    drained: bool
    outputComplete: bool
    outputHeld: bool
    usage: dict[str, float]
