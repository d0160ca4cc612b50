"""Conditions, for `kubectl wait`."""

from __future__ import annotations

from datetime import datetime

from jvmpods_api.models import Condition

MAX_MESSAGE = 4000


def conditions(
    before: list[Condition], truths: dict[str, bool], reason: str, generation: int | None, now: datetime
) -> list[Condition]:
    earlier = {(condition.type, condition.status == "True"): condition for condition in before}
    return [
        Condition(
            type=name,
            status="True" if holds else "False",
            reason=reason,
            last_transition_time=earlier[name, holds].last_transition_time
            if (name, holds) in earlier
            else now,
            observed_generation=generation,
        )
        for name, holds in truths.items()
    ]
