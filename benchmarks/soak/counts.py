"""What must never happen, counted for one try."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from benchmarks.soak.monitor import BEGUN, FINISHED, MIDWAY, Jvm
from benchmarks.soak.tries import LOGGERS, Try
from devenv.probe.steps import Channel

COUNTS = (
    "ran_twice",  # Tries whose code began twice.
    "overlapping_tries",  # Tries whose code began while another try's JVM was alive.
    "false_success",  # Successes whose code did not finish.
    "bad_log_lines",  # Lines lost, repeated or out of order, with no excuse.
    "needless_warnings",  # Logs that say that they may be incomplete although the pod was not destroyed.
    "failed_by_us",  # Tries that never ended, or failed although no fault was aimed at them.
    "durable_lost",  # Durable tasks that failed or began again only because their worker died.
    "leaked_pods",  # Pods left at the end, other than those that wait for `detach_timeout`.
)
_WARNING = "may be incomplete"
_REPEATS = "may repeat lines"


def count(attempt: Try, own: Sequence[Jvm], left: Sequence[Jvm] = ()) -> Counter[str]:
    """`own` are the JVMs whose code began in this try, and `left` those of its predecessors."""
    task = attempt.task
    continued = bool(left) and not own and attempt.joined
    jvms = left if continued else own
    reached = next((stage for stage in (FINISHED, MIDWAY) if any(stage in jvm.stages for jvm in jvms)), BEGUN)
    warned = any(_WARNING in event for event in task.events())
    pod_destroyed = "kill_pod" in attempt.faults
    as_scripted = reached == FINISHED and task.state == ("up_for_retry" if attempt.crashes else "success")
    # A killed worker can neither log nor warn.
    excused = task.state != "success" and ("kill_worker" in attempt.faults or (pod_destroyed and warned))
    failed = not task.done or not (as_scripted or attempt.faults)
    started_again = bool(left and own) and not pod_destroyed
    return +Counter(
        ran_twice=len(own) > 1,
        overlapping_tries=any(jvm.overlapped for jvm in own),
        false_success=task.state == "success" and (attempt.crashes or reached != FINISHED),
        bad_log_lines=_bad_lines(attempt, BEGUN if excused else reached, continued),
        needless_warnings=warned and not pod_destroyed,
        failed_by_us=failed,
        durable_lost=bool(attempt.predecessors) and (failed or started_again),
    )


def _bad_lines(attempt: Try, due_until: str, continued: bool) -> int:
    """Count lines that are wrong or extra, and those missing of what was written before that stage."""
    bad = 0
    for channel, logger in LOGGERS.items():
        lines = _across_tries(attempt, channel) if continued else attempt.task.events(logger)
        written = attempt.lines(channel)
        due = len(attempt.lines(channel, due_until))
        if due < len(lines) <= len(written) and written[len(lines) - 1].startswith(lines[-1]):
            lines.pop()  # A kill may cut the last line short.
        bad += sum(map(str.__ne__, lines, written)) + max(due - len(lines), len(lines) - len(written), 0)
    return bad


def _across_tries(attempt: Try, channel: Channel) -> list[str]:
    """Put the logs of one JVM together. Each may go back to an earlier line, if it says so."""
    lines: list[str] = []
    for holder in (*attempt.predecessors, attempt):
        more = holder.task.events(LOGGERS[channel])
        announced = any(_REPEATS in event for event in holder.task.events())
        start = lines.index(more[0]) if more and announced and more[0] in lines else len(lines)
        lines[start : start + len(more)] = more
    return lines
