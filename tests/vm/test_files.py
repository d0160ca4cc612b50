"""Who owns `files` and `file_contents`, and who can change them, with real users and a real kubelet."""

import pytest

from devenv.release import temporary_release
from devenv.vm import images
from tests.jobs.inspected import CHANGE, FILES, FOUND, SHOW, arguments, write_bundle
from tests.jobs.test_files_in_the_pod import stdout
from tests.vm.conftest import _VALUES

pytestmark = pytest.mark.slow

COMMAND = {
    "jar": None,
    "command": ["java", "-XX:TieredStopAtLevel=1", "-jar", "inspect.jar"],
    "files": {**FILES, "inspect.jar": "inspect.jar"},
}


@pytest.fixture(scope="module")
def release(cluster):
    """In a namespace that lets a command keep its image's user."""
    with temporary_release(cluster, _VALUES) as installed:
        yield installed


def secured(**context):
    return {"spec": {"containers": [{"name": "task", "securityContext": context}]}}


@pytest.mark.parametrize(
    ("user", "job"),
    [
        (
            1234,
            {"image": images.JRE_NO_SHELL, "image_has_shell": False, "pod_template": secured(runAsUser=1234)},
        ),
        (images.JRE_USER, {**COMMAND, "image": images.JRE_DASH}),
        (0, {**COMMAND, "image": images.JRE_BUSYBOX}),
        (
            0,
            {**COMMAND, "image": images.JRE_BUSYBOX, "pod_template": secured(capabilities={"drop": ["ALL"]})},
        ),
    ],
    ids=["a read-only root and no tools", "the image's user", "root", "root without capabilities"],
)
def test_the_job_owns_its_files_and_can_change_delete_and_add_some(site, tmp_path, user, job):
    task = site.start_job(write_bundle(tmp_path), arguments("user:", *SHOW, *CHANGE, **job))
    assert stdout(task) == [f"user {user}", *FOUND]
