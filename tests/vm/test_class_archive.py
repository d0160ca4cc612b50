"""A class-data archive with real image layers, digests and users."""

import pytest

from devenv.release import WITH_ARCHIVES
from devenv.vm import images
from tests.e2e.test_class_archives import LOGGED, first_of_its_recipe, write_job

VALUES = WITH_ARCHIVES
pytestmark = pytest.mark.slow


def test_a_pod_of_its_own_makes_one_and_the_next_task_starts_from_it(site, tmp_path):
    def start():
        options = {"image": images.JRE_BUSYBOX, "jvm_args": LOGGED}
        return site.start_job(tmp_path, "jar='job.jar'", **options)

    write_job(tmp_path, "1")
    assert first_of_its_recipe(site, start).events("task.stdout") == ["jobs.Job 1", "jar"]
    assert start().wait().events("task.stdout") == ["jobs.Job 1", "archive"]
