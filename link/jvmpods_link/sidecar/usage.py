"""What the task container has used, as far as its cgroup's files and the JVM's GC log tell."""

from __future__ import annotations

import contextlib
import os
import re

from jvmpods_link.transport.poller import Poller

_CGROUP_FIGURES = {
    # A file, with the key of its line if it has several: the figure, and the file's units in one of ours.
    "memory.peak": ("memoryPeak", 1),
    "memory.max": ("memoryLimit", 1),
    "memory.stat file": ("fileCache", 1),
    "cpu.stat usage_usec": ("cpuSeconds", 10**6),
    "cpu.stat nr_periods": ("periods", 1),
    "cpu.stat nr_throttled": ("throttledPeriods", 1),
    "cpu.stat throttled_usec": ("throttledSeconds", 10**6),
    # cgroup v1
    "memory.max_usage_in_bytes": ("memoryPeak", 1),
    "memory.limit_in_bytes": ("memoryLimit", 1),
    "memory.stat cache": ("fileCache", 1),
    "cpuacct.usage": ("cpuSeconds", 10**9),
    "cpu.stat throttled_time": ("throttledSeconds", 10**9),
    "cpu.cfs_quota_us": ("cpuQuota", 1),
    "cpu.cfs_period_us": ("cpuPeriod", 1),
}
_CGROUPS = {
    "": ("memory.peak", "memory.max", "memory.stat", "cpu.stat", "cpu.max"),
    "memory": ("memory.max_usage_in_bytes", "memory.limit_in_bytes", "memory.stat"),
    "cpu": ("cpu.stat", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    "cpuacct": ("cpuacct.usage",),
}
CGROUP_FILES = [
    os.path.join("/sys/fs/cgroup", folder, name)
    for folder, names in _CGROUPS.items()
    for name in ("cgroup.procs", *names)
]
_UNLIMITED = 2**62
"""cgroup v1 gives a huge number where v2 says max."""
_SIZE = rb"(\d{1,15})([BKMG])"
_COLLECTION = rb"GC\(\d+\) .* " + _SIZE + rb"(?:\(\d+%\))?->" + _SIZE
_AT_EXIT = rb"(?! *(?:Metaspace|class space)).*?(?: used " + _SIZE + rb"|committed, " + _SIZE + rb" used)"


class Usage:
    def __init__(self, gc_log: int) -> None:
        self.has_gc_log = False
        self._gc_log = gc_log
        self._unfinished = b""
        self._figures: dict[str, float] = {}
        self._heap_at_exit: int | None = None

    def watch(self, poller: Poller) -> None:
        """Whatever the link's window says: a full FIFO would hold up the JVM's collector."""
        poller.on_readable(self._gc_log, self._read_gc_log)

    def forget_jvm(self) -> None:
        """A job may get a second one."""
        self._read_gc_log()
        self.has_gc_log, self._heap_at_exit = False, None
        self._figures = {name: value for name, value in self._figures.items() if "heap" not in name}

    def take_cgroup(self, files: dict[str, str]) -> None:
        """`files` are `CGROUP_FILES`, as a container's PID 1 sees them."""
        for path, text in files.items():
            folder, name = os.path.split(path)
            # It is this container's own if it has PID 1, and no process from outside, which shows as 0.
            members = files[f"{folder}/cgroup.procs"].split()
            if "1" in members and "0" not in members:
                for line in text.splitlines():
                    self._take_cgroup_line(f"{name} {line}")

    def totals(self) -> dict[str, float]:
        """In bytes and seconds. Without `heapAtExit`, the heap may have grown past `heapPeak` unseen."""
        self._read_gc_log()
        return dict(self._figures)

    def _take_cgroup_line(self, line: str) -> None:
        key, _, value = line.rpartition(" ")
        if key.startswith("cpu.max "):
            self._take_cgroup_line(key.replace("cpu.max", "cpu.cfs_quota_us"))
            key = "cpu.cfs_period_us"
        if key in _CGROUP_FIGURES and value.isdecimal() and len(value) < 20 and int(value) < _UNLIMITED:
            name, units = _CGROUP_FIGURES[key]
            self._figures[name] = int(value) / units

    def _read_gc_log(self) -> None:
        with contextlib.suppress(BlockingIOError):
            *lines, self._unfinished = (self._unfinished[-1024:] + os.read(self._gc_log, 2**16)).split(b"\n")
            for line in lines:
                self._take_gc_line(line[:1024])

    def _take_gc_line(self, line: bytes) -> None:
        if collection := re.match(_COLLECTION, line):
            self._raise("heapPeak", _bytes(*collection.group(1, 2)))
            self._raise("heapAfterGc", _bytes(*collection.group(3, 4)))
        elif line.startswith(b"Using "):
            self.has_gc_log, self._heap_at_exit = True, None
        elif line.strip() == b"Heap":
            self._heap_at_exit = 0
        elif self._heap_at_exit is not None and (generation := re.match(_AT_EXIT, line)):
            self._heap_at_exit += _bytes(*filter(None, generation.groups()))
            self._figures["heapAtExit"] = self._heap_at_exit
            self._raise("heapPeak", self._heap_at_exit)

    def _raise(self, name: str, value: int) -> None:
        self._figures[name] = max(self._figures.get(name, 0), value)


def _bytes(number: bytes, unit: bytes) -> int:
    return int(number) << 10 * b"BKMG".index(unit)
