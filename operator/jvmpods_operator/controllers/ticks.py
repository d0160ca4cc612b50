"""A waiting task gets a pass each second, for its deadlines. Thousands of those would fill a core."""

from __future__ import annotations

from jvmpods_operator.plan.status import TICK

TICKS_PER_SECOND = 200


class Ticks:
    """Only passes that nothing has asked for are put off: any change still wakes its task at once."""

    def __init__(self) -> None:
        self._waiting: set[str] = set()

    def pace(self, uid: str, wake_in: float | None) -> float | None:
        """Take a plan's `wake_in`, and return the seconds until that task's next pass."""
        if wake_in != TICK:
            self._waiting.discard(uid)
            return wake_in
        self._waiting.add(uid)
        return max(TICK, len(self._waiting) / TICKS_PER_SECOND)
