"""Which process used how much CPU between two moments that are known only afterwards."""

from __future__ import annotations

import bisect
import contextlib
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import psutil

_INTERVAL = 0.02
_PROGRAMS = {
    "kube-apiserver": "api_server",
    "etcd": "etcd",
    "kube-scheduler": "scheduler",
    "kube-controller-manager": "controller_manager",
    "devenv.node": "node",
}
_MACHINE = 0

Reading = tuple[float, dict[int, float]]
"""A time, and the CPU seconds so far by process id, with the whole machine's under 0."""


def cluster_processes() -> dict[int, str]:
    """Those of an embedded cluster that this process has started."""
    return {
        child.pid: name
        for child in psutil.Process().children()
        for word in child.cmdline()[:3]
        if (name := _PROGRAMS.get(os.path.basename(word)))
    }


@contextlib.contextmanager
def recording(pids: Sequence[int]) -> Iterator[list[Reading]]:
    readings, done = [_read(pids)], threading.Event()

    def record() -> None:
        while not done.wait(_INTERVAL):
            readings.append(_read(pids))
        readings.append(_read(pids))

    with ThreadPoolExecutor(1) as threads:
        recorder = threads.submit(record)
        try:
            yield readings
        finally:
            done.set()
    recorder.result()


def spent(
    readings: Sequence[Reading], names: Mapping[int, str], began: float, ended: float
) -> dict[str, float]:
    """Return seconds by name. `rest` is what the machine spent on anything else."""
    before, after = _at(readings, began), _at(readings, ended)
    used = dict.fromkeys(names.values(), 0.0)
    for pid, name in names.items():
        used[name] += after[pid] - before[pid]
    total = after[_MACHINE] - before[_MACHINE]
    return {**used, "rest": total - sum(used.values()), "total": total}


def busy_and_stolen() -> tuple[float, float]:
    """The machine's CPU seconds so far, and those that it had work for but its hypervisor withheld."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq, times.steal


def stolen_since(before: tuple[float, float]) -> float:
    """As a share of all the CPU time that the machine wanted."""
    busy, stolen = (now - then for now, then in zip(busy_and_stolen(), before, strict=True))
    return round(stolen / (busy + stolen), 3)


def _at(readings: Sequence[Reading], moment: float) -> dict[int, float]:
    index = bisect.bisect([when for when, _ in readings], moment)
    if not 0 < index < len(readings):
        raise ValueError(f"The CPU was not being recorded at {moment}")
    (early, before), (late, after) = readings[index - 1 : index + 1]
    share = (moment - early) / (late - early)
    return {pid: before[pid] + share * (after[pid] - before[pid]) for pid in before}


def _read(pids: Sequence[int]) -> Reading:
    busy, _ = busy_and_stolen()
    # The id that clock_getcpuclockid(3) gives. It counts nanoseconds, where /proc counts ticks of 10 ms.
    seconds = {pid: time.clock_gettime(~pid << 3 | 2) for pid in pids}
    seconds[_MACHINE] = busy
    return time.time(), seconds
