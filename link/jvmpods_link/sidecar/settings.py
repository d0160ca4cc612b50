"""What the operator tells a sidecar, as its first argument."""

from __future__ import annotations

from typing import TypedDict


class Settings(TypedDict):
    relayUrl: str
    startupTimeout: float
    reconnectTimeout: float
    terminationGrace: float
    job: bool
    wrapperWords: int
    """How many of the task container's arguments come before java: those of the kwarg `entrypoint`."""
    runsJar: bool
    memoryLimited: bool
    secretOptions: bool
    """Whether JAVA_TOOL_OPTIONS and its like may hold what Airflow cannot mask."""
    preload: bool
    pooled: bool
    classArchive: str | None
    linkedPaths: list[str]
    """What the classpath's manifests named when the recipe's latest archive was made."""
