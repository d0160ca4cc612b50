"""`make demo`, run as a user would."""

import contextlib
import os
import re
import signal

import httpx
import psutil
import pytest

from devenv import java_sdk
from devenv.airflow.rest import RestApi
from devenv.cluster.choice import shared_cluster
from devenv.probe import steps
from devenv.processes import Process
from devenv.tools import ROOT
from devenv.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PATIENCE = 600


class Demo(Process):
    def __init__(self, log, *variables, **env):
        super().__init__(["make", "demo", *variables], log=log, env={**os.environ, **env}, cwd=ROOT)
        self._seen = set()

    @property
    def text(self):
        return self.log.read_text()

    def wait_for_line(self, pattern):
        def printed():
            running = self._watch()
            found = re.search(pattern, self.text)
            assert found or running, self.text
            return found

        return wait_for(printed, f"the demo to print {pattern}", PATIENCE)

    def press_ctrl_c(self):
        os.killpg(self.pid, signal.SIGINT)

    def finish(self):
        """Return make's exit code, having checked that nothing is left."""
        wait_for(lambda: not self._watch(), "the demo to end", PATIENCE)
        assert [process for process in self._seen if is_alive(process)] == []
        namespace = re.search(r"in the namespace (\S+)", self.text)
        if namespace and os.environ.get("JVMPODS_REUSE_CLUSTER") == "1":
            with contextlib.closing(shared_cluster()) as cluster:
                assert cluster.list("Pod", namespace[1]) == []
        assert "Traceback" not in self.text, self.text
        return self.poll()

    def _watch(self):
        """Note every descendant now, since an orphan could not be traced later."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._seen.update(psutil.Process(self.pid).children(recursive=True))
        return self.poll() is None


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def log(tmp_path):
    return tmp_path / "demo.log"


@pytest.mark.parametrize(("variables", "loaded"), [([], 7), (["EXAMPLE=probe"], 12)], ids=["java", "probe"])
def test_it_shows_each_task_with_its_pod_and_says_what_ran(log, variables, loaded):
    with Demo(log, *variables) as demo:
        assert demo.finish() == 0, demo.text

    ran = "does not use Apache's Java SDK" if variables else f"uses {java_sdk.chosen().description}"
    assert ran in demo.text
    _, sales, etl, *jobs = demo.text.split("==> Running ")
    assert re.findall(r"(\w+) +success +(\w+)", sales) == [
        ("extract", "Java"),
        ("transform", "Java"),
        ("load", "Python"),
    ]
    assert len(set(re.findall(r"success +Java, in the pod (\S+)", sales + etl))) == 2 + 7
    assert f"Loaded: {loaded}\n" in sales
    assert "Loaded: 8000" in etl
    assert ["Loaded: 605, most of it from the south" in text for text in jobs] == (
        [] if variables else [True]
    )


def test_ctrl_c_twice_in_the_middle_of_a_run_leaves_nothing(log):
    with Demo(log, "EXAMPLE=probe") as demo:
        demo.wait_for_line(r"extract +success")
        demo.press_ctrl_c()
        demo.wait_for_line("Stopping")
        demo.press_ctrl_c()

        assert demo.finish() != 0
    assert "Interrupted" in demo.text
    assert "Loaded: 8000" not in demo.text


def test_keep_serves_the_ui_until_ctrl_c(log):
    with Demo(log, "EXAMPLE=probe", "KEEP=1") as demo:
        url = demo.wait_for_line(r"UI is at (http://127\.0\.0\.1:\d+) ")[1]
        assert "<title>Airflow</title>" in httpx.get(url, trust_env=False, timeout=60).text
        demo.press_ctrl_c()
        demo.finish()
    assert "error: " not in demo.text


def test_a_failed_run_is_an_error(log):
    with Demo(log, "EXAMPLE=probe") as demo:
        url = demo.wait_for_line(r"Airflow is at (\S+)\n")[1]
        # In time, since sales_pipeline runs first.
        with contextlib.closing(RestApi(url)) as api:
            api.set_script("java_etl", "extract", [steps.fail()])

        assert demo.finish() != 0
    assert re.search(r"extract +failed +Java, in the pod", demo.text)
    assert "error: The run of java_etl failed" in demo.text


def test_an_unknown_example_is_refused_with_the_choices(log):
    with Demo(log, "EXAMPLE=sales") as demo:
        assert demo.finish() != 0
    assert "use sales_pipeline, java_etl, plain_jobs, spark or probe" in demo.text


def test_the_spark_example_runs_on_two_executors(log):
    with Demo(log, "EXAMPLE=spark") as demo:
        assert demo.finish() == 0, demo.text

    totals = dict.fromkeys(regions := ("north", "south", "west"), 0)
    for order in range(100_000):
        totals[regions[order % 3]] += order % 100
    assert f"Loaded: {totals}, from 2 executors" in demo.text
