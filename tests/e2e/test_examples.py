"""Both examples, built against Apache's Java SDK or the offline one, on all of Airflow with no Java."""

import re
import shutil
import subprocess

import pytest

from devenv.airflow.deployment import Airflow
from devenv.airflow.settings import java_queue
from devenv.release import WITH_ARCHIVES, temporary_release
from devenv.site import COORDINATOR, QUICK_JVM
from devenv.tools import ROOT, java_home
from devenv.waiting import wait_for
from tests.parity.sdk import example_jar

SALES_DAG = ROOT / "examples/sales_pipeline/dags/sales_pipeline.py"
ETL_SOURCE = ROOT / "examples/java_etl/src/main/java/com/example/etl/JavaEtl.java"


def add_a_cycle(jar, scratch):
    source = scratch / ETL_SOURCE.name
    source.write_text(ETL_SOURCE.read_text().replace("return dag;", "report.before(extract); return dag;"))
    javac, archiver = (java_home() / "bin" / name for name in ("javac", "jar"))
    subprocess.run([javac, "--release=11", "-classpath", jar, "-d", scratch, source], check=True)
    subprocess.run([archiver, "--update", "--file", jar, "-C", scratch, "com"], check=True)


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    """A folder for each, since Airflow puts all JARs of a bundle on one classpath."""
    sales, etl = example_jar("sales_pipeline"), example_jar("java_etl")
    root = tmp_path_factory.mktemp("volume")
    root.chmod(0o755)
    for folder, file in {"dags": SALES_DAG, "jars": sales, "etl": etl, "cyclic": etl}.items():
        (root / folder).mkdir()
        shutil.copy(file, root / folder)
    add_a_cycle(
        (root / "cyclic" / etl.name).rename(root / "cyclic/cyclic.jar"), tmp_path_factory.mktemp("src")
    )
    return root


@pytest.fixture(scope="module")
def release(volume, cluster):
    """In a namespace of its own, so that every pod there is accounted for."""
    with temporary_release(cluster, WITH_ARCHIVES) as installed:
        yield installed


@pytest.fixture(scope="module")
def api(volume, release, tmp_path_factory):
    claim = release.cluster.claim(release.namespace, "jars", volume)
    kwargs = release.kwargs(
        jars_root=[volume / "jars"],
        jar_volumes=[{"claim_name": claim, "worker_path": volume}],
        jvm_args=QUICK_JVM,
    )
    bundles = {name: volume / name for name in ("dags", "etl", "cyclic")}
    with Airflow(
        tmp_path_factory.mktemp("home"), bundle=bundles, config=java_queue(COORDINATOR, kwargs)
    ) as up:
        yield up.api


def scheduled_pods(release):
    """Events outlast their pods."""
    events = release.cluster.list("Event", release.namespace, fields="reason=Scheduled")
    return {event["involvedObject"]["name"] for event in events}


def assert_one_pod_each_and_nothing_left(release, run, java_tasks, earlier_pods):
    logged = []
    for task_id in java_tasks:
        (line,) = [event for event in run.events(task_id, "jvmpods") if event.startswith("Running in Pod")]
        logged.append(line.split()[3].rstrip(",").removeprefix(f"{release.namespace}/"))
    wait_for(lambda: scheduled_pods(release) >= set(logged), "the scheduler's Events")

    assert sorted(logged) == sorted(
        pod
        for pod in scheduled_pods(release) - earlier_pods
        if "-parse-" not in pod and not pod.startswith("archive-")
    )
    wait_for(lambda: not (release.task_pods() or release.tasks()), "the clean-up")


def test_sales_pipeline(api, release):
    api.set_connection("sales_db", host="sales.example.com")
    api.set_variable("transform_threshold", "5")
    earlier_pods = scheduled_pods(release)
    run = api.trigger("sales_pipeline").wait()

    assert run.states() == dict.fromkeys(["extract", "transform", "load"], "success"), run.describe()
    assert (run.xcoms("extract"), run.xcoms("transform")) == ({"return_value": 12}, {"return_value": 7})
    extract = [
        (record.get("logger"), record.get("level"), record["event"]) for record in run.records("extract")
    ]
    assert [line for line in extract if line[0] == "com.example.sales.Extract"] == [
        ("com.example.sales.Extract", "info", "Connection sales_db has host sales.example.com"),
        ("com.example.sales.Extract", "info", "Extracted 12 records"),
    ]
    assert ("task.stdout", "info", "Read 12 records from sales.csv") in extract
    assert run.events("transform", "com.example.sales.Transform") == [
        "7 of 12 records are over the threshold of 5"
    ]
    assert run.events("load", "task.stdout") == ["Loaded: 7"]
    assert_one_pod_each_and_nothing_left(release, run, ["extract", "transform"], earlier_pods)


def test_another_threshold_gives_another_result(api):
    api.set_connection("sales_db", host="sales.example.com")
    api.set_variable("transform_threshold", "9")
    run = api.trigger("sales_pipeline").wait()

    assert run.events("load", "task.stdout") == ["Loaded: 3"], run.describe()


def test_java_etl_shows_its_edges_and_its_source(api):
    api.wait_for_dag("java_etl")

    assert api.structure("java_etl") == {
        "extract": ["check_amounts", "check_count", "transform"],
        "check_amounts": ["load"],
        "check_count": ["load"],
        "transform": ["load", "reconcile", "report"],
        "load": ["reconcile", "report"],
        "reconcile": [],
        "report": [],
    }
    assert api.source("java_etl") == ETL_SOURCE.read_text()


def test_java_etl_runs(api, release):
    expected = {
        "extract": ("Extracted 5 orders", {"return_value": [1200, 450, 3000, 850, 2500]}),
        "check_count": ("Counted 5 orders", {}),
        "check_amounts": ("All amounts are positive", {}),
        "transform": ("Total: 8000", {"return_value": 8000}),
        "load": ("Loaded: 8000", {"return_value": 8000}),
        "reconcile": ("The totals match", {}),
        "report": ("Computed 8000, loaded 8000", {}),
    }
    earlier_pods = scheduled_pods(release)
    run = api.trigger("java_etl").wait()

    assert run.states() == dict.fromkeys(expected, "success"), run.describe()
    for task_id, (line, xcoms) in expected.items():
        assert (run.events(task_id, "com.example.etl.JavaEtl"), run.xcoms(task_id)) == ([line], xcoms)
    assert_one_pod_each_and_nothing_left(release, run, expected, earlier_pods)


def test_a_cycle_is_an_import_error_that_names_it(api):
    # On a busy machine the first parse may run out of time instead.
    api.wait_for(lambda: "a cycle" in api.import_errors().get("cyclic.jar", ""), "the cycle's import error")

    errors = api.import_errors()
    assert re.search(r"Dag 'java_etl' .*a cycle.* 'extract'", errors["cyclic.jar"])
    assert list(errors) == ["cyclic.jar"]
