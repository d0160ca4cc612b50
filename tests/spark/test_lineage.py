"""OpenLineage's real provider and its real listener in Spark, with a collector on loopback."""

import json
import os
import shutil
from http.server import BaseHTTPRequestHandler

import pytest

from devenv import maven
from devenv.airflow.supervised import Supervised
from devenv.jar_server import JarServer, serving
from devenv.site import PRELOAD
from devenv.spark import lineage_provider
from tests.spark.jobs import FIRST, PATIENCE, assert_state

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
LISTENER = "io.openlineage:openlineage-spark_2.12:1.37.0"
KEY = "hunter2-for-the-collector"


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.headers["Authorization"] == f"Bearer {KEY}":
                server.events.append(event)
            self.send_response(200)
            self.end_headers()

    server = JarServer()
    server.RequestHandlerClass, server.events = Handler, []
    with serving(server):
        yield server


@pytest.fixture
def supervised(collector, tmp_path):
    transport = {"type": "http", "url": collector.url, "auth": {"type": "api_key", "apiKey": KEY}}
    config = {"openlineage.transport": json.dumps(transport), "openlineage.spark_inject_transport_info": True}
    env = {"PYTHONPATH": os.fspath(lineage_provider())}
    with Supervised(tmp_path / "airflow", config=config, env=env, preload=PRELOAD) as server:
        yield server


def test_sparks_events_have_the_tasks_run_as_their_parent_and_a_later_try_joins(job, cluster, collector):
    copy = ["org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy", f"-Dartifact={LISTENER}"]
    (jar,) = maven.run("openlineage", {"empty": b""}, [*copy, "-DoutputDirectory=."]).rglob("*.jar")
    shutil.copy(jar, job.bundle / "listener.jar")
    job.define(
        image=cluster.spark_image(3),
        master="local[*]",
        application="report.py",
        java_class=None,
        application_args=[job.gate],
        jars="listener.jar",
        conf={"spark.extraListeners": "io.openlineage.spark.agent.OpenLineageSparkListener"},
    )
    first = job.start_to_the_gate(**FIRST)
    first.worker.close()
    second = job.start(**FIRST, try_number=2)
    second.wait_for_log("Joining the JVM of try 1", PATIENCE)
    job.open_gate()
    assert_state(second, "success")

    tasks = [event for event in collector.events if event["job"]["name"] == f"spark.{job.name}"]
    first_try, second_try = dict.fromkeys(event["run"]["runId"] for event in tasks)
    of_spark = [event for event in collector.events if event not in tasks]
    parents = {event["run"]["runId"]: event["run"]["facets"]["parent"]["run"]["runId"] for event in of_spark}
    (written,) = {event["run"]["runId"] for event in of_spark if "numbers" in json.dumps(event["outputs"])}
    application = parents[written]
    assert parents[application] == first_try != second_try
    assert KEY not in first.text() + second.text()
