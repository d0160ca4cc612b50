"""A task's log says when Airflow is newer than any that these tests have run on."""

import pytest

from devenv.airflow.supervised import Supervised
from devenv.site import Site
from jvmpods_coordinator.airflow.version import installed_version, untested

NEXT = "3.99.0rc1"


def test_the_airflow_of_these_tests_is_not_called_untested():
    assert untested(installed_version()) is None, "Raise NEWEST_TESTED, once the other tests pass."


@pytest.mark.slow
def test_an_sdk_task_and_a_job_both_warn_and_still_run(shared_release, probe_bundle, tmp_path):
    (tmp_path / "next_airflow.py").write_text(f"import airflow\nairflow.__version__ = {NEXT!r}")
    (dags := tmp_path / "dags").mkdir()
    with Supervised(
        tmp_path / "home", env={"PYTHONPATH": str(tmp_path)}, preload=["next_airflow"]
    ) as airflow:
        site = Site(shared_release, airflow, probe_bundle)
        for task in (site.start(), site.start_job(dags, "command=['true']")):
            assert task.wait().state == "success", task.describe()
            assert task.wait_for_log(f"Airflow is {NEXT}")["level"] == "warning"
