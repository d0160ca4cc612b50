"""The JAR and the Dags of the Java SDK's tasks, which every contender runs."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from benchmarks.pod_operator import pod_operator_dag
from devenv import java_sdk, probe
from devenv.release import Release
from devenv.tools import java_home

BURST = [f"empty_{index}" for index in range(6)]
# By Dag id: its queue, and its tasks. Bench.java registers the same ids.
_DAGS = {
    **{queue: (queue, ["empty"]) for queue in ("local", "warm", "cold")},
    "local_new_worker": ("local", ["empty"]),
    "warm_new_worker": ("warm", ["empty"]),
    "burst_local": ("local", BURST),
    "burst_pod": ("warm", BURST),
    # In a cold pod, since a pool's refill would use the same cores meanwhile.
    "calls_local": ("local", ["calls"]),
    "calls_pod": ("cold", ["calls"]),
    "xcom_local": ("local", ["xcom"]),
    "xcom_pod": ("cold", ["xcom"]),
}


def write_bundle(release: Release, folder: Path) -> Path:
    bundle = folder / "dags"
    bundle.mkdir()
    shutil.copyfile(java_sdk.build(Path(__file__).with_name("java")) / "bench.jar", bundle / "bench.jar")
    # The JAR declares no Dag.
    (bundle / ".airflowignore").write_text("*.jar\n")
    stubs = (
        probe.stub_dag(dag_id, dict.fromkeys(tasks, ()), queue=queue)
        for dag_id, (queue, tasks) in _DAGS.items()
    )
    (bundle / "stubs.py").write_text("".join(stubs))
    source = folder / "Empty.java"
    source.write_text("class Empty { public static void main(String[] args) {} }")
    subprocess.run([java_home() / "bin" / "javac", "-d", bundle, source], check=True)
    (bundle / "pod_operator.py").write_text(
        pod_operator_dag(release, "empty", bundle, ["-cp", "/jars", "Empty"])
    )
    return bundle
