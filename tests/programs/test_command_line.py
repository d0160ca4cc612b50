"""`jvmpods render`, `doctor` and `warm` for jobs that are no single JAR on the worker."""

import json

import pytest

from devenv import rendered
from devenv.cli import jvmpods
from devenv.jar_server import JarServer, serving
from devenv.java import compile_classes, write_jar
from devenv.registry import Registry
from devenv.site import start_record
from tests.programs.outcome import spelled

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

MAIN = 'class Main { public static void main(String[] args) { System.out.println("ran"); } }'
HEAD = "from airflow.sdk import DAG\nfrom jvmpods import JvmOperator\nwith DAG('jobs'):\n    "


@pytest.fixture
def dags(tmp_path):
    write_jar(tmp_path / "dags/dist/app.jar", compile_classes(MAIN), "Main-Class: Main\n")
    return tmp_path / "dags"


def run(command, dags, task, kwargs):
    (dags / "job.py").write_text(HEAD + task)
    ids = ["--dag-file", dags / "job.py", "--dag-id", "jobs", "--task-id", "job", "-o", "json"]
    done = jvmpods(dags.parent, command, *ids, kwargs=kwargs, bundle=dags)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("kind", ["command", "files", "address", "image"])
def test_each_command_works_on_the_pod_that_the_task_then_gets(new_site, dags, kind):
    site = new_site()
    with serving(JarServer()) as server, Registry(dags.parent / "registry", login=False) as registry:
        arguments = {
            "command": {"command": ["java", "-jar", "dist/app.jar"], "files": ["dist"]},
            "files": {"jar": "dist/app.jar", "files": ["dist"], "file_contents": {"dist/a.txt": "text"}},
            "address": {"jar": server.publish("/app.jar", (dags / "dist/app.jar").read_bytes())},
            "image": {"image": registry.push("orders:1", entrypoint=["echo"], cmd=["ran"])},
        }[kind]
        job = spelled(**arguments, warm_pods=1)
        pod, report, filled = (
            run(command, dags, f"JvmOperator(task_id='job', {job})", site.kwargs())
            for command in ("render", "doctor", "warm")
        )
        assert [check["name"] for check in report["checks"] if check["status"] != "ok"] == ["routing"], report
        assert filled["pool"] == f"warm-{pod['metadata']['labels']['jvmpods.dev/pool-key']}"
        task = site.start_job(dags, job, task_id="job").wait()
    assert (task.events("task.stdout"), start_record(task)["start"]) == (["ran"], "warm"), task.describe()


def test_a_mapped_task_is_rendered_with_the_first_of_what_it_expands(dags):
    partial, kwargs = "JvmOperator.partial(task_id='job', image='java:21')", {"image": "java:17"}
    pod = run("render", dags, f"{partial}.expand(command=[['a'], ['b']])", kwargs)
    assert rendered.task(pod)["image"] == "java:21"
    assert "a.jar" in run("render", dags, f"{partial}.expand(jar=['a.jar', 'dist/app.jar'])", kwargs)["error"]


def test_render_shows_no_made_up_pod_for_a_jar_that_cannot_be_fetched(dags):
    task = "JvmOperator(task_id='job', jar='http://127.0.0.1:1/app.jar')"
    assert run("render", dags, task, {"image": "java:21"})["reason"] == "JarUnavailable"
