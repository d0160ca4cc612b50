"""The targets, and the verdict on a result."""

from __future__ import annotations

from dataclasses import dataclass

from benchmarks.result import Result


@dataclass(frozen=True)
class Target:
    key: str
    name: str
    most: float
    other: str | None
    """The contender of whose figure `most` is a multiple. Without one, `most` is a limit."""
    parts: tuple[str, ...]
    """Those that measure it."""
    floor: str | None = None
    """The contender that does only what `name` cannot avoid."""

    def __str__(self) -> str:
        return f"{self.key} {self.name} / {self.other}" if self.other else f"{self.key} {self.name}"

    def measured(self, result: Result) -> float | None:
        if self.other:
            return ratio(result, self.key, self.name, self.other)
        return result.get(self.key, {}).get(self.name) or None

    def is_met(self, result: Result) -> bool:
        return (measured := self.measured(result)) is not None and measured <= self.most


TARGETS = [
    Target("start_ms", "warm", 0.25, "local", ("start",)),
    Target("start_ms", "warm_fresh_worker", 0.5, "local", ("start",)),
    Target("start_ms", "cold", 1.0, "local", ("start",), "launch_floor"),
    Target("start_ms", "cold_first", 1.25, "cold_floor", ("start",), "first_launch_floor"),
    Target("start_ms", "burst", 1.0, "burst_local", ("burst",)),
    Target("task_ms", "cold", 0.5, "pod_operator", ("start", "pod_operator")),
    Target("task_ms", "warm", 0.2, "pod_operator", ("start", "pod_operator")),
    Target("job_ms", "warm", 1.0, "bash", ("job",)),
    Target("job_ms", "cold", 0.3, "pod_operator", ("job",)),
    Target("call_ms", "pod", 1.15, "local", ("traffic",), "floor"),
    Target("xcom_ms", "pod", 1.15, "local", ("traffic",)),
    Target("bundle_ms", "sent", 2.0, "copy", ("bundle",), "floor"),
    Target("memory_mib", "sidecar", 30, None, ("traffic",)),
    Target("memory_mib", "stand_in", 30, None, ("traffic",)),
    Target("memory_kib_per_task", "one_jar", 200, None, ("scale",)),
    Target("memory_kib_per_task", "many_jars", 250, None, ("scale",)),
]


def ratio(result: Result, key: str, name: str, other: str) -> float | None:
    """Return None if a figure is absent, or is a 0, which nothing here can truly measure."""
    value, divisor = (result.get(key, {}).get(which) for which in (name, other))
    return value / divisor if value and divisor else None


def failures(result: Result) -> list[str]:
    found = [
        " ".join(filter(None, [failure["part"], failure["contender"]])) + f": {failure['error']}"
        for failure in result["failures"]
    ]
    return found if "minutes" in result else [*found, "The run was interrupted"]


def due(result: Result) -> list[Target]:
    """Return the targets whose parts the run was asked for."""
    return [target for target in TARGETS if set(target.parts) <= set(result["parts"])]


def verdict(result: Result) -> list[tuple[str, str]]:
    """Return `met`, `MISSED` or `FAILED` for each target and each failure, with what it is about."""
    lines = []
    for target in due(result):
        if (measured := target.measured(result)) is None:
            lines.append(("FAILED", f"{target}: not measured"))
        else:
            word = "met" if target.is_met(result) else "MISSED"
            lines.append((word, f"{target}: {measured:.3f}, at most {target.most}"))
    return lines + [("FAILED", failure) for failure in failures(result)]


def passed(result: Result) -> bool:
    return all(word == "met" for word, _ in verdict(result))
