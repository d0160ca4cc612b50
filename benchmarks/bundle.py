"""A large bundle's way into a new pod, against copying and hashing it once.

A launch is timed from before the worker looks at the JARs until the JVM has been started: that is the
time until `Ready`, less the JVM's boot as the sidecar reports it.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import time
import zipfile
from pathlib import Path
from typing import Any

from benchmarks import bare_tls
from devenv import probe
from devenv.cluster import Cluster
from devenv.release import WITH_ARCHIVES, Release, temporary_release
from devenv.waiting import wait_for
from jvmpods_api.models import Phase, Purpose
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import MatchContext, resolve_config
from jvmpods_coordinator.jars.describe import JavaCommand
from jvmpods_coordinator.launch.client import client_for
from jvmpods_coordinator.launch.launcher import Launch, LaunchDeadline
from jvmpods_coordinator.launch.request import build_request
from jvmpods_coordinator.launch.task_handle import TaskHandle

JARS = 150
SIZE = 200 * 2**20


def measure(cluster: Cluster, folder: Path, samples: int) -> dict[str, list[float]]:
    """Each round has new JARs, which neither the worker nor the operator has seen."""
    times: dict[str, list[float]] = {key: [] for key in ("copy", "floor", "sent", "cached", "volume")}
    source, scratch = folder / "bundle", folder / "bundle-copies"
    main = probe.write_jar(source / "main.jar")
    with temporary_release(cluster, WITH_ARCHIVES) as release:
        release.bypass_forwarder()
        volumes = [{"claim_name": cluster.claim(release.namespace, "bundle", source), "worker_path": source}]
        _launch(release, [main], 0, jar_volumes=volumes)
        for _ in range(samples):
            jars = _write_bundle(source)
            size = sum(jar.stat().st_size for jar in jars)
            for key, way in (("copy", _copy), ("floor", bare_tls.send)):
                scratch.mkdir()
                times[key].append(way(jars, scratch) * 1000)
                shutil.rmtree(scratch)
            times["sent"].append(_launch(release, jars, size))
            times["cached"].append(_launch(release, jars, 0))
            times["volume"].append(_launch(release, jars, 0, jar_volumes=volumes))
    shutil.rmtree(source)
    return times


def _write_bundle(folder: Path) -> list[Path]:
    """As in a real application, a few JARs are large and most are small: the nth has 1/n of the largest."""
    jars = [probe.write_jar(folder / "main.jar", stamp=os.urandom(8).hex())]
    largest = (SIZE - jars[0].stat().st_size) / sum(1 / rank for rank in range(1, JARS))
    # A stride with no factor in common mixes the sizes, as the order of a classpath does.
    for rank in (1 + step * 37 % (JARS - 1) for step in range(JARS - 1)):
        jars.append(folder / f"library-{rank}.jar")
        jars[-1].unlink(missing_ok=True)
        with zipfile.ZipFile(jars[-1], "w") as jar:
            jar.writestr("content", os.urandom(int(largest / rank)))
    return jars


def _copy(jars: list[Path], folder: Path) -> float:
    began = time.monotonic()
    for jar in jars:
        with jar.open("rb") as source, (folder / jar.name).open("wb") as copy:
            digest = hashlib.sha256()
            while block := source.read(bare_tls.BLOCK):
                digest.update(block)
                copy.write(block)
    return time.monotonic() - began


def _launch(release: Release, jars: list[Path], to_upload: int, **extra: Any) -> float:
    kwargs = Kwargs.model_validate(release.kwargs(**extra))
    command = JavaCommand(list(map(str, jars)), [jars[0].parent], probe.MAIN_CLASS, None, {})
    config, client, before = resolve_config(kwargs, MatchContext()), client_for(kwargs), _uploaded(release)
    began = time.monotonic()
    task = TaskHandle(client, build_request(Purpose.PROBE, "bundle", config, command, print))
    launch = Launch(task, kwargs.relay_url, LaunchDeadline(120), lambda diagnosis: None)
    status = launch.run()
    elapsed = time.monotonic() - began
    launch.withdraw(Diagnosis(Reason.COMPLETED, "The JVM has been timed."))
    wait_for(lambda: not (release.tasks() or release.task_pods()), "the pod to go")
    if status.phase is not Phase.READY or not status.boot_seconds:
        raise RuntimeError(f"The launch gave no booted JVM: {status}")
    if (uploaded := _uploaded(release) - before) != to_upload:
        raise RuntimeError(f"The worker uploaded {uploaded:,.0f} bytes instead of {to_upload:,}")
    return (elapsed - status.boot_seconds) * 1000


def _uploaded(release: Release) -> float:
    return release.metrics()["jvmpods_jar_upload_bytes_total"]
