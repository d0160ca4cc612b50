"""What a JVM prints may hold secrets, so it goes only where Airflow masks it."""

import json
import os
import subprocess
import sys

import pytest
from pydantic import ValidationError

from devenv import policies
from devenv.tools import java_home
from devenv.views import NOW, RECIPE, SPEC, ended, link, pod_state
from jvmpods_api.models import TaskSpec
from jvmpods_api.pod.secret_options import may_have_secret_options
from jvmpods_api.reasons import Reason
from jvmpods_link.protocol.constants import NEVER_STARTED, Cause
from jvmpods_link.protocol.sidecar_report import without_output
from jvmpods_link.sidecar.excerpt import Excerpt
from jvmpods_link.sidecar.picked_up import PickedUpFilter
from jvmpods_operator.diagnosis.end import diagnose_end
from jvmpods_operator.diagnosis.start import diagnose_start
from jvmpods_operator.objects import SidecarReport
from jvmpods_operator.relay.thread_names import mask_names

NO_VM = "hunter2\nError: Could not create the Java Virtual Machine."


@pytest.mark.parametrize("cause", [None, *(cause for cause in Cause if cause not in NEVER_STARTED)], ids=str)
@pytest.mark.parametrize("output", [NO_VM, 'Exception in thread "main" hunter2'], ids=["flag", "main"])
def test_no_diagnosis_or_termination_message_quotes_a_failed_boot(cause, output):
    report = {"used": False, "code": 1, "cause": cause, "detail": output}
    found = pod_state(link("exited", **report))
    before = diagnose_start(found, RECIPE, NOW)
    after = diagnose_end(found, TaskSpec.model_validate(SPEC), worker_gone=True)
    assert "hunter2" not in f"{before} {after} {without_output(report)}"


def test_a_bad_flag_is_still_fatal_once_the_sidecar_has_ended():
    report = {"used": False, "code": 1, "detail": NO_VM}
    last_word = json.dumps(without_output({"stage": "exited", **report}))
    found = pod_state(link("exited", **report), status=ended("sidecar", message=last_word))
    assert diagnose_start(found, RECIPE, NOW).reason is Reason.JVM_FAILED_TO_START


def test_the_error_that_the_operator_logs_for_a_bad_report_does_not_quote_it():
    with pytest.raises(ValidationError) as error:
        SidecarReport.model_validate({"detail": "hunter2"})
    assert "hunter2" not in str(error.value)


def test_a_crashing_sidecar_logs_where_and_not_what():
    command = [sys.executable, "-m", "jvmpods_link.sidecar", "hunter2"]
    logged = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert ("in main" in logged, logged.splitlines()[-1]) == (True, "JSONDecodeError")


def filtered(data, size):
    stream = PickedUpFilter()
    return b"".join(stream.feed(data[start : start + size]) for start in range(0, len(data), size))


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("-Xmx64m -Dpassword=hunter2 -Da=b=hunter2", "-Xmx64m -Dpassword=*** -Da=***"),
        ("-Da='a hunter2' \"-Db=b hunter2\"", "-Da=*** ***"),
        ("-Da=hunter2\n\n  -Db=hunter2\n", "-Da=***\n\n  -Db=***\n"),
        ("-Dkey='BEGIN\nhunter2\nEND' -ea", "-Dkey=*** -ea"),
        ("-Da=it's-hunter2", "-Da=***"),
    ],
    ids=["plain", "quotes", "lines", "lines in quotes", "open quote"],
)
@pytest.mark.parametrize("variable", ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"])
def test_a_real_jvms_notice_loses_its_values_and_nothing_else(variable, options, shown):
    command, environment = [java_home(21) / "bin/java", "-version"], {**os.environ, variable: options}
    printed = subprocess.run(command, env=environment, capture_output=True, check=False).stderr
    assert b"hunter2" in printed
    for size in (1, 7, len(printed)):
        assert filtered(printed, size) == printed.replace(options.encode(), shown.encode())


@pytest.mark.parametrize("size", [1, 2, 5, 1000])
def test_output_around_a_notice_stays_as_it_is(size):
    notice = b"Picked up JAVA_TOOL_OPTIONS: -Da=%s\n"
    stream = b"I %s" % (notice % b"b") + notice + notice + b"--- a=b it's ---\n" + notice + b"\n-"
    assert filtered(stream % ((b"hunter2",) * 3), size) == stream % ((b"***",) * 3)


@pytest.mark.parametrize(
    ("recipe", "hidden"),
    [
        (policies.recipe(policies.task(envFrom=[{"secretRef": {"name": "a"}}])), True),
        (policies.recipe(policies.task(env=[{"name": "A", "valueFrom": {"secretKeyRef": {}}}])), True),
        (policies.recipe(entrypoint=["/entry.sh"]), True),
        (policies.recipe(javaExecutable="/opt/start"), True),
        (policies.recipe(policies.task(env=[{"name": "JAVA_TOOL_OPTIONS", "value": "-Da=b"}])), False),
        (policies.recipe(javaExecutable="/opt/jdk/bin/java"), False),
    ],
)
def test_the_notice_is_changed_only_where_a_secret_can_reach_it(recipe, hidden):
    assert may_have_secret_options(recipe) is hidden


@pytest.mark.parametrize("shift", range(0, 16, 3))
def test_an_excerpt_has_no_part_of_a_secret_that_airflow_would_not_know(shift):
    excerpt, lines = Excerpt(), "key hunter2-hunter2\n" * 200
    excerpt.add(f'{"." * shift}\n{lines}Exception in thread "main" a.B: {"hunter2-hunter2" * 50}\n'.encode())
    excerpt.add(f"{lines}{'.' * shift}".encode())
    text = excerpt.text().replace("hunter2-hunter2", "***")
    assert set(text.splitlines()) - {"." * shift} == {"key ***", "[...]", 'Exception in thread "main" a.B'}


def test_a_dump_keeps_only_the_jdks_own_names_and_its_deadlock_can_be_followed():
    dump = b'"main" #1\n"%s" #2\n"pool-1-thread-2" #3\n"%s" #4\n"main":\n  which is held by "%s"\n'
    names = b"jdbc:h2:db;password=hunter2", b"main hunter2", b"jdbc:h2:db;password=hunter2"
    assert mask_names(dump % names) == dump % (b"*** 1", b"*** 2", b"*** 1")
