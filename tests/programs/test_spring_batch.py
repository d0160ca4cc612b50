"""A Spring Batch job whose repository is in PostgreSQL, with and without the manual's line in its `main`."""

import shutil
from pathlib import Path

import pytest

from devenv import maven
from devenv.waiting import wait_for
from tests.programs.outcome import directly, in_a_pod
from tests.programs.recipes import block, start_recipe

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

TITLE = "Spring Batch"
SOURCE = "src/main/java/billing/Billing.java"
DURATIONS = r" in (\d+m)?(\d+s)?(\d+ms)?$"
ORDERS = "CREATE TABLE orders AS SELECT 50 AS amount"


def build(bundle, *, cured):
    files = dict(maven.read(Path(__file__).with_name("spring_batch")))
    if cured:
        usual = b"SpringApplication.run(Billing.class, args);\n"
        files[SOURCE] = files[SOURCE].replace(usual, block(TITLE, "java").encode())
    (bundle / "jars").mkdir()
    shutil.copy(maven.run("spring_batch", files, ["package"]) / "target/billing.jar", bundle / "jars")


def run_directly(bundle, warehouse, run_id):
    login = {"URL": warehouse.url, "USERNAME": warehouse.login, "PASSWORD": warehouse.password}
    env = {f"SPRING_DATASOURCE_{name}": value for name, value in login.items()}
    outcome = directly(
        ["java", "-XX:TieredStopAtLevel=1", "-jar", "jars/billing.jar", f"run={run_id}"], bundle, env
    )
    warehouse.empty()
    return outcome.without(DURATIONS)


def statuses(warehouse):
    return warehouse.query("SELECT status FROM batch_job_execution ORDER BY job_execution_id").split()


def test_with_the_usual_main_a_failed_job_exits_with_0(site, warehouse, tmp_path):
    build(tmp_path, cured=False)
    expected = run_directly(tmp_path, warehouse, "usual")
    task = start_recipe(site, tmp_path, TITLE, run_id="usual")
    assert in_a_pod(task).without(DURATIONS) == expected, task.describe()
    assert (task.state, statuses(warehouse)) == ("success", ["FAILED"])


def test_with_the_cure_it_fails_and_the_retry_starts_at_the_failed_step(site, warehouse, tmp_path):
    build(tmp_path, cured=True)
    expected = run_directly(tmp_path, warehouse, "cured")
    task = start_recipe(site, tmp_path, TITLE, run_id="cured", retries_left=True)
    assert in_a_pod(task).without(DURATIONS) == expected, task.describe()
    assert (task.state, expected.code) == ("up_for_retry", 5)

    warehouse.query(ORDERS)
    retry = start_recipe(site, tmp_path, TITLE, run_id="cured", try_number=2).wait(300)
    assert (retry.state, statuses(warehouse)) == ("success", ["FAILED", "COMPLETED"]), retry.describe()
    assert warehouse.query("SELECT amount FROM invoices") == "50"

    cleared = start_recipe(site, tmp_path, TITLE, run_id="cured", try_number=3).wait(300)
    assert cleared.state == "failed"
    assert "JobInstanceAlreadyCompleteException" in cleared.text(), cleared.describe()


def test_the_next_try_joins_a_job_that_has_lost_its_worker(site, postgres, warehouse, tmp_path):
    build(tmp_path, cured=True)
    warehouse.query(ORDERS)
    tries = {"run_id": "joined", "retries_left": True, "max_tries": 2}
    with postgres.locked(f"{warehouse.login}.orders") as held_up:
        task = start_recipe(site, tmp_path, TITLE, **tries)
        wait_for(lambda: held_up() or task.done, "the second step", 300)
        task.worker.close()
        retry = start_recipe(site, tmp_path, TITLE, try_number=2, **tries)
        retry.wait_for_log("Joining the JVM of try 1")
    retry.wait(300)
    assert (retry.state, statuses(warehouse)) == ("success", ["COMPLETED"]), retry.describe()
    assert warehouse.query("SELECT amount FROM invoices") == "50"


def test_a_killed_job_blocks_its_retry_until_it_is_marked_as_failed(site, postgres, warehouse, tmp_path):
    build(tmp_path, cured=True)
    warehouse.query(ORDERS)
    with postgres.locked(f"{warehouse.login}.orders") as held_up:
        task = start_recipe(site, tmp_path, TITLE, run_id="killed", retries_left=True)
        wait_for(lambda: held_up() or task.done, "the second step", 300)
        site.cluster.node.oom_kill(site.namespace, site.pod_of(task), "task")
        assert task.wait().state == "up_for_retry", task.describe()

    blocked = start_recipe(site, tmp_path, TITLE, run_id="killed", try_number=2, retries_left=True).wait(300)
    assert "JobExecutionAlreadyRunningException" in blocked.text(), blocked.describe()

    for table in ("batch_job_execution", "batch_step_execution"):
        warehouse.query(f"UPDATE {table} SET status = 'FAILED', end_time = now() WHERE status = 'STARTED'")
    retry = start_recipe(site, tmp_path, TITLE, run_id="killed", try_number=3).wait(300)
    assert (retry.state, statuses(warehouse)) == ("success", ["FAILED", "COMPLETED"]), retry.describe()
