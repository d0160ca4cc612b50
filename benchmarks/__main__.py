"""Compare jvmpods with the stock coordinator and KubernetesPodOperator, side by side in one run."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks import (
    bundle,
    chart,
    contest,
    cpu,
    failover,
    jobs,
    scale,
    tables,
    targets,
    throughput,
    workload,
)
from benchmarks.result import Recorder, Result, circumstances
from devenv import java_sdk
from devenv.cluster import Cluster, start_cluster
from devenv.tools import ROOT

PARTS = (*contest.PARTS, "job", "bundle", "relay", "failover", "scale")
TASKS_AT_ONCE = 3000

Stage = tuple[list[str], Callable[[Cluster, Path], None]]
"""Parts that run together, and what runs them, given a cluster and an empty folder."""


def stages(options: argparse.Namespace, recorder: Recorder) -> Iterator[Stage]:
    counts = options.samples, options.slow_samples

    def tasks(cluster: Cluster, folder: Path) -> None:
        contest.measure(cluster, workload.build(options.jvm, folder), options.only, *counts, recorder)

    def job(cluster: Cluster, folder: Path) -> None:
        jobs.measure(cluster, folder, *counts, recorder)

    def large_bundle(cluster: Cluster, folder: Path) -> None:
        for name, samples in bundle.measure(cluster, folder, math.ceil(options.samples / 2)).items():
            for millis in samples:
                recorder.add("bundle_ms", name, millis)

    def relay(cluster: Cluster, _: Path) -> None:
        for name, value in throughput.measure(cluster).items():
            recorder.add("relay", name, value)

    def standby(cluster: Cluster, _: Path) -> None:
        recorder.facts["failover_s"] = failover.measure(cluster)

    def many_tasks(key: str, name: str, jars: int, cluster: Cluster, _: Path) -> None:
        found = scale.measure(cluster, TASKS_AT_ONCE, jars)
        recorder.facts[key] = {TASKS_AT_ONCE: found}
        recorder.add("memory_kib_per_task", name, found["kib_per_task"])

    for parts, run in [
        (contest.PARTS, tasks),
        (["job"], job),
        (["bundle"], large_bundle),
        (["relay"], relay),
        (["failover"], standby),
        (["scale"], partial(many_tasks, "scale", "one_jar", 1)),
        (["scale"], partial(many_tasks, "scale_many_jars", "many_jars", bundle.JARS)),
    ]:
        if chosen := [part for part in parts if part in options.only]:
            yield chosen, run


def run_stage(stage: Stage, recorder: Recorder) -> None:
    """On a cluster of its own, so that it suffers from neither the clean-up nor the failure of another."""
    (parts, run), began = stage, time.monotonic()
    print(f"Measuring: {', '.join(parts)}", flush=True)
    try:
        with start_cluster() as cluster, _own_temp_folder() as folder:
            recorder.facts["cluster"] = cluster.kind_name
            recorder.facts["versions"]["kubernetes"] = cluster.request("GET", "/version")["gitVersion"]
            run(cluster, folder)
    except Exception as error:
        recorder.fail(", ".join(parts), error)
    recorder.save()
    print(f"That took {time.monotonic() - began:.0f} s.", flush=True)


@contextlib.contextmanager
def _own_temp_folder() -> Iterator[Path]:
    """Workers keep a cache in the temporary folder, where other runs must have left nothing."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, TMPDIR=folder),
        mock.patch.object(tempfile, "tempdir", folder),
    ):
        yield Path(folder)


def lines(result: Result) -> Iterator[str]:
    for key, named in result["spread"].items():
        if key != "cpu_ms":
            for name, found in sorted(named.items()):
                yield f"{key:<11} {name:<36} " + "median {median:>8} p95 {p95:>8} n {samples}".format(**found)
    by_contender: dict[str, list[str]] = {}
    for name, millis in result.get("cpu_ms", {}).items():
        contender, process = name.split(".")
        by_contender.setdefault(contender, []).append(f"{process} {millis:.0f}")
    for contender, processes in by_contender.items():
        yield f"cpu_ms      {contender}: {', '.join(processes)}"
    for key in ("scale", "scale_many_jars", "failover_s", "stolen_share"):
        if key in result:
            yield f"{key:<11} {result[key]}"
    for word, what in targets.verdict(result):
        yield f"{word:<7} {what}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument(
        "--slow-samples",
        type=int,
        help="for KubernetesPodOperator, the large XCom and a whole local task; by default --samples",
    )
    parser.add_argument(
        "--jvm",
        choices=["sdk", "probe"],
        default="sdk",
        help="a Java SDK, which SDK=apache or SDK=offline can force, or the tests' probe",
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    if options.slow_samples is None:
        options.slow_samples = options.samples
    if min(options.samples, options.slow_samples) < 1:
        parser.error("take at least one sample")
    return options


def main() -> None:
    options = parse_options()
    try:
        sdk = java_sdk.chosen() if options.jvm == "sdk" else None
    except java_sdk.SdkUnavailable as error:
        sys.exit(str(error))
    jvm = sdk.description if sdk else "the tests' probe, with no SDK"
    print(f"This run uses {jvm}.", flush=True)
    command = "make bench" + (f" SDK={sdk}" if sdk else "")
    command += f' ARGS="{shlex.join(sys.argv[1:])}"' if sys.argv[1:] else ""
    facts = {"command": command, **circumstances(), "jvm": options.jvm, "sdk": sdk, "parts": options.only}
    recorder = Recorder(ROOT / "build" / "bench.json", facts)
    began, cpu_before = time.monotonic(), cpu.busy_and_stolen()
    for stage in stages(options, recorder):
        run_stage(stage, recorder)
    recorder.facts["minutes"] = round((time.monotonic() - began) / 60, 1)
    recorder.facts["stolen_share"] = cpu.stolen_since(cpu_before)
    recorder.save()
    result = recorder.result()
    print(*lines(result), sep="\n")
    (ROOT / "build" / "bench.md").write_text("\n\n".join(tables.blocks(result).values()) + "\n")
    (ROOT / "build" / "bench.svg").write_text(chart.svg(result))
    sys.exit(0 if targets.passed(result) else 1)


if __name__ == "__main__":
    main()
