"""Many tasks at once through one operator. None ends until all are paired."""

from __future__ import annotations

import asyncio
import resource
import time

from benchmarks.measure import peak_mib
from benchmarks.simulated_tasks import TIMEOUT, SimulatedTasks, cpu_seconds, operator_process
from devenv.cluster import Cluster
from devenv.release import WITH_ARCHIVES, Release, temporary_release
from devenv.waiting import wait_for
from jvmpods_api import names
from jvmpods_api.kube.resources import Resource


def measure(cluster: Cluster, count: int, jars: int = 1) -> dict[str, float]:
    """Raise if a task is lost or not all were paired at once. A new operator makes the peak its own."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with temporary_release(cluster, WITH_ARCHIVES) as release:
        operator = operator_process(release)
        calls, idle, cpu = _calls(release), peak_mib(operator.pid), cpu_seconds(operator)
        began = time.monotonic()
        paired = asyncio.run(_run(release, count, jars))
        wait_for(lambda: _all_gone(release), "the clean-up", TIMEOUT)
        peak = peak_mib(operator.pid)
        return {
            "lost": 0,
            "paired_at_once": paired,
            "ms_per_task": round((time.monotonic() - began) * 1000 / count, 1),
            "operator_cpu_ms_per_task": round((cpu_seconds(operator) - cpu) * 1000 / count, 1),
            "api_calls_per_task": round((_calls(release) - calls) / count, 1),
            "kib_per_task": round((peak - idle) * 1024 / count),
            "operator_mib": round(peak),
        }


async def _run(release: Release, count: int, jars: int) -> float:
    """The first task that is lost ends the run with its error."""
    async with SimulatedTasks(release, jars) as tasks, asyncio.timeout(TIMEOUT):
        pairs = await asyncio.gather(*map(tasks.start, range(count)))
        paired = (await asyncio.to_thread(release.metrics))['jvmpods_relay_links{role="stand-in"}']
        if paired != count:
            raise RuntimeError(f"Only {paired:g} of {count} tasks were paired at once")
        await asyncio.gather(*(tasks.finish(*pair) for pair in pairs))
    return paired


def _all_gone(release: Release) -> bool:
    """Asks for one of each, since listing thousands again and again would slow the clean-up."""
    query = f"?limit=1&labelSelector={names.ROLE_LABEL}"
    paths = Resource.TASKS.path(release.namespace) + "?limit=1", Resource.PODS.path(release.namespace) + query
    return not any(release.cluster.request("GET", path)["items"] for path in paths)


def _calls(release: Release) -> float:
    metrics = release.metrics()
    return sum(value for key, value in metrics.items() if key.startswith("jvmpods_api_requests_total"))
