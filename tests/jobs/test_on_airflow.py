"""JvmOperator and @task.jvm on all of Airflow, in each release that they support."""

import json
import shutil
import subprocess

import pytest

from devenv.airflow.deployment import Airflow
from devenv.airflow.settings import PYTHON, java_queue
from devenv.airflow.venvs import airflow_venv
from devenv.pipelines import JOBS, copy_plain_jobs, loaded_line, start_of
from devenv.release import temporary_release
from devenv.site import COORDINATOR, QUICK_JVM
from devenv.tools import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

RELEASES = {
    "installed": (),
    "3.3": ("3.3.2", "apache-airflow-providers-cncf-kubernetes==10.25.0"),
    "3.1": ("3.1.8",),
}
DAGS = """
from datetime import timedelta

from airflow.sdk import DAG, task
from jvmpods import JvmOperator

JAR = "jars/mirror.jar"
SMALL = {"limits": {"memory": "300Mi"}}

with DAG("data", schedule=None):
    first = JvmOperator(task_id="first", jar=JAR, args=["xcom", [["xcom", 1], ["xcom", 2]]])
    links = {"Logs": "https://logs.example/{pod}"}
    partial = JvmOperator.partial(task_id="mapped", jar=JAR, resources=SMALL, links=links)
    mapped = partial.expand(args=first.output)
    JvmOperator(task_id="gathered", jar=JAR, args=["xcom", mapped.output])

    @task.jvm(jar=JAR, resources=SMALL, warm_pods=0)
    def doubled(number, ti=None):
        return ["xcom", {"twice": 2 * number, "index": ti.map_index, "text": "{{ ds }}"}]

    doubled.expand(number=mapped.output)

with DAG("tries", schedule=None):
    code = "{{ 3 if ti.try_number == 1 else 0 }}"
    JvmOperator(task_id="flaky", jar=JAR, args=["exit", code], retries=1, retry_delay=timedelta(0))
    JvmOperator(task_id="absent", jar="absent.jar", retries=1, retry_delay=timedelta(0))
    JvmOperator(task_id="skipped", jar=JAR, args=["exit", 4], skip_on_exit_code=4)

with DAG("secrets", schedule=None):
    secrets = {"properties": {"db.password": "in-a-property"}, "env": {"API_TOKEN": "in-a-variable"}}
    arguments = ["echo", "{{ conn.warehouse.password }}", "--api-key", "in-an-argument", "{{ dag.dag_id }}"]
    JvmOperator(task_id="operator", jar=JAR, args=arguments, **secrets)

    JvmOperator.partial(task_id="mapped", jar=JAR, args=arguments, env=secrets["env"]).expand(
        properties=[secrets["properties"]]
    )

    @task.jvm(jar=JAR, **secrets)
    def decorated(password, name):
        return ["echo", password, "--api-key", "in-an-argument", name]

    decorated(arguments[1], arguments[-1])

with DAG("commands", schedule=None):
    show = 'printf \\'"%s"\\' "$0 $(cat text) $(ls jars/mirror.jar) $AIRFLOW_CTX_DAG_ID"'
    show += " >/airflow/xcom/return.json"
    shipped = {"command": ["sh", "-c", show], "files": [JAR], "working_dir": "."}
    texts = [{"text": "one"}, {"text": "two"}]
    JvmOperator.partial(task_id="mapped", args=["{{ ti.map_index }}"], **shipped).expand(file_contents=texts)

    @task.jvm(file_contents={"text": "{{ task.task_id }}", "db.yaml": "password: in-a-file"}, **shipped)
    def decorated_command():
        return ["given"]

    decorated_command()

with DAG("one", schedule=None):
    JvmOperator(task_id="job", jar=JAR, warm_pods=1)

# Or the scheduler would take up the run of `airflow dags test`.
with DAG("paused", schedule=None, is_paused_upon_creation=True):
    JvmOperator(task_id="job", jar=JAR, args=["show", "a"], properties={"a": "b"})

with DAG("alone", schedule=None):
    JvmOperator(task_id="job", jar=JAR, image="java:21")
"""


@pytest.fixture(scope="module", params=RELEASES)
def python(request):
    return airflow_venv(*RELEASES[request.param]) if RELEASES[request.param] else PYTHON


@pytest.fixture(scope="module")
def release(python, cluster):
    with temporary_release(cluster) as installed:
        yield installed


@pytest.fixture(scope="module")
def dag_file(jars, tmp_path_factory):
    bundle = copy_plain_jobs(tmp_path_factory.mktemp("dags"))
    shutil.copy(jars / "mirror.jar", bundle / "jars")
    (bundle / "jobs.py").write_text(DAGS)
    return bundle / "jobs.py"


@pytest.fixture(scope="module")
def airflow(python, release, dag_file, tmp_path_factory):
    config = java_queue(COORDINATOR, release.kwargs(jvm_args=QUICK_JVM))
    # Airflow 3.1 cannot encrypt a connection with today's `cryptography`.
    config = {**config, "core.fernet_key": ""}
    options = {"bundle": dag_file.parent, "config": config, "python": python}
    with Airflow(tmp_path_factory.mktemp("home"), **options) as running:
        yield running


@pytest.fixture
def command(python, airflow):
    """Run a program of that Airflow's environment, which must succeed, and return what it printed."""

    def run(program, *arguments, **env):
        options = {
            "env": {**airflow.env, "PYTHONPATH": str(ROOT), **env},
            "capture_output": True,
            "text": True,
            "timeout": 300,
        }
        done = subprocess.run([python.with_name(program), *arguments], **options)
        assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
        return done.stdout

    return run


def test_the_example_passes_a_result_through_two_published_jars_to_python(airflow):
    run = airflow.api.trigger(JOBS, conf={"minimum": 50}).wait()
    assert run.state == "success", run.describe()
    assert run.xcom("totals") == {"north": 195, "south": 310, "west": 52}
    assert loaded_line(run) == "Loaded: 557, most of it from the south"
    assert airflow.api.import_errors() == {}


def test_xcoms_are_arguments_and_expand_both_forms(airflow):
    run = airflow.api.trigger("data").wait()
    assert run.state == "success", run.describe()
    assert run.xcom("gathered") == [1, 2]
    assert run.links("mapped", 1) == {"Logs": f"https://logs.example/{run.xcom('mapped', 'pod_name', 1)}"}
    assert [run.xcom("doubled", map_index=index) for index in (0, 1)] == [
        {"twice": 2, "index": 0, "text": "{{ ds }}"},
        {"twice": 4, "index": 1, "text": "{{ ds }}"},
    ]


def test_both_forms_take_a_command_and_files(airflow):
    run = airflow.api.trigger("commands").wait()
    assert run.state == "success", run.describe()
    rest = "jars/mirror.jar commands"
    assert [run.xcom("mapped", map_index=index) for index in (0, 1)] == [f"0 one {rest}", f"1 two {rest}"]
    assert run.xcom("decorated_command") == f"given decorated_command {rest}"
    fields = run.task_instance("decorated_command")["rendered_fields"]
    assert fields["file_contents"]["db.yaml"] == "password: ***"


def test_only_a_failure_that_may_pass_is_retried(airflow):
    run = airflow.api.trigger("tries").wait()
    ends = {ti["task_id"]: (ti["state"], ti["try_number"]) for ti in run.task_instances()}
    assert ends == {"flaky": ("success", 2), "absent": ("failed", 1), "skipped": ("skipped", 1)}, (
        run.describe()
    )
    assert start_of(run, "flaky", 1).pod != start_of(run, "flaky", 2).pod


def test_the_rendered_fields_and_the_log_are_masked(airflow):
    airflow.api.set_connection("warehouse", password="from-a-connection")
    run = airflow.api.trigger("secrets").wait()
    for task_id, index in (("operator", -1), ("mapped", 0), ("decorated", -1)):
        fields = run.task_instance(task_id, index)["rendered_fields"]
        assert fields["args"] == ["echo", "***", "--api-key", "***", "secrets"], task_id
        assert (fields["properties"], fields["env"]) == ({"db.password": "***"}, {"API_TOKEN": "***"})
        assert "echo *** --api-key *** secrets *** ***" in run.events(task_id, map_index=index)
        assert "from-a-connection" not in json.dumps([fields, run.records(task_id, map_index=index)])


def test_render_shows_the_pod_of_each_form(command, dag_file):
    for task_id in ("mapped", "doubled"):
        ids = ["--dag-file", dag_file, "--dag-id", "data", "--task-id", task_id]
        pod = json.loads(command("jvmpods", "render", *ids, "-o", "json"))
        (container,) = (found for found in pod["spec"]["containers"] if found["name"] == "task")
        assert container["resources"]["limits"]["memory"] == "300Mi"


def test_no_coordinator_is_needed(command, dag_file):
    ids = ["--dag-file", dag_file, "--dag-id", "alone", "--task-id", "job"]
    assert "image: java:21" in command("jvmpods", "render", *ids, AIRFLOW__SDK__COORDINATORS="{}")


def test_the_doctor_boots_the_jobs_jvm(command, dag_file):
    checks = json.loads(
        command("jvmpods", "doctor", "--dag-file", dag_file, "--dag-id", "one", "-o", "json")
    )["checks"]
    assert [check["name"] for check in checks if check["status"] != "ok"] == ["routing"], checks
    assert "jobs.Mirror" in str(checks)


def test_warm_fills_the_pool_that_the_task_then_uses(airflow, command, dag_file):
    command("jvmpods", "warm", "--dag-file", dag_file, "--dag-id", "one")
    run = airflow.api.trigger("one").wait()
    assert (run.state, start_of(run, "job").kind) == ("success", "warm"), run.describe()


def test_dags_test_runs_the_job(airflow, command):
    airflow.api.wait_for_dag("paused")
    assert "a b null" in command("airflow", "dags", "test", "paused")
