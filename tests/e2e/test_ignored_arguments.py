"""A start script that ignores its arguments runs once, for its task, and fills no pool."""

import pytest

from devenv.java import compile_classes, write_jar
from devenv.waiting import wait_for
from tests.e2e.test_archive_pod import on_a_claim
from tests.unit.task_container import script

OWN = """class Own { public static void main(String[] args) throws Exception {
  try (var runs = new java.io.FileWriter("/app/runs", true)) { runs.write("ran\\n"); }
} }"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["job", "sdk"])
@pytest.mark.parametrize("kwarg", ["entrypoint", "java_executable"])
def test_it_fails_without_retries_and_the_pool_stays_empty(module_site, tmp_path, kind, kwarg):
    (site := module_site).clear()
    write_jar(tmp_path / "app/own.jar", compile_classes(OWN), "Main-Class: Own\n")
    script(tmp_path / "app/start", "exec java -jar /app/own.jar")
    spec = on_a_claim(site, tmp_path / "app", f"test-{kind}-{kwarg[:4]}")
    options = {kwarg: ["/app/start"] if kwarg == "entrypoint" else "/app/start"}
    options |= {"pod_template": {"spec": spec}, "warm_pods": 2, "retries_left": True}
    task = (
        site.start_job(tmp_path, "jar='app/own.jar'", **options) if kind == "job" else site.start(**options)
    )

    assert (task.wait().state, "ArgumentsIgnored: " in task.text()) == ("failed", True), task.describe()

    def given_up():
        reasons = [pool.get("status", {}).get("reason") for pool in site.release.pools()]
        return reasons == ["ArgumentsIgnored"] and not site.idle_pods()

    wait_for(given_up, "the pool to give up")
    assert (tmp_path / "app/runs").read_text() == "ran\n"
