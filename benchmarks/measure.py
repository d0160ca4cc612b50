"""Memory and percentiles."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence


def peak_mib(pid: int) -> float:
    """The most that a living process has had resident."""
    with open(f"/proc/{pid}/status") as status:
        for line in status:
            if line.startswith("VmHWM"):
                return int(line.split()[1]) / 1024
    raise ProcessLookupError(f"The process {pid} has exited")


def summary(samples: Sequence[float]) -> dict[str, float]:
    nearest_rank = sorted(samples)[math.ceil(0.95 * len(samples)) - 1]
    return {
        "median": round(statistics.median(samples), 2),
        "p95": round(nearest_rank, 2),
        "samples": len(samples),
    }
