"""What a failure's message quotes of the job's output."""

import pytest

from jvmpods_coordinator.output.excerpt import EARLIER
from jvmpods_link.sidecar import tail
from tests.logs.printed import ERR

TRACE = "java.io.IOException: broke\n\tat acme.Job.main(Job.java:1)"
UNCAUGHT = f'Exception in thread "main" {TRACE}'


def logged(level, text="a message"):
    return f"12:00:00.000 [main] {level} acme.Job -- {text}\n"


def test_with_no_exception_it_is_the_end_of_both_streams(job):
    printed = job().print("early\n" * 100).print("usage: job DAY\n\n", ERR).print("1%\r2%\r")
    assert printed.excerpt().split("\n") == ["early"] * 18 + ["usage: job DAY", "2%"]


def test_it_has_no_colours_and_no_markers_of_groups(job):
    assert job().print("::group::load\n\x1b[31mno rows\x1b[0m::endgroup::").excerpt() == "load\nno rows"


def test_a_long_help_text_does_not_hide_the_error_before_it(job):
    printed = job().print("Error: no such option\nUsage: spark-submit [options]\n" + "  --option\n" * 100)
    assert printed.excerpt() == "Error: no such option"


def test_with_no_output_it_is_empty(job):
    assert job().print("\n").excerpt() == ""


@pytest.mark.parametrize("before", ["", logged("INFO"), logged("ERROR")])
def test_a_handled_exception_just_before_the_exit_is_quoted_with_the_jobs_last_words(job, before):
    printed = job().print(f"{before}{TRACE}\n" + logged("INFO", "closing") * 30).print("giving up\n", ERR)
    assert printed.excerpt() == f"{TRACE}\ngiving up"


def test_one_from_an_hour_before_is_not(job):
    printed = job().print(f"{logged('ERROR')}{TRACE}\n").wait(3600).print("4 rows were rejected\n")
    assert printed.excerpt() == f"{logged('ERROR')}4 rows were rejected"


def test_nor_is_one_after_which_the_job_has_gone_on(job):
    assert "broke" not in job().print(f"{logged('ERROR')}{TRACE}\n" + "a row\n" * 100).excerpt()


def test_one_that_was_only_a_warning_does_not_come_first(job):
    output = f"{logged('WARN')}{TRACE}\nno such day"
    assert job().print(output).excerpt() == output


def test_the_death_of_main_is_quoted_however_long_other_threads_go_on(job):
    printed = job().print(f"{UNCAUGHT}\n", ERR).wait(3600).print(logged("INFO") * 20_000)
    assert printed.excerpt() == TRACE


def test_it_comes_before_the_exception_of_a_shutdown_hook(job):
    hook = 'Exception in thread "hook" acme.Closed\n\tat acme.Hook.run(Hook.java:1)'
    assert job().print(f"{UNCAUGHT}\n{hook}\n").excerpt() == f"{TRACE}\n{hook}"


def test_a_logged_error_is_not_hidden_by_a_later_one(job):
    alert = "acme.MailFailed: no route\n\tat acme.Alert.send(Alert.java:1)"
    printed = job().print(f"{logged('ERROR')}{TRACE}\n{logged('ERROR')}{alert}\n")
    assert printed.excerpt() == f"{alert}\n{EARLIER}\n{TRACE}"


def test_a_long_message_is_masked_before_it_is_cut(job):
    secret = "hunter2-" * 100
    excerpt = job([secret]).print(UNCAUGHT.replace("broke", secret + "x" * 5000 + "\nmore" * 5000)).excerpt()
    assert excerpt.startswith("java.io.IOException: ***x")
    assert len(excerpt) < 1000


def test_a_secret_that_json_has_escaped_is_masked_in_it(job):
    line = r'{"level":"ERROR","stack_trace":"acme.Failed: h\u00fcnter2\n\tat acme.Job.main(Job.java:1)"}'
    assert job(["hünter2"]).print(line).excerpt().startswith("acme.Failed: ***\n")


def test_it_has_no_half_of_a_secret_whose_start_is_too_far_back(job, monkeypatch):
    monkeypatch.setattr(tail, "_MOST_BYTES", 100)
    assert job(["hunter2-hunter2"]).print("hunter2-").print("hunter2\nlast\n").excerpt() == "last"
