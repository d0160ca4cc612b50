"""Retry policies, links, assets and traces under the real scheduler, with OpenTelemetry's real agent."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from devenv import maven, rules
from devenv.airflow.deployment import Airflow
from devenv.airflow.rest import DagRun
from devenv.airflow.settings import java_queue
from devenv.site import COORDINATOR, QUICK_JVM

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

OPERATOR_PODS = 1
DAGS = """
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, Asset, task
from airflow.sdk.definitions.retry_policy import ExceptionRetryPolicy, RetryAction, RetryRule
from jvmpods import JvmOperator, NoCapacity, PodLost

HERE, JAR, ORDERS = Path(__file__).parent, "steps.jar", Asset("orders")

with DAG("rescheduled"):
    rule = RetryRule(
        [NoCapacity, PodLost], RetryAction.RESCHEDULE, retry_delay=timedelta(0), max_reschedules=20
    )
    JvmOperator(
        task_id="job",
        jar=JAR,
        args=[f"lock:{HERE}/lock", f"slow-stop:{HERE}/end", f"await:{HERE}/end"],
        launch_timeout=10,
        retry_policy=ExceptionRetryPolicy([rule]),
    )

with DAG("linked"):
    links = {"Logs": "https://logs.example/{namespace}/{pod}?node={node}&dag={{ dag.dag_id }}"}
    JvmOperator(task_id="plain", jar=JAR, args=[f"await:{HERE}/seen"], links=links)
    JvmOperator.partial(task_id="mapped", jar=JAR, links=links).expand(args=[[f"await:{HERE}/seen"]] * 2)

with DAG("producer"):
    JvmOperator(task_id="job", jar=JAR, args=['outlets:{"orders": {"rows": 12}}'], outlets=[ORDERS])

with DAG("consumer", schedule=[ORDERS]):
    @task
    def read(triggering_asset_events=None):
        return [event.extra for event in triggering_asset_events[ORDERS]]

    read()

with DAG("traced"):
    agent = ["-XX:TieredStopAtLevel=1", f"-javaagent:{HERE}/agent.jar", *SETTINGS]
    work = {"jar": JAR, "args": ["work"]}
    JvmOperator(task_id="no_agent", **work)
    JvmOperator(task_id="booted", **work, jvm_args=agent)
    JvmOperator(task_id="new_jvm", **work, jvm_args=agent, env={"A": "b"})
    script = ["sh", "-c", 'java "$@"', "sh", *agent, "-jar", JAR, "work"]
    JvmOperator(task_id="script", command=script, files=[JAR])
"""


class Collector(BaseHTTPRequestHandler):
    """Takes OTLP over HTTP, in place of OpenTelemetry's collector."""

    def do_POST(self):
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        scopes = (scope for resource in request.resource_spans for scope in resource.scope_spans)
        self.server.spans += [span for scope in scopes for span in scope.spans]
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.spans, server.url = [], f"http://127.0.0.1:{server.server_port}/v1/traces"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def dags(module_release, steps_jar, collector, tmp_path_factory):
    """Pods see the folder too, so a test can end a job with a file."""
    folder = tmp_path_factory.mktemp("dags")
    shutil.copy(steps_jar, folder)
    (agent,) = maven.build(Path(__file__).with_name("agent")).glob("lib/*.jar")
    shutil.copy(agent, folder / "agent.jar")
    settings = [
        f"-Dotel.exporter.otlp.traces.endpoint={collector.url}",
        *(f"-Dotel.{signal}.exporter=none" for signal in ("metrics", "logs")),
        # Others look up the host's name.
        "-Dotel.java.enabled.resource.providers=io.opentelemetry.sdk.autoconfigure.EnvironmentResourceProvider",
        "-Dotel.instrumentation.methods.include=Steps[work]",
    ]
    (folder / "dags.py").write_text(f"SETTINGS = {settings}\n{DAGS}")
    (folder / ".airflowignore").write_text("*.jar\n")
    (folder / "lock").touch()
    (folder / "lock").chmod(0o666)
    module_release.cluster.claim(module_release.namespace, "jobs", folder)
    return folder


@pytest.fixture(scope="module")
def api(module_release, dags, collector, tmp_path_factory):
    pod = {
        "volumes": [{"name": "dags", "persistentVolumeClaim": {"claimName": "jobs"}}],
        "containers": [{"name": "task", "volumeMounts": [{"name": "dags", "mountPath": str(dags)}]}],
    }
    kwargs = module_release.kwargs(jvm_args=QUICK_JVM, pod_template={"spec": pod})
    config = {**java_queue(COORDINATOR, kwargs), "traces.otel_on": True}
    env = {"OTEL_TRACES_EXPORTER": "otlp_proto_http", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": collector.url}
    with Airflow(tmp_path_factory.mktemp("home"), bundle=dags, config=config, env=env) as airflow:
        yield airflow.api


def test_a_policy_reschedules_through_a_full_quota_and_an_eviction_on_one_try(api, module_release, dags):
    def failures():
        details = (record.get("error_detail") for record in run.records("job"))
        return [detail[0]["exc_type"] for detail in details if detail]

    def starts():
        return [line for line in run.events("job", "task.stdout") if line in ("alone", "overlapping")]

    with rules.quota(module_release, pods=OPERATOR_PODS):
        run = api.trigger("rescheduled")
        run.wait_for_task("job", "running")
        api.wait_for(failures, "the launch to time out")
    api.wait_for(starts, "the job to begin")
    pod = api.wait_for(lambda: run.xcoms("job").get("pod_name"), "the pod's name")
    module_release.cluster.node.evict(module_release.namespace, pod, grace=5)
    api.wait_for(lambda: len(starts()) == 2, "the job to begin again")
    (dags / "end").touch()
    assert (run.wait().state, run.task_instance("job")["try_number"]) == ("success", 1), run.describe()
    assert (list(dict.fromkeys(failures())), starts()) == (["NoCapacity", "PodLost"], ["alone"] * 2)


def test_buttons_lead_to_each_tasks_own_pod_while_it_runs_and_afterwards(api, module_release, dags):
    run, tasks, live = api.trigger("linked"), [("plain", -1), ("mapped", 0), ("mapped", 1)], []
    for task_id, index in tasks:
        run.wait_for_task(task_id, "running", map_index=index)
        live.append(api.wait_for(lambda: run.links(task_id, index)["Logs"], "the link"))  # noqa: B023
    pods = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in module_release.task_pods()}
    names = [run.xcom(task_id, "pod_name", index) for task_id, index in tasks]
    start = f"https://logs.example/{module_release.namespace}"
    assert live == [f"{start}/{name}?node={pods[name]}&dag=linked" for name in names]
    (dags / "seen").touch()
    assert run.wait().state == "success", run.describe()
    assert [run.links(*task)["Logs"] for task in tasks] == live


def test_a_dag_that_the_asset_triggers_reads_the_jobs_metadata(api):
    api.wait_for_dag("consumer")
    produced = api.trigger("producer").wait()
    assert produced.state == "success", produced.describe()
    (run,) = api.wait_for(lambda: api.pages("dags/consumer/dagRuns", "dag_runs"), "the consumer")
    assert DagRun(api, "consumer", run["dag_run_id"]).wait().xcom("read") == [{"rows": 12}]


def test_the_agent_reports_a_span_below_the_tasks(api, collector):
    def tasks_with_work():
        spans = {span.span_id: span for span in collector.spans}
        parents = (spans.get(span.parent_span_id) for span in spans.values() if span.name == "Steps.work")
        return sorted(parent.name for parent in parents if parent)

    run = api.trigger("traced").wait(400)
    assert run.state == "success", run.describe()
    api.wait_for(lambda: len(tasks_with_work()) == 3, "the spans", 30)
    assert tasks_with_work() == ["worker.booted", "worker.new_jvm", "worker.script"]
    callers = {name: run.events(name, "task.stdout")[-1] for name in ("no_agent", "booted", "new_jvm")}
    assert callers == {
        "no_agent": "called by dev.jvmpods.Job",
        "booted": "called by dev.jvmpods.Job",
        "new_jvm": "called by Steps",
    }
