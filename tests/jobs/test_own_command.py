"""A task that names only an image. tests/programs/test_jib.py has one that Jib built."""

import pytest

from devenv.registry import Registry


def test_the_images_own_programs_run_though_the_pod_brings_a_shell(site, tmp_path):
    """BusyBox's shell would take its own `cat`. The namespace is `restricted`, and the user is a name."""
    assert site.cluster.node
    site.cluster.require_busybox()
    files = {
        "/usr/local/bin/cat": '#!/bin/bash\nprintf "%s\\n" "$0" "$@" "$EDITION" "${BASH_VERSION:+bash}"',
        "/etc/passwd": "orders:x:1000:1000::/home/orders:/bin/sh\n",
    }
    with Registry(tmp_path / "registry", login=False) as registry:
        image = registry.push(
            "orders:1.4", files, entrypoint=["cat", "-v"], cmd=["all"], user="orders", env={"EDITION": "1.4"}
        )
        task = site.start_job(tmp_path, f"image={image!r}, args=['{{{{ ti.try_number }}}} $(A)']").wait()
    assert task.state == "success", task.describe()
    assert task.events("task.stdout") == ["/usr/local/bin/cat", "-v", "1 $(A)", "1.4", "bash"]


@pytest.mark.slow
def test_relative_files_go_into_the_images_folder_so_that_its_own_paths_hold(site, tmp_path):
    assert site.cluster.node
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/sent").write_text("sent\n")
    with Registry(tmp_path / "registry", login=False) as registry:
        words = ["cat", "lib/own", "conf/sent", "text"]
        image = registry.push("orders:1.4", {"/app/lib/own": "own\n"}, entrypoint=words, working_dir="/app")
        task = site.start_job(tmp_path, f"image={image!r}, files=['conf'], file_contents={{'text': 'text'}}")
        assert task.wait().events("task.stdout") == ["own", "sent", "text"], task.describe()
