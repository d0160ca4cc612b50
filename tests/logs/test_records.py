"""Which lines make a record, at which level, and when it is written."""

import pytest

from jvmpods_coordinator.output.records import MOST_HELD
from jvmpods_link.protocol.constants import LONGEST_LINE
from tests.logs.printed import ERR

WARNING = "12:00:00.000 [main] WARN acme.Job -- retrying"
FRAME = "\tat acme.Job.main(Job.java:1)"
TRACE = f"java.io.IOException: broke\n{FRAME}"
UNCAUGHT = f'Exception in thread "pool-1" {TRACE}'
TRACEBACK = 'Traceback (most recent call last):\n  File "job.py", line 1, in <module>\n    run()\nKeyError: 1'


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("ERROR: 0 rows", "info"),
        ("WARNING:root:as a PySpark job logs", "warning"),
        ("SEVERE: with no heading", "info"),
        ("12:00:00.000 no ERROR so far", "info"),
        ("12:00:00.000 [main] said [it] ERROR twice", "info"),
        (f"the child said {WARNING}", "info"),
        ("12:00:00.000 [main] INFO acme.Job -- 12:00:00.000 [main] ERROR quoted", "info"),
        ("12:00:00.000 [Thread[io]] FATAL acme.Job - gone", "critical"),
        ("2026-01-02 12:00:00.000 TRACE 7 --- [main] acme.Job : Spring Boot 2", "debug"),
        (f"\r[Stage 0:>  (0 + 2) / 2]\r   \r{WARNING}", "warning"),
        (f"{WARNING}\rand more", "warning"),
        ('{"row": {"level": "ERROR"}, "note": "\\"level\\":\\"ERROR\\""}', "info"),
        ('{"level": 3}', "info"),
        ('{"level": ["ERROR"], "log": 1}', "info"),
        ('{"level": "ERROR"', "info"),
        pytest.param('{"a":' * 100_000, "info", id="deep JSON"),
        ('Exception in thread "main" java.lang.OutOfMemoryError: Java heap space', "error"),
    ],
)
def test_a_level_counts_only_where_a_layout_has_it(job, line, level):
    assert job().print(f"{line}\n", ERR).end().records == [(level, line)]


@pytest.mark.parametrize(
    "records",
    [
        [("warning", WARNING), ("warning", TRACE), ("info", "next")],
        [("warning", WARNING), ("warning", f"Oops: in no package\n{FRAME}")],
        [("warning", WARNING), ("warning", f"{TRACE}\nWrapped by: {TRACE}")],
        [("warning", WARNING), ("warning", "java.lang.NullPointerException")],
        [("warning", WARNING), ("info", "plain"), ("info", TRACE)],
        [("warning", WARNING), ("info", "  at least 3 rows (of 4)")],
        [("info", "java.io.IOException: only printed"), ("info", "plain"), ("info", TRACE), ("info", TRACE)],
        [("warning", WARNING), ("error", UNCAUGHT), ("info", ""), ("info", "next")],
        [("error", f"Working... {UNCAUGHT}")],
        [("error", f'Exception in thread "main" acme.Failed: these:\njava.io.IOException: a\n\nb\n{FRAME}')],
        [("warning", WARNING), ("error", TRACEBACK), ("info", "next"), ("error", TRACEBACK)],
        [("error", f"{TRACEBACK}\n\nDuring handling of the above exception, another one:\n\n{TRACEBACK}")],
        [("info", f'"main" #1 runnable\n   java.lang.Thread.State: RUNNABLE\n{FRAME}\n\t- locked <0x1>')],
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_trace_is_one_record(job, records, newline):
    output = "".join(f"{text}\n" for _, text in records).replace("\n", newline)
    assert job().print(output, size=7).end().records == records


def test_the_other_stream_neither_splits_a_trace_nor_overtakes_it(job):
    printed = job().print(f"{UNCAUGHT}\n", ERR).print("one\ntwo\n").print(f"{FRAME}\n", ERR).end()
    assert printed.texts == [f"{UNCAUGHT}\n{FRAME}", "one", "two"]


def test_a_record_waits_for_a_fraction_of_a_second_and_the_rest_of_its_trace_keeps_the_level(job):
    printed = job().print(f"{UNCAUGHT}\n")
    for _ in range(4):
        printed.wait(0.2).print(f"{FRAME}\n")
    assert printed.records == [("error", f"{UNCAUGHT}\n{FRAME}"), ("error", f"{FRAME}\n{FRAME}")]


def test_a_slow_log_does_not_split_a_trace(job):
    printed = job()
    printed.seconds_for_a_record = 5
    assert printed.print(f"{WARNING}\n{TRACE}\n").print(f"{FRAME}\n").end().texts[1] == f"{TRACE}\n{FRAME}"


@pytest.mark.parametrize("line", [FRAME, "more of its message"])
def test_little_of_an_endless_trace_is_held(job, line):
    output = 'Exception in thread "main" acme.Failed\n' + f"{line}\n" * 50_000
    printed = job().print(output)
    assert len(output) - len("\n".join(printed.texts)) < MOST_HELD + 100
    assert max(map(len, printed.texts)) < 2 * MOST_HELD
    assert "\n".join(printed.end().texts) + "\n" == output


@pytest.mark.parametrize("start", ["", "12:00:00.000 [", "\tat ", "{", 'Exception in thread "main" '])
@pytest.mark.parametrize("unit", ["a.", "\x1b["])
def test_the_longest_line_gets_through_whole(job, start, unit):
    line = (start + unit * (LONGEST_LINE // 2))[:LONGEST_LINE]
    printed = job().print(f"{line}\nlast\n")
    assert (printed.excerpt(), printed.texts == [line, "last"]) == ("last", True)


def test_progress_is_written_at_a_bounded_rate_and_none_of_it_is_lost(job):
    printed, steps = job(), [f"{step}%" for step in range(200)]
    for step in steps:
        printed.print(f"{step}\r").wait(0.05)
    assert 4 <= len(printed.records) <= 5
    assert "\r".join(printed.wait(2).print("\n").end().texts) == "\r".join(steps)


@pytest.mark.parametrize("before_the_pause", range(1, 9))
def test_progress_does_not_cut_a_secret(job, before_the_pause):
    secret = "ab\rcd\ref"
    printed = job([secret]).print(f"1%\r{secret[:before_the_pause]}").wait(2).wait(1)
    assert printed.print(f"{secret[before_the_pause:]}\n").end().texts == ["1%", "***"]


def test_nor_does_a_worker_that_leaves_show_the_start_of_one(job):
    printed = job(["ab\rcd\ref"]).print("1%\rkey ab\rc")
    printed.log.hand_over()
    assert printed.texts == ["1%\rkey ***"]


def test_a_secret_of_several_lines_is_masked_in_a_trace(job):
    printed = job(["ab\ncd"]).print(f"java.io.IOException: ab\ncd\n{FRAME}\n")
    assert [printed.excerpt()] == printed.texts == [f"java.io.IOException: ***\n{FRAME}"]


def test_a_group_that_the_job_leaves_open_is_closed(job):
    lines = ["::endgroup::", "::group::closed", "::endgroup::", "::group::outer", "in ::group::inner"]
    assert job().print("\n".join(lines)).end().end().texts == [*lines, "::endgroup::", "::endgroup::"]


def test_a_formatter_gets_masked_lines_and_can_leave_them_out(job):
    printed = job(["hunter2"], lambda line: None if "private" in line else f"> {line.upper()}")
    printed.print(f"{WARNING} hunter2\nprivate\n").end()
    assert printed.records == [("warning", f"> {WARNING.upper()} ***")]
    assert printed.excerpt() == printed.texts[0]
