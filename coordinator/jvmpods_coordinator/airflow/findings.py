"""What `jvmpods check` finds out about one task, or about a file."""

from __future__ import annotations

from dataclasses import dataclass, field

from jvmpods_api.models import PodRecipe


@dataclass
class Findings:
    file: str
    dag_id: str | None = None
    task_id: str | None = None
    operator: str | None = None
    is_kpo: bool = False
    """Its faults then only keep it from moving."""
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    pods: list[tuple[str | None, PodRecipe]] = field(default_factory=list)
    """Each with its namespace, if it names one."""
