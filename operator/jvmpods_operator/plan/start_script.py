"""Keeps a pool from running a start script that ignores its arguments, and so does its job with no task."""

from __future__ import annotations

from dataclasses import dataclass

from jvmpods_api.models import Phase, PodRecipe, PoolStatus, TaskStatus
from jvmpods_api.reasons import Diagnosis, Reason

_UNPROVEN = Diagnosis(
    Reason.POOL_UNPROVEN, "Its pods run a start script, so it waits until a task has started through that."
)


@dataclass
class StartScript:
    """What is known of one recipe's."""

    proven: bool = False
    refusal: Diagnosis | None = None

    def note_task(self, recipe: PodRecipe, status: TaskStatus) -> None:
        """A job is ready before its script has run."""
        if status.reason == Reason.ARGUMENTS_IGNORED:
            self.note_failure(Diagnosis(Reason.ARGUMENTS_IGNORED, status.message or ""))
        elif status.phase is Phase.SUCCEEDED or (status.phase is Phase.RUNNING and not recipe.job):
            self.proven, self.refusal = True, None

    def note_failure(self, failure: Diagnosis) -> None:
        if failure.reason is Reason.ARGUMENTS_IGNORED:
            self.proven, self.refusal = False, failure

    def recall(self, status: PoolStatus) -> None:
        """Take what an earlier leader knew."""
        if not (self.proven or self.refusal):
            self.proven = status.ready > 0
            if status.reason == Reason.ARGUMENTS_IGNORED:
                self.refusal = Diagnosis(Reason.ARGUMENTS_IGNORED, status.message or "")

    def blocks(self, recipe: PodRecipe) -> Diagnosis | None:
        """An SDK's JVM boots ahead of its task, so only a job's script can be held back in the pod."""
        return _UNPROVEN if recipe.has_start_script and not (recipe.job or self.proven) else None
