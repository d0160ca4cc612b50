"""The spare JVM proxy that a worker keeps for its next task."""

import os
import subprocess
import sys

import psutil
import pytest

from devenv.waiting import wait_for
from jvmpods_coordinator.launch import proxy_process
from jvmpods_coordinator.launch.proxy_process import start_proxy, start_spare
from jvmpods_link.proxy.proxy_dir import SPARE_LIFETIME


@pytest.fixture
def spare(monkeypatch):
    monkeypatch.setattr(proxy_process, "_spares", {os.getpid(): (spares := [])})
    start_spare(None)
    start_spare(None)
    (only,) = spares
    yield only
    only.kill()


def given_up(folder):
    """A proxy whose folder has no config removes it and exits, which shows that it got the folder."""
    folder.mkdir()
    proxy = start_proxy(str(folder), None)
    proxy.proceed()
    assert (proxy.child.wait(30), folder.exists()) == (1, False)
    proxy.kill()
    return proxy


def test_it_serves_one_task(spare, tmp_path):
    assert given_up(tmp_path / "first") is spare
    assert given_up(tmp_path / "second") is not spare


def test_a_dead_one_is_passed_over(spare, tmp_path):
    spare.child.kill()
    spare.child.wait()
    assert given_up(tmp_path / "task") is not spare


def test_so_is_one_that_is_about_to_exit(spare, tmp_path):
    spare._started_at -= SPARE_LIFETIME - 1
    assert given_up(tmp_path / "task") is not spare
    assert spare.child.poll() is not None


def test_it_goes_with_its_worker():
    script = f"import os, {proxy_process.__name__} as p; p.start_spare(0); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as worker:
        worker.stdout.readline()
        (child,) = psutil.Process(worker.pid).children()
        worker.kill()

    def gone():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(gone, "the spare to exit")
