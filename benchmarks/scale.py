"""The operator's memory with many tasks at once. None ends until all are paired."""

from __future__ import annotations

import asyncio
import resource
from pathlib import Path

import yaml

from benchmarks.bundle import JARS
from benchmarks.measure import peak_mib
from benchmarks.result import Json, Recorder
from benchmarks.simulated_tasks import TIMEOUT, SimulatedTasks
from devenv.cluster import Cluster
from devenv.release import CHART, WITH_ARCHIVES, Release, temporary_release
from devenv.waiting import wait_for
from jvmpods_api.kube.quantity import parse_quantity


def measure(cluster: Cluster, _: Path, counts: dict[str, int], recorder: Recorder) -> None:
    with recorder.part("memory") as part:
        part.figures = operator_memory(cluster, counts["memory"], JARS)


def operator_memory(cluster: Cluster, count: int, jars: int) -> Json:
    """Raise if a task is lost or not all were paired at once. A new operator makes the peak its own."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with temporary_release(cluster, WITH_ARCHIVES) as release:
        operator = cluster.node.pids(release.namespace, release.leader(), "operator")[0]
        idle = peak_mib(operator)
        asyncio.run(_run(release, count, jars))
        wait_for(lambda: _all_gone(release), "the clean-up", TIMEOUT)
        peak = peak_mib(operator)
    limit = yaml.safe_load((CHART / "values.yaml").read_text())["resources"]["limits"]["memory"]
    return {
        "tasks": count,
        "jars": jars,
        "kib_per_task": round((peak - idle) * 1024 / count),
        "peak_mib": round(peak),
        "limit_mib": round(parse_quantity(limit) / 2**20),
    }


async def _run(release: Release, count: int, jars: int) -> None:
    """The first task that is lost ends the run with its error."""
    async with SimulatedTasks(release, jars) as tasks, asyncio.timeout(TIMEOUT):
        pairs = await asyncio.gather(*map(tasks.start, range(count)))
        paired = (await asyncio.to_thread(release.metrics))['jvmpods_relay_links{role="stand-in"}']
        if paired != count:
            raise RuntimeError(f"Only {paired:g} of {count} tasks were paired at once")
        print(f"{count:,} tasks are paired.", flush=True)
        await asyncio.gather(*(tasks.finish(*pair) for pair in pairs))


def _all_gone(release: Release) -> bool:
    """Asks for one of each, since listing thousands again and again would slow the clean-up."""
    paths = (
        f"/apis/jvmpods.dev/v1alpha1/namespaces/{release.namespace}/jvmtasks?limit=1",
        f"/api/v1/namespaces/{release.namespace}/pods?limit=1&labelSelector=jvmpods.dev/role",
    )
    return not any(release.cluster.request("GET", path)["items"] for path in paths)
