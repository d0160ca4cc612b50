"""What the task log says of the memory and CPU that a task has used, and of a size that is far off."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping

from jvmpods_api.models import Instance, Json, PodRecipe
from jvmpods_api.pod.template import task_container
from jvmpods_link.protocol.constants import DEFAULT_HEAP_VARIABLE
from jvmpods_link.proxy.values import ExitReport

_MIB = 2**20
_NEAR_LIMIT, _FAR_BELOW_LIMIT = 0.9, 0.25
_LEAST_LIMIT, _LEAST_SAVING = 256 * _MIB, 512 * _MIB
_THROTTLED_SHARE, _THROTTLED_SECONDS = 0.25, 10
"""Any JVM with a CPU limit is throttled for a moment as it boots."""

Usage = Mapping[str, float]


def usage_report(report: ExitReport, recipe: PodRecipe, instance: Instance | None) -> Iterator[str]:
    """The report has only the figures that the node and the JVM have told."""
    usage = report.usage
    if figures := [*_memory(usage), *_heap(usage), *_cpu(usage)]:
        yield f"Usage: {'; '.join(figures)}"
    # A task that ended early, or for lack of heap, says nothing of how little it needs.
    memory = _better_memory(usage, finished=report.clean)
    cpu = _better_cpu(usage)
    if instance is None or not (memory or cpu):
        return
    reasons, resources = [], dict[str, Json]()
    if memory:
        reasons.append(memory[0] + ("" if _has_default_heap(recipe) else " A heap that you set must fit it."))
        resources = {"requests": {"memory": memory[1]}, "limits": {"memory": memory[1]}}
    if cpu:
        reasons.append("The CPU limit held the task back.")
        resources.setdefault("limits", {})["cpu"] = cpu
    yield f"{' '.join(reasons)} {_to_paste(resources, recipe, instance)}"


def _memory(usage: Usage) -> Iterator[str]:
    if peak := usage.get("memoryPeak"):
        limit, cache = usage.get("memoryLimit"), usage.get("fileCache", 0)
        against = f" of {_mib(limit)} ({peak / limit:.0%})" if limit else ", with no limit"
        cached = f", which counts file cache ({_mib(cache)} at the end)" if cache >= peak / 10 else ""
        yield f"peak memory {_mib(peak)}{against}{cached}"


def _heap(usage: Usage) -> Iterator[str]:
    if "heapPeak" in usage:
        bound = "" if "heapAtExit" in usage else "at least "
        kept = f" (up to {_mib(usage['heapAfterGc'])} after a collection)" if "heapAfterGc" in usage else ""
        yield f"peak heap {bound}{_mib(usage['heapPeak'])}{kept}"


def _cpu(usage: Usage) -> Iterator[str]:
    if "cpuSeconds" in usage:
        yield f"CPU time {usage['cpuSeconds']:.1f} s"
    if (limit := _cpu_limit(usage)) and "throttledSeconds" in usage:
        yield (
            f"throttled for {usage['throttledSeconds']:.1f} s, in {_throttled_share(usage):.0%} of periods, "
            f"at a limit of {limit:g} CPU"
        )


def _cpu_limit(usage: Usage) -> float:
    return usage.get("cpuQuota", 0) / usage["cpuPeriod"] if usage.get("cpuPeriod") else 0


def _throttled_share(usage: Usage) -> float:
    return usage.get("throttledPeriods", 0) / (usage.get("periods") or 1)


def _better_memory(usage: Usage, *, finished: bool) -> tuple[str, str] | None:
    peak, limit = usage.get("memoryPeak"), usage.get("memoryLimit")
    if not (peak and limit):
        return None
    # The kernel fills spare memory with file cache, and gives that up before it kills anything.
    if peak - usage.get("fileCache", 0) >= limit * _NEAR_LIMIT:
        return "The task came close to its memory limit.", _quantity(limit * 1.5)
    enough = max(2 * peak, _LEAST_LIMIT)
    if finished and peak <= limit * _FAR_BELOW_LIMIT and limit - enough >= _LEAST_SAVING:
        return "If this run was typical, a much lower memory limit would do.", _quantity(enough)
    return None


def _better_cpu(usage: Usage) -> str | None:
    heavy = (
        _throttled_share(usage) >= _THROTTLED_SHARE and usage.get("throttledSeconds", 0) >= _THROTTLED_SECONDS
    )
    return f"{round(_cpu_limit(usage) * 2000)}m" if heavy and _cpu_limit(usage) else None


def _has_default_heap(recipe: PodRecipe) -> bool:
    return any(
        entry["name"] == DEFAULT_HEAP_VARIABLE for entry in task_container(recipe.template).get("env") or []
    )


def _to_paste(resources: Json, recipe: PodRecipe, instance: Instance) -> str:
    if recipe.job:
        return f"Merge this into the operator's arguments:\nresources={json.dumps(resources)}"
    match = json.dumps({"dag_id": instance.dag_id, "task_id": instance.task_id}, ensure_ascii=False)
    return (
        "Add this to jvmpods.yaml in the Dag bundle:\n"
        f"overrides:\n  - match: {match}\n    resources: {json.dumps(resources)}"
    )


def _quantity(size: float) -> str:
    return f"{math.ceil(size / (64 * _MIB)) * 64}Mi"


def _mib(size: float) -> str:
    return f"{math.ceil(size / _MIB):,} MiB"
