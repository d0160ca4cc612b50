"""A real JVM's output, through a pod and Airflow's supervisor."""

import json

import pytest

from devenv.java import compile_classes, write_jar
from devenv.waiting import wait_for

SOURCE = """class Talk {
  public static void main(String[] args) throws Exception {
    if (args[0].equals("progress")) {
      for (int step = 0; ; step++, Thread.sleep(20)) System.out.print(step + "\\r");
    }
    var log = java.util.logging.Logger.getLogger("acme");
    log.setLevel(java.util.logging.Level.ALL);
    log.getParent().getHandlers()[0].setLevel(java.util.logging.Level.ALL);
    log.fine("in detail");
    for (String line : args) System.out.println(line);
    throw new IllegalStateException("broke", new java.io.IOException(System.getenv("DB_PASSWORD")));
  }
}"""


@pytest.fixture
def talk(site, tmp_path):
    write_jar(tmp_path / "talk.jar", compile_classes(SOURCE), "Main-Class: Talk\n")
    return lambda arguments, **options: site.start_job(tmp_path, f"jar='talk.jar', {arguments}", **options)


def test_a_job_chooses_its_levels_and_nothing_else_of_a_record(talk):
    forged = {"level": "WARN", "event": "forged", "logger": "forged", "timestamp": 0, "exception": "forged"}
    lines = ["plain", json.dumps(forged), "100%s %(level)s %d", "::group::mine"]
    task = talk(f"args={lines}, env={{'DB_PASSWORD': 'hunter2-hunter2'}}").wait()

    out = [record for record in task.records() if record.get("logger") == "task.stdout"]
    assert [record["event"] for record in out] == lines, task.describe()
    assert [record["level"] for record in out] == ["info", "warning", "info", "info"]
    assert [record.keys() for record in out] == [out[0].keys()] * 4
    detail, trace = (record for record in task.records() if record.get("logger") == "task.stderr")
    assert (detail["level"], detail["event"].endswith("\nFINE: in detail")) == ("debug", True)
    assert (trace["level"], trace["event"].count("\n")) == ("error", 3)
    message = task.wait_for_log("Task failed")["error_detail"][0]["exc_value"]
    assert "java.lang.IllegalStateException: broke\n" in message
    assert "Caused by: java.io.IOException: ***\n" in message
    assert "hunter2" not in task.text()


def test_progress_shows_while_the_job_runs(talk):
    task = talk("args=['progress']")
    wait_for(lambda: len(task.events("task.stdout")) >= 2 or task.done, "two records of progress")
    task.mark("failed")
    records = task.wait().events("task.stdout")
    steps = "\r".join(records).split("\r")
    assert steps == [str(step) for step in range(len(steps))], task.describe()
    assert len(steps) > 2 * len(records)
