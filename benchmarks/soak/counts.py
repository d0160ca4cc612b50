"""What must never happen, counted for one try."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from benchmarks.soak.monitor import BEGUN, FINISHED, MIDWAY, Jvm
from benchmarks.soak.tries import LOGGERS, WORKER_LOSSES, Try
from devenv.probe.steps import Channel

COUNTS = (
    "ran_twice",  # Tries whose code began twice.
    "overlapping_tries",  # Tries whose code began while another try's JVM was alive.
    "false_success",  # Successes whose code did not finish, or whose XCom is not its result.
    "bad_log_lines",  # Lines lost, repeated or out of order, with no excuse.
    "needless_warnings",  # Logs that say that they may be incomplete although nothing was cut off.
    "failed_by_us",  # Tries that never ended, lost their retries, or failed although no fault may end them.
    "durable_lost",  # Durable tasks that failed or began again only because their worker was lost.
    "killed_while_wanted",  # Tries whose JVM was stopped, or its result thrown away, while Airflow wanted it.
    "replayed",  # Tries that were given the outcome of an earlier one which had not lost its worker.
    "leaked_pods",  # Pods left at the end.
    "leaked_secrets",  # Each secret, once for each kind of place that has it.
)
_WARNING = "may be incomplete"
_REPEATS = "may repeat lines"


def count(attempt: Try, own: Sequence[Jvm], left: Sequence[Jvm] = ()) -> Counter[str]:
    """`own` are the JVMs whose code began in this try, and `left` those of its predecessors."""
    state, faults = attempt.task.state, attempt.faults
    continued = bool(left) and not own and attempt.joined
    jvms = left if continued else own
    reached = next((stage for stage in (FINISHED, MIDWAY) if any(stage in jvm.stages for jvm in jvms)), BEGUN)
    warned = any(_WARNING in event for event in attempt.events())
    pod_destroyed = "kill_pod" in faults
    # A supervisor that has lost its API kills its child 5 s after TERM, and these JVMs take longer to stop.
    hooks_cut_off = "absent_api" in faults and not attempt.durable
    as_scripted = reached == FINISHED and state == ("up_for_retry" if attempt.must_fail else "success")
    # Without a worker, nothing can log or warn. One that defers learns of a clear only once it has left.
    has_left = any(report["state"] == "deferred" for report in attempt.task.ti.reports)
    workerless = bool(faults & WORKER_LOSSES) or ("clear" in faults and has_left)
    excused = state != "success" and (workerless or (pod_destroyed and warned))
    failed = not attempt.done or state == "failed" or not (as_scripted or faults)
    # A worker that has seen a crash may let the pod go before Airflow knows, and a retry is due anyway.
    crashed = attempt.crashes and any(FINISHED in jvm.stages for jvm in left)
    started_again = bool(left and own) and not (pod_destroyed or crashed)
    pods = [jvm.pod for jvm in (*own, *left)]
    wrong_xcom = attempt.kind != "sdk" and attempt.task.xcoms.get("return_value") not in pods
    result_lost = attempt.kind != "sdk" and not (attempt.crashes or attempt.results)
    found = {
        "ran_twice": len(own) > 1,
        "overlapping_tries": any(jvm.overlapped for jvm in own),
        "false_success": state == "success" and (attempt.must_fail or reached != FINISHED or wrong_xcom),
        "bad_log_lines": _bad_lines(attempt, BEGUN if excused else reached, continued),
        "needless_warnings": warned and not (pod_destroyed or hooks_cut_off),
        "failed_by_us": failed,
        "durable_lost": bool(attempt.predecessors) and (failed or started_again),
        "killed_while_wanted": started_again
        or (bool(own or left) and attempt.done and not faults and (reached != FINISHED or result_lost)),
        "replayed": any(result not in pods for result in attempt.results)
        or (attempt.joined and not attempt.predecessors),
    }
    return Counter({name: int(value) for name, value in found.items() if value})


def _bad_lines(attempt: Try, due_until: str, continued: bool) -> int:
    """Count lines that are wrong or extra, and those missing of what was written before that stage."""
    bad = 0
    for channel, logger in LOGGERS.items():
        lines = _across_tries(attempt, channel) if continued else attempt.events(logger)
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
        more = holder.events(LOGGERS[channel])
        announced = any(_REPEATS in event for event in holder.events())
        start = lines.index(more[0]) if more and announced and more[0] in lines else len(lines)
        lines[start : start + len(more)] = more
    return lines
