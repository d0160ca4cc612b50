"""Run real tasks under random faults, and count what must never happen."""

from __future__ import annotations

import argparse
import functools
import json
import shutil
import sys

from benchmarks.result import provenance
from benchmarks.soak import is_clean, soak
from devenv.cluster import start_cluster
from devenv.tools import ROOT


def main() -> int:
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--tasks", type=int, default=150, help="the least number of tries to run")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    # The task logs stay until the next run, as the evidence for any count.
    shutil.rmtree(folder := ROOT / "build" / "soak", ignore_errors=True)
    with start_cluster() as cluster:
        say = functools.partial(print, flush=True)
        result = provenance() | soak(cluster, folder, options.tasks, options.seed, say)
    (ROOT / "build" / "soak.json").write_text(json.dumps(result, indent=2) + "\n")
    for name, value in result.items():
        print(f"{name:<20} {value}")
    return 0 if is_clean(result) else 1


if __name__ == "__main__":
    sys.exit(main())
