"""How far a ratio of two medians can be trusted, by drawing again from the run's own samples."""

from __future__ import annotations

import random
import statistics

from benchmarks.result import START_FLOORS, Result

_DRAWS = 1000
_FEWEST_SAMPLES = 5


def interval(result: Result, key: str, name: str, other: str) -> tuple[float, float] | None:
    """Return the range of 95% of the drawn ratios, or None if there are too few samples."""
    samples = result.get("samples", {}).get(key, {})
    above, below = (
        [samples.get(part, []) for part in START_FLOORS.get(which, [which])] for which in (name, other)
    )
    if min(map(len, [*above, *below])) < _FEWEST_SAMPLES:
        return None
    ratios = [_drawn(above, seed) / _drawn(below, seed) for seed in range(_DRAWS)]
    low, *_, high = statistics.quantiles(ratios, n=40)
    return low, high


def _drawn(parts: list[list[float]], seed: int) -> float:
    """One seed picks the same rounds of each contender, which have shared the machine's drift."""
    return sum(statistics.median(random.Random(seed).choices(part, k=len(part))) for part in parts)
