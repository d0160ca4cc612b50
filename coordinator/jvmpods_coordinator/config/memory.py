"""A heap that suits the memory limit, unless the user has chosen one."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import Json
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.kwargs import PodKwargs
from jvmpods_coordinator.config.resources import limit_of

_HEAP_PERCENT = 70
_HEAP_FLAGS = ("-Xmx", "-mx", "-XX:MaxRAM", "-XX:MaxHeapSize", "-XX:+AggressiveHeap")
_AT_MOST = "-Xmx|-mx|-XX:MaxHeapSize="
_AT_LEAST = ("-Xms|-ms|-XX:InitialHeapSize=", "-XX:MinHeapSize=", "-XX:SoftMaxHeapSize=")
_FLAGS_FILE = "-XX:Flags="
_OPTIONS_FILE = re.compile(rf"(?P<kind>@(?!@)|-XX:VMOptionsFile=|{_FLAGS_FILE})(?P<path>.+)")

ReadFile = Callable[[str], str | None]
"""Returns the text that the pod will have at a path, if the worker knows it."""


def default_heap(
    container: Json, settings: PodKwargs, read: ReadFile, warn: Callable[[str], object], *, is_command: bool
) -> str | None:
    """Return a flag to put first. By itself the JVM would take a quarter of the limit."""
    if (limit := limit_of(container, "memory")) is None:
        return None
    flags = [flag for flag, _ in _flags(container, settings, read)]
    size = parse_quantity(limit)
    if _size(flags, _AT_MOST) >= size:
        warn(
            f"The maximum heap cannot fit the memory limit of {limit}, since a JVM needs more than its heap. "
            f"Lower -Xmx, or leave it out to get {_HEAP_PERCENT}% of the limit."
        )
    # The JVM reads a file of flags before its command line, so any default would beat that file.
    if any(flag.startswith((*_HEAP_FLAGS, _FLAGS_FILE)) for flag in flags):
        return None
    share = int(size * Decimal(_HEAP_PERCENT) / 100) // 2**20
    heap = max(share, *(-(-_size(flags, prefix) // 2**20) for prefix in _AT_LEAST))
    if heap < 8:
        message = f"A memory limit of {limit} is too small for a JVM. Give it a unit, as in 512Mi or 2Gi."
        raise LaunchError(Reason.INVALID_CONFIG, message)
    if is_command or settings.entrypoint or any(map(_OPTIONS_FILE.fullmatch, flags)):
        # Each may choose a heap out of our sight. This yields to any -Xmx, and to a later percentage.
        return f"-XX:MaxRAMPercentage={_HEAP_PERCENT}"
    return f"-Xmx{heap}m"


def chosen_heap(container: Json, settings: PodKwargs, read: ReadFile) -> tuple[str, str] | None:
    """The user's flag for the heap, if the worker can see one, and the kwarg or variable that has it."""
    flags = [found for found in _flags(container, settings, read) if found[0].startswith(_HEAP_FLAGS)]
    # A size beats a share of the limit, whichever comes last.
    return next(reversed([found for found in flags if is_fixed_size(found[0])] or flags), None)


def is_fixed_size(flag: str) -> bool:
    return flag.startswith((*_AT_MOST.split("|"), "-XX:MaxRAM="))


def _flags(container: Json, settings: PodKwargs, read: ReadFile) -> Iterator[tuple[str, str]]:
    """In the order in which the JVM reads them."""
    values = {entry["name"]: str(entry.get("value") or "") for entry in container.get("env") or []}
    for place in ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "jvm_args", "_JAVA_OPTIONS"):
        given = settings.jvm_args if place == "jvm_args" else values.get(place, "").split()
        yield from ((flag, place) for flag in _expand(given, read))


def _expand(flags: Iterable[str], read: ReadFile, within: tuple[str, ...] = ()) -> Iterator[str]:
    """Put each file's options in its place. The name of one that cannot be read here stays."""
    for flag in flags:
        named = _OPTIONS_FILE.fullmatch(flag)
        if named is None or flag in within or (text := read(named["path"])) is None:
            yield flag
            continue
        try:
            message = shlex.split(text, comments=True)
        except ValueError:
            yield flag
            continue
        if named["kind"] == _FLAGS_FILE:
            message = [f"-XX:{word}" for word in message]
        yield from _expand(message, read, (*within, flag))


def _size(flags: list[str], prefix: str) -> int:
    """In bytes, from the last flag with that prefix, or 0."""
    matches = [match for flag in flags if (match := re.fullmatch(rf"(?:{prefix})(\d+)([kmgtKMGT]?)", flag))]
    return int(matches[-1][1]) << 10 * " kmgt".index(matches[-1][2].lower() or " ") if matches else 0
