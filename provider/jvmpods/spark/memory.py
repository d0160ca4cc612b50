"""Spark's sizes of memory, and the pod that holds a driver of such a size."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import Json
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.resources import limit_of

_SIZE = re.compile(r"([0-9]+)(?:([kmgt])b?)?", re.IGNORECASE)
_HEAPS = ("driver_memory", "executor_memory", "spark.driver.memory", "spark.executor.memory")
_OVERHEADS = (
    "spark.driver.memoryOverhead",
    "spark.driver.minMemoryOverhead",
    "spark.executor.memoryOverhead",
)
_FACTORS = ("spark.driver.memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor")
_DEFAULT_HEAP, _LEAST_HEAP, _LEAST_OVERHEAD = "1g", 450, "384m"
_JVM_FACTOR, _SCRIPT_FACTOR = 0.1, 0.4


def size_problems(arguments: Mapping[str, Any], conf: Mapping[str, Any]) -> Iterator[str]:
    given = {**conf, **arguments}
    for name in filter(given.__contains__, (*_HEAPS, *_OVERHEADS)):
        size = _SIZE.fullmatch(str(given[name]))
        if not size or (name in _HEAPS and not size[2]):
            yield f"{name} must be a whole number and one of Spark's units, such as 4g or 1500m."
        if name in _HEAPS and _mebibytes(given[name]) < _LEAST_HEAP:
            yield f"{name} is below the {_LEAST_HEAP}m that Spark needs. Raise it."
    for name in filter(conf.__contains__, _FACTORS):
        if not re.fullmatch(r"[0-9]*\.?[0-9]+", str(conf[name])):
            yield f"{name} must be a number, such as 0.2."


def driver_heap(given: Mapping[str, Any]) -> int | None:
    """In MiB, if the task chooses one."""
    size = given["driver_memory"] or (given["conf"] or {}).get("spark.driver.memory")
    return _mebibytes(size) if size else None


def driver_resources(given: Mapping[str, Any], container: Json, own: Json) -> Json:
    """Raise the container's memory to what Spark would give the driver's pod in cluster mode."""
    heap, conf = driver_heap(given), given["conf"] or {}
    needed = f"{_with_overhead(heap or _mebibytes(_DEFAULT_HEAP), conf, given['application'])}Mi"
    if (asked := limit_of(own, "memory")) and parse_quantity(asked) < parse_quantity(needed):
        raise LaunchError(
            Reason.INVALID_CONFIG,
            f"The driver needs {needed} with Spark's overhead, and `resources` limits it to {asked}. Leave "
            "that out, or lower `driver_memory`.",
        )

    def raised(kind: str) -> Json:
        present = ((container.get("resources") or {}).get(kind) or {}).get("memory") or 0
        return {kind: {"memory": needed}} if parse_quantity(str(present)) < parse_quantity(needed) else {}

    # With no heap of the task's, the image's spark-defaults.conf may choose one that no limit of ours fits.
    limited = heap or limit_of(container, "memory")
    return {**raised("requests"), **(raised("limits") if limited else {})}


def _with_overhead(heap: int, conf: Mapping[str, Any], application: str) -> int:
    if "spark.driver.memoryOverhead" in conf:
        return heap + _mebibytes(conf["spark.driver.memoryOverhead"])
    usual = _SCRIPT_FACTOR if application.lower().endswith((".py", ".r")) else _JVM_FACTOR
    factor = next((float(conf[name]) for name in _FACTORS if name in conf), usual)
    least = _mebibytes(conf.get("spark.driver.minMemoryOverhead", _LEAST_OVERHEAD))
    return heap + max(int(heap * factor), least)


def _mebibytes(size: object) -> int:
    number, unit = _SIZE.findall(str(size))[0]
    return (int(number) << 10 * "kmgt".index(unit.lower() or "m")) >> 10
