"""The JVM proxy that a worker starts ahead of its next task."""

import psutil
import pytest

from jvmpods_coordinator.launch import proxy


@pytest.fixture
def idle(monkeypatch):
    """Lists the JVM proxies that this process has left running."""
    monkeypatch.setattr(proxy, "_spares", spares := {})
    before = set(psutil.Process().children())
    yield lambda: list(set(psutil.Process().children()) - before)
    for spare in (spare for kept in spares.values() for spare in kept):
        spare.close()


def run_a_task():
    with proxy.proxy_process(None) as process:
        process.dismiss()
        return process.child.pid, process.child.wait(30)


def test_a_worker_that_runs_one_task_leaves_none_and_a_busy_one_keeps_one(idle):
    run_a_task()
    assert idle() == []
    for _ in range(2):
        run_a_task()
        (spare,) = idle()
        assert run_a_task() == (spare.pid, 1)


def test_one_that_has_died_costs_no_task(idle):
    run_a_task(), run_a_task()
    (spare,) = idle()
    spare.kill()
    spare.wait(30)
    pid, code = run_a_task()
    assert (pid != spare.pid, code) == (True, 1)
