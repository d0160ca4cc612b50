"""A job keeps its files and its contents while its workers change."""

import pytest

from devenv.waiting import wait_for
from tests.durable.test_deferral import DeferrableJob
from tests.durable.test_tries import FIRST, SECOND, reasons
from tests.jobs.inspected import FOUND, SHOW, arguments, write_bundle
from tests.jobs.test_files_in_the_pod import root_of, stdout

pytestmark = pytest.mark.slow

WORDS = ["await:go", *SHOW]


def end(site, task):
    (root_of(site, site.pod_of(task)) / "jvmpods/work/go").touch()


def test_the_next_try_joins_a_job_with_files(site, tmp_path):
    def start(**options):
        return site.start_job(tmp_path, arguments(*WORDS), task_id="joins", **options)

    write_bundle(tmp_path)
    first = start(**FIRST)
    first.wait_for_log("waiting")
    first.worker.close()
    wait_for(lambda: reasons(site) == ["Detached"], "the task to be detached")
    second = start(**SECOND)
    second.wait_for_log("Joining the JVM of try 1")
    end(site, first)
    assert stdout(second)[-len(FOUND) :] == FOUND


def test_a_try_whose_files_have_changed_does_not_join(site, tmp_path):
    def start(**options):
        return site.start_job(tmp_path, arguments(*WORDS), task_id="changes", **options)

    write_bundle(tmp_path)
    first = start(**FIRST)
    first.wait_for_log("waiting")
    first.worker.close()
    (tmp_path / "sql/V1.sql").write_text("insert")
    second = start(**SECOND)
    second.wait_for_log("waiting")
    assert "Joining" not in second.text()
    end(site, second)
    assert "/flyway/sql/V1.sql own rw-r--r-- insert" in stdout(second)


def test_a_deferred_job_is_resumed_though_its_files_have_left_the_bundle(site, tmp_path, monkeypatch):
    job = DeferrableJob(site, None, write_bundle(tmp_path), monkeypatch)
    spelt = arguments(*WORDS, deferrable=True)
    job.start = lambda **options: site.start_job(tmp_path, spelt, task_id="defers", **options)
    first = job.defer()
    (tmp_path / "run.sh").unlink()
    end(site, first)
    wait_for(lambda: reasons(site) == ["OutputWaiting"], "the job to end")
    assert stdout(job.resume(first))[-len(FOUND) :] == FOUND
