"""What needs no cluster: the exception of each reason, the links, the outlets and the logged command."""

import base64
import pickle
import shlex
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG, Asset, AssetAlias, BaseOperatorLink, task
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.execution_time.context import OutletEventAccessors
from airflow.serialization.serialized_objects import OperatorSerialization
from opentelemetry import trace

import jvmpods
from jvmpods import JvmOperator
from jvmpods.announcement import describe_command
from jvmpods.failures import as_task_failure, exception_for
from jvmpods.links import check_links
from jvmpods.outlets import add_to_outlets
from jvmpods.tracing import with_trace
from jvmpods_api.models import Phase, TaskStatus
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.airflow.masker import AirflowMasker
from jvmpods_coordinator.launch import wait
from jvmpods_coordinator.launch.job_input import JobInput
from jvmpods_link.proxy.values import ExitReport
from jvmpods_link.sidecar.trace_extension import trace_variables

KINDS = (jvmpods.JobFailed, jvmpods.OutOfMemory, jvmpods.PodLost, jvmpods.NoCapacity, jvmpods.LaunchFailed)
LINKS = {"Logs": "https://logs.example/{namespace}/{pod}"}


def test_each_reason_is_caught_by_one_rule_and_keeps_its_retries():
    for reason in Reason:
        diagnosis = Diagnosis(reason, "why")
        error = pickle.loads(pickle.dumps(exception_for(diagnosis)))
        assert sum(isinstance(error, kind) for kind in KINDS) == 1
        assert (error.reason, str(error)) == (reason, f"{reason}: why")
        assert isinstance(error, AirflowFailException) != diagnosis.retryable


@pytest.mark.parametrize(
    ("reason", "waited_for", "kind"),
    [
        (Reason.LAUNCH_TIMEOUT, Reason.QUOTA_FULL, jvmpods.NoCapacity),
        (Reason.LAUNCH_TIMEOUT, Reason.IMAGE_PULL_RETRYING, jvmpods.LaunchFailed),
        (Reason.QUOTA_TOO_SMALL, Reason.QUOTA_FULL, jvmpods.LaunchFailed),
        (Reason.CANCELLED, Reason.UNSCHEDULABLE, jvmpods.JobFailed),
    ],
)
def test_only_a_wait_for_room_that_has_run_out_is_a_lack_of_capacity(reason, waited_for, kind):
    assert isinstance(exception_for(Diagnosis(reason, ""), waited_for=[waited_for]), kind)


@pytest.mark.parametrize(
    ("links", "words"),
    [
        ({"a": "https://x/{pods}"}, "unknown placeholder {pods}"),
        ({"a": "https://x/{pod.name}"}, "unknown placeholder"),
        ({"a": "javascript:alert(1)"}, "must begin with https://"),
        ({"a": "https:///x"}, "must begin with https://"),
        ({"": "https://x"}, "needs text"),
        (["https://x"], "map of names"),
    ],
)
def test_a_bad_link_is_an_error_when_the_dag_is_parsed(links, words):
    with DAG("links"):
        with pytest.raises(ValueError, match=words):
            JvmOperator(task_id="plain", jar="a.jar", links=links)
        with pytest.raises(ValueError, match=words):
            JvmOperator.partial(task_id="mapped", jar="a.jar", links=links).expand(args=[[]])


def test_a_link_may_hold_json_and_templates_but_must_render_to_a_web_address():
    check_links({"a": 'https://x/?q={"pod":"{pod}"}&day={{ds}}', "b": "{{ var.value.grafana }}/{node}"})
    check_links({"a": "https://x/{from a template}"}, rendered=True)
    with pytest.raises(ValueError, match="must begin"):
        check_links({"a": "{{ still a template }}"}, rendered=True)


def test_every_form_of_task_has_its_buttons_beside_those_of_a_subclass():
    class Runbook(BaseOperatorLink):
        name = "Runbook"

        def get_link(self, operator, *, ti_key):
            return "https://runbooks.example"

    class Ours(JvmOperator):
        operator_extra_links = (Runbook(),)

    with DAG("links") as dag:
        Ours(task_id="plain", jar="a.jar", links=LINKS)
        Ours.partial(task_id="mapped", jar="a.jar", links=LINKS).expand(args=[[]])
        task.jvm(task_id="decorated", jar="a.jar", links=LINKS)(lambda number: []).expand(number=[1])
        JvmOperator(task_id="assigned", jar="a.jar", links=LINKS).operator_extra_links += (Runbook(),)
        jvmpods.JvmPodOperator(task_id="pod", image="a", links=LINKS)
        jvmpods.SparkOperator(task_id="spark", image="a", application="a.py", links=LINKS)
    buttons = {
        each.task_id: sorted(OperatorSerialization._serialize_node(each)["_operator_extra_links"])
        for each in dag.tasks
    }
    both = ["Logs", "Runbook"]
    assert buttons == {
        "plain": both,
        "mapped": both,
        "assigned": both,
        **{name: ["Logs"] for name in ("decorated", "pod", "spark")},
    }


def added(content, outlets=(Asset("orders"), Asset("s3://lake/days"), AssetAlias("daily"))):  # noqa: B008
    events, warnings = OutletEventAccessors(), []
    context = {"ti": SimpleNamespace(task=SimpleNamespace(outlets=outlets)), "outlet_events": events}
    encoded = None if content is None else base64.b64encode(content).decode()
    add_to_outlets(encoded, context, warnings.append)
    return {asset.name: events[asset].extra for asset in events}, warnings


def test_metadata_goes_to_the_asset_that_it_names():
    assert added('{"s3://lake/days": {"rows": 3}}\r\n'.encode("utf-8-sig")) == (
        {"s3://lake/days": {"rows": 3}},
        [],
    )
    assert added(b"") == ({}, [])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"orders": {\n  rows', "outlets.json is not valid JSON, at line 2, column 3"),
        (b'{"order": {}}', "names 'order', which is not among the task's outlets .'orders', "),
        (b'{"daily": {}}', "alias 'daily'"),
        (b'{"orders": 3}', "map of maps"),
        (b"[]", "map of maps"),
        (b" " * (32 * 1024 + 1), "32 KiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_metadata_is_refused_with_its_cause(content, words):
    with pytest.raises(LaunchError, match=words):
        added(content)


def test_an_older_sidecar_is_named_only_to_a_task_that_has_outlets():
    outlets = ExitReport.decode(b'{"code": 0, "cause": null, "heapExhausted": false}').outlets
    assert "Upgrade the jvmpods chart" in added(outlets)[1][0]
    assert added(outlets, outlets=()) == ({}, [])


def test_a_secret_in_the_command_is_masked_though_it_would_be_quoted_or_cut(monkeypatch):
    monkeypatch.setattr(AirflowMasker, "known", lambda self: set())
    monkeypatch.setattr(AirflowMasker, "redact", lambda self, text: text.replace("it's hidden", "***"))
    given = JobInput(["a b", "it's hidden", "x" * 995 + "it's hidden" + "y" * 9000], {}, {}, ["bin/run"])
    line = describe_command(SimpleNamespace(jvm_args=[], entrypoint=[]), given)
    assert shlex.split(line)[1:4] == ["bin/run", "a b", "***"]
    assert ("it" in line, len(line) < 2000) == (False, True)


def test_a_trace_that_is_not_sampled_leaves_the_jobs_own_tracing_alone():
    given, job = JobInput([], {}, {}), SimpleNamespace(expands_variables=False)
    found = []
    for flags in (0, 1):
        span = trace.NonRecordingSpan(trace.SpanContext(1, 2, True, trace.TraceFlags(flags)))
        with trace.use_span(span):
            found.append(with_trace(given, job))
    assert found == [given, given._replace(properties={"airflow.ctx.traceparent": f"00-{1:032}-{2:016}-01"})]


def test_a_command_keeps_its_own_settings_of_the_agent(tmp_path):
    extended = trace_variables(str(tmp_path), {"OTEL_JAVAAGENT_EXTENSIONS": "/own.jar"})
    assert extended == {"OTEL_JAVAAGENT_EXTENSIONS": f"/own.jar,{tmp_path}/preload.jar"}
    assert trace_variables(str(tmp_path), {"OTEL_JAVAAGENT_CONFIGURATION_FILE": "/own.properties"}) == {}


def test_a_quota_that_has_left_too_little_time_for_the_start_is_a_lack_of_capacity(monkeypatch):
    """The JvmTask is a double, whose status changes with a clock that each read moves on."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(wait, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def read(timeout):
        clock.now += 10
        reason = Reason.QUOTA_FULL if clock.now < 280 else Reason.POD_STARTING
        jvm_task.status = TaskStatus(phase=Phase.PENDING, reason=reason)
        return jvm_task.status

    monkeypatch.setattr(
        wait.Poller, "wait", lambda self, timeout: setattr(clock, "now", clock.now + timeout + 0.01)
    )
    jvm_task = SimpleNamespace(create=lambda *_: None, read=read, status=TaskStatus())
    with pytest.raises(jvmpods.NoCapacity, match="waiting for: PodStarting"), as_task_failure():
        wait.Launch(jvm_task, None, wait.LaunchDeadline(300), lambda diagnosis: None).wait()
