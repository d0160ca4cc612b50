"""Run real tasks under random faults, and count what must never happen."""

from __future__ import annotations

import argparse
import functools
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.result import provenance
from benchmarks.soak import is_clean, soak
from devenv import probe
from devenv.airflow.supervised import Supervised
from devenv.cluster import start_cluster
from devenv.site import PRELOAD
from devenv.tools import ROOT


def main() -> int:
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--tasks", type=int, default=150, help="the least number of tries to run")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        start_cluster() as cluster,
        Supervised(Path(folder, "airflow"), preload=PRELOAD) as airflow,
    ):
        bundle = probe.write_jar(Path(folder, "bundle", "probe.jar")).parent
        say = functools.partial(print, flush=True)
        result = provenance() | soak(cluster, airflow, bundle, options.tasks, options.seed, say)
    (ROOT / "build" / "soak.json").write_text(json.dumps(result, indent=2) + "\n")
    for name, value in result.items():
        print(f"{name:<18} {value}")
    return 0 if is_clean(result) else 1


if __name__ == "__main__":
    sys.exit(main())
