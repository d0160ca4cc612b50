"""Memory and percentiles."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence


def peak_mib(pid: int) -> float:
    """The most that a living process has had resident."""
    with open(f"/proc/{pid}/status") as status:
        return next((int(line.split()[1]) for line in status if line.startswith("VmHWM")), 0) / 1024


def summary(samples: Sequence[float]) -> dict[str, float]:
    nearest_rank = sorted(samples)[math.ceil(0.95 * len(samples)) - 1]
    return {
        "median": round(statistics.median(samples), 1),
        "p95": round(nearest_rank, 1),
        "samples": len(samples),
    }
