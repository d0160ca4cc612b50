"""The Airflow whose queues lead to the contenders for a task of the Java SDK."""

from __future__ import annotations

import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.runner import CONFIG
from benchmarks.workload import BURST, POOL_SIZE, Workload
from devenv.airflow.deployment import Airflow
from devenv.cluster.api import Object
from devenv.release import Release
from devenv.tools import ROOT, java_home


def start_airflow(release: Release, workload: Workload) -> Airflow:
    # Only the floor and KubernetesPodOperator use the claim: nobody sends them a JAR.
    release.cluster.claim(release.namespace, "jars", workload.bundle)
    workload.write_dags(pod_operator_options(release, ["java", "-cp", "/jars", "Empty"]))
    forwarded = release.bypass_forwarder()
    local, pods = {"java_executable": java_home() / "bin" / "java"}, release.kwargs()
    # With -Xshare:on the JVM fails if it cannot use the archive, and does not go on without it.
    with_archive = [f"-XX:SharedArchiveFile={workload.folder}/local.jsa", "-Xshare:on"]
    queues = {
        "local": ("Local", local),
        "stock": ("Stock", local),
        "class_list": (
            "Local",
            {**local, "jvm_args": [f"-XX:DumpLoadedClassList={workload.folder}/classes"]},
        ),
        "archive_at_exit": (
            "Local",
            {**local, "jvm_args": [f"-XX:ArchiveClassesAtExit={workload.sent_archive}"]},
        ),
        "local_archive": ("Local", {**local, "jvm_args": with_archive}),
        "bare_hops": ("Local", {"java_executable": _java_behind_hops(workload)}),
        "cue": ("Cue", local),
        "warm": ("Pods", {**pods, "warm_pods": POOL_SIZE}),
        "cold": ("Pods", pods),
        "cold_forwarded": ("Pods", {**pods, **forwarded}),
        "cold_first": ("NewRecipes", pods),
    }
    config = {
        "sdk.coordinators": {
            queue: {"classpath": f"benchmarks.timed.{name}", "kwargs": kwargs}
            for queue, (name, kwargs) in queues.items()
        },
        "sdk.queue_to_coordinator": {queue: queue for queue in queues},
        "core.executor": "benchmarks.executor.Executor",
        "core.parallelism": len(BURST),
        **CONFIG,
    }
    env = {"BENCH_NOTES": str(workload.notes), "BENCH_CUE": str(workload.cue), "PYTHONPATH": str(ROOT)}
    return Airflow(workload.folder / "airflow", bundle=workload.bundle, config=config, env=env)


def _java_behind_hops(workload: Workload) -> Path:
    command = [sys.executable, "-m", "benchmarks.bare_hops", str(java_home() / "bin" / "java")]
    script = workload.folder / "java-behind-hops"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return script


def make_local_archive(workload: Workload) -> None:
    """Of the classes that a task of the queue `class_list` has loaded."""
    files = [
        f"-XX:SharedClassListFile={workload.folder}/classes",
        f"-XX:SharedArchiveFile={workload.folder}/local.jsa",
    ]
    command = [
        java_home() / "bin" / "java",
        "-Xshare:dump",
        *files,
        "-classpath",
        workload.bundle / "bench.jar",
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def pod_spec(release: Release, command: list[str]) -> Object:
    mounts = [{"name": "jars", "mountPath": "/jars", "readOnly": True}]
    container = {
        "name": "base",
        "image": release.cluster.java_image(),
        "command": command,
        "volumeMounts": mounts,
    }
    volumes = [{"name": "jars", "persistentVolumeClaim": {"claimName": "jars"}}]
    return {"restartPolicy": "Never", "containers": [container], "volumes": volumes}


def pod_operator_options(release: Release, command: list[str]) -> Object:
    return {
        "namespace": release.namespace,
        "config_file": str(release.cluster.kubeconfig),
        "in_cluster": False,
        "pod_template_dict": {"metadata": {}, "spec": pod_spec(release, command)},
        # The process node serves no logs.
        "get_logs": False,
    }
